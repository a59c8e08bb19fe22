"""Streams of bytes, as functions that fill a buffer: to peek at, transcode, or hand to Arrow."""

import codecs
import io
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa

from trenches.jit.memory import pooled
from trenches.stores.locations import Location

_MAGIC_BYTES, _SHOWN_BYTES = 10, 512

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

    return bytes(held[:_SHOWN_BYTES]), fill_again


class FillReader(io.RawIOBase):
    """A file object whose reads are full, because Arrow takes a short read for the end."""

    def __init__(self, fill: Fill) -> None:
        self._fill, self._ahead = fill, b""

    def close(self) -> None:
        """Stay open: Arrow closes its file at the end of each stream, and more may follow."""

    def is_at_end(self) -> bool:
        self._ahead = self._ahead or self.read(1) or b""
        return not self._ahead

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: object) -> int:
        out, count = memoryview(buffer), 0  # type: ignore[arg-type]
        if self._ahead and len(out):
            out[:1], count, self._ahead = self._ahead, 1, b""
        while count < len(out) and (size := self._fill(out[count:])):
            count += size
        return count


def arrow_file(path: Location) -> pa.NativeFile:
    """Open a file or an object for Arrow to read at any place."""
    return pa.OSFile(str(path)) if isinstance(path, Path) else pa.PythonFile(path.open(), "r")


def transcoded(fill: Fill, encoding: str) -> Fill:
    """Return the text as UTF-8. Its reads raise UnicodeError at a bad byte."""
    decoder = codecs.getincrementaldecoder(encoding)()

    def fill_decoded(out: memoryview) -> int:
        raw = memoryview(bytearray(max(1, len(out) // 8)))
        while True:
            count = fill(raw)
            text = decoder.decode(raw[:count], not count).encode()
            if text or not count:
                out[: len(text)] = text
                return len(text)

    return fill_decoded
