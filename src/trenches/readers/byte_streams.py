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


class _Filled(io.RawIOBase):
    def __init__(self, fill: Fill) -> None:
        self.readinto = fill  # type: ignore[method-assign, assignment]

    def readable(self) -> bool:
        return True


class FillReader(io.BufferedReader):
    """A file object whose reads are full, because Arrow takes a short read for the end."""

    def __init__(self, fill: Fill) -> None:
        super().__init__(_Filled(fill), 1)  # To read ahead would keep a live stream's rows waiting.

    def close(self) -> None:
        """Stay open: Arrow closes its file at the end of each stream, and more may follow."""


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
