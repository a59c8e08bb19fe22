"""A text file as chunks of whole lines of UTF-8."""

import codecs
from collections.abc import Callable

import numpy as np

from trenches import limits
from trenches.errors import DataError
from trenches.jit.memory import pooled
from trenches.jit.text import NEWLINE, RETURN
from trenches.readers.unicode import composed, is_composed

_FIRST_BYTES = 2**18
_CHUNK_BYTES = 2**22

Fill = Callable[[memoryview], int]
"""Reads into a buffer, and returns how many bytes; 0 at the end."""


def first_bytes(is_stream: bool) -> int:
    """A file's first chunk is small, to check its header quickly. A stream's is its whole sample."""
    return _CHUNK_BYTES if is_stream else _FIRST_BYTES


class Chunks:
    """The reader says how much of each chunk it used; the rest starts the next one."""

    def __init__(self, fill: Fill, source: str, encoding: str, is_stream: bool = False) -> None:
        self._fill = fill if encoding == "utf-8" else _transcoded(fill, encoding, source)
        self._source, self._encoding = source, encoding
        self._unused = self._partial_line = np.empty(0, np.uint8)
        self._size = first_bytes(is_stream)
        self._ended_if_put_back: bool | None = None
        self._at_start = True
        self.line = 1
        """The number of the next chunk's first line."""
        self.ended = False
        """Whether the last chunk has been given."""

    def read(self) -> np.ndarray:
        if self._ended_if_put_back is not None:
            self.ended, self._ended_if_put_back = self._ended_if_put_back, None
            return self._unused
        held = len(self._unused) + len(self._partial_line)
        if held > limits.LINE_BYTES:
            raise DataError(
                f"{self._source}, line {self.line}: a row is longer than the limit of "
                f"{limits.LINE_BYTES // 2**20} MiB. Is this not text, or is a quote left open? "
                "If quotes are only text, say --no-quotes."
            )
        data = pooled(held + self._size, np.uint8)
        np.concatenate([self._unused, self._partial_line], out=data[:held])
        count = self._fill(data[held:].data)
        self._size, self.ended = _CHUNK_BYTES, count == 0
        data = data[: held + count]
        end = len(data) if self.ended else _after_last_line(data)
        data, self._partial_line = data[:end], data[end:]
        if self._at_start and end:
            self._at_start = False
            data = data[3:] if data[:3].tobytes() == codecs.BOM_UTF8 else data
        self._unused = self._checked(data)
        return self._unused

    def put_back(self) -> None:
        """Have the next `read` give the same chunk again, without waiting for more."""
        self.ended, self._ended_if_put_back = False, self.ended

    def consume(self, size: int, lines: int) -> None:
        self._unused = self._unused[size:]
        self.line += lines

    def _checked(self, data: np.ndarray) -> np.ndarray:
        try:
            if is_composed(data):
                return data
        except UnicodeDecodeError:
            pass  # Decoding all of it finds the line.
        try:
            return np.frombuffer(bytearray(composed(str(data.data, "utf-8")).encode()), np.uint8)
        except UnicodeDecodeError as error:
            line = self.line + len((data[: error.start].tobytes() + b".").splitlines()) - 1
            raise DataError(
                f"{self._source}, line {line}: this is not {self._encoding.upper()} text. Name the "
                "file's encoding with --encoding, such as latin-1, cp1252 or utf-16."
            ) from None


def _after_last_line(data: np.ndarray) -> int:
    for start in max(0, len(data) - 4096), 0:
        tail = data[start:].tobytes()
        # A return at the very end may be half of a CRLF.
        if end := max(tail.rfind(NEWLINE), tail.rfind(RETURN, 0, -1)) + 1:
            return start + end
    return 0


def _mark_as_invalid(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return "\udcff", error.end


codecs.register_error("trenches", _mark_as_invalid)


def _transcoded(fill: Fill, encoding: str, source: str) -> Fill:
    """What cannot be decoded becomes invalid UTF-8, so that it is reported with its line."""
    decoder = codecs.getincrementaldecoder(encoding)("trenches")

    def fill_decoded(out: memoryview) -> int:
        raw = memoryview(bytearray(len(out) // 8))
        while True:
            count = fill(raw)
            try:
                text = decoder.decode(raw[:count], not count).encode("utf-8", "surrogatepass")
            except UnicodeError as error:
                raise DataError(
                    f"{source}: this is not {encoding.upper()} text: {error}."
                ) from None
            if text or not count:
                out[: len(text)] = text
                return len(text)

    return fill_decoded
