"""Streams of bytes, as functions that fill a buffer: to peek at, transcode, or hand to Arrow."""

import codecs
import io
from collections.abc import Callable

import numpy as np

from trenches.errors import DataError, Place
from trenches.jit.memory import pooled

_MAGIC_BYTES = 10

Fill = Callable[[memoryview], int]
"""Reads into a buffer, and returns the number of bytes read: 0 at the end."""


def peeked(fill: Fill, size: int) -> tuple[bytes, Fill]:
    """Return the first bytes, which identify a format, and a stream that still begins with them.

    It reads up to `size` at once, so that peeking does not cut a first block short.
    """
    buffer, count = memoryview(pooled(size, np.uint8).data), 0
    while count < _MAGIC_BYTES and b"\n" not in bytes(buffer[:count]):
        if not (more := fill(buffer[count:])):
            break
        count += more
    held = buffer[:count]

    def fill_again(out: memoryview) -> int:
        nonlocal held
        if not held:
            return fill(out)
        given = min(len(held), len(out))
        out[:given], held = held[:given], held[given:]
        return given

    return bytes(held[:_MAGIC_BYTES]), fill_again


class FillReader(io.RawIOBase):
    """A file object whose reads are full, because Arrow takes a short read for the end."""

    def __init__(self, fill: Fill) -> None:
        self._fill = fill

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: object) -> int:
        out, count = memoryview(buffer), 0  # type: ignore[arg-type]
        while count < len(out) and (size := self._fill(out[count:])):
            count += size
        return count


def _mark_as_invalid(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return "\udcff", error.end


codecs.register_error("trenches", _mark_as_invalid)


def transcoded(fill: Fill, encoding: str, source: str) -> Fill:
    """Return the text as UTF-8. Bad bytes become invalid UTF-8, to be reported with their line."""
    decoder = codecs.getincrementaldecoder(encoding)("trenches")

    def fill_decoded(out: memoryview) -> int:
        raw = memoryview(bytearray(max(1, len(out) // 8)))
        while True:
            count = fill(raw)
            try:
                text = decoder.decode(raw[:count], not count).encode("utf-8", "surrogatepass")
            except UnicodeError as error:
                raise DataError(
                    f"this is not {encoding.upper()} text: {error}.", place=Place(source)
                ) from None
            if text or not count:
                out[: len(text)] = text
                return len(text)

    return fill_decoded
