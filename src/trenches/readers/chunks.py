"""Cuts text into chunks of whole lines, which any thread can then check and split."""

import codecs
import contextlib
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from trenches import limits
from trenches.errors import DataError, Place
from trenches.jit import kernel
from trenches.jit.machine import count_ones, load_byte, match_64_bytes
from trenches.jit.memory import pooled
from trenches.jit.text import NEWLINE, QUOTE, RETURN, read_only
from trenches.readers import tables
from trenches.readers.byte_streams import Fill, transcoded
from trenches.readers.unicode import composed, is_composed

_FIRST_OF_FILE, _FIRST_OF_STREAM = 2**18, 2**22
_BYTES_IN_CELL = 8


def first_bytes(is_stream: bool) -> int:
    """Return the size of the first chunk: small in a file, to check its header quickly.

    A stream's is larger, because the kinds of its columns are inferred from that chunk alone.
    """
    return _FIRST_OF_STREAM if is_stream else _FIRST_OF_FILE


class Chunk(NamedTuple):
    data: np.ndarray
    line: int
    """The number of its first line."""
    is_last: bool
    line_ends: int
    has_quotes: bool

    @classmethod
    def of(cls, data: np.ndarray, line: int, is_last: bool) -> Self:
        return cls(data, line, is_last, *_scan(read_only(data)))

    def followed_by(self, other: "Chunk") -> Self:
        return self.of(np.concatenate([self.data, other.data]), self.line, other.is_last)


class Chunks:
    def __init__(self, fill: Fill, source: str, encoding: str, is_stream: bool = False) -> None:
        self._fill = fill if encoding == "utf-8" else transcoded(fill, encoding)
        self.source, self._encoding, self.is_stream = source, encoding, is_stream
        self._size, self._line, self._partial_line = first_bytes(is_stream), 1, b""
        self._start: Chunk | None = None

    def peek(self) -> Iterator[Chunk]:
        """Yield ever longer beginnings of the text, checked. `read` will still give them."""
        if self._start:
            yield self._start
        while not (self._start and self._start.is_last):
            if self._start:
                self.check_length(len(self._start.data), 1)
            chunk = self.checked(self._next())
            self._start = self._start.followed_by(chunk) if self._start else chunk
            yield self._start

    def read(self, rows: int, skipped_lines: int = 0, size: int | None = None) -> Iterator[Chunk]:
        """Yield all the chunks, unchecked. They have about `rows` lines, or else `size` bytes."""
        chunk = self._start or self._next()
        self._start = None
        if skipped_lines:
            lines = chunk.data.tobytes().splitlines(keepends=True)[:skipped_lines]
            chunk = Chunk.of(chunk.data[sum(map(len, lines)) :], 1 + len(lines), chunk.is_last)
        yield chunk
        while not chunk.is_last:
            line_bytes = (len(chunk.data) + 1) / (chunk.line_ends + 1)
            wanted = max(_FIRST_OF_FILE, int(rows * line_bytes))
            self._size = size or min(wanted, _BYTES_IN_CELL * tables.CELLS_IN_BLOCK)
            chunk = self._next()
            yield chunk

    def checked(self, chunk: Chunk) -> Chunk:
        """Return the chunk in composed form (NFC), or raise if it is not UTF-8."""
        with contextlib.suppress(UnicodeDecodeError):  # Decoding all of it finds the line.
            if is_composed(chunk.data):
                return chunk
        try:
            text = composed(str(chunk.data.data, "utf-8"))
        except UnicodeDecodeError as error:
            raise self.not_text(chunk.line + _lines_before(error)) from None
        return chunk._replace(data=np.frombuffer(bytearray(text.encode()), np.uint8))

    def not_text(self, line: int) -> DataError:
        return DataError(
            f"this is not {self._encoding.upper()} text. If it is text, name its encoding with "
            "--encoding, such as latin-1, cp1252, utf-16 or utf-16-le. If it is a spreadsheet, an "
            "archive or another binary file, unpack it or save it as CSV or Parquet.",
            place=Place(self.source, line),
        )

    def check_length(self, size: int, line: int) -> None:
        """Refuse a row that has not ended after `size` bytes, if that is over the limit."""
        if size > limits.LINE_BYTES:
            raise DataError(
                f"a row is longer than the limit of {limits.LINE_BYTES // 2**20} MiB. Is this not "
                "text, or is a quote left open? If quotes are only text, say --no-quotes.",
                place=Place(self.source, line),
            )

    def _next(self) -> Chunk:
        end, count = 0, 1
        while count and not end:
            held = len(self._partial_line)
            self.check_length(held, self._line)
            data = pooled(min(held + self._size, limits.LINE_BYTES + 64), np.uint8)
            data.data[:held] = self._partial_line
            try:
                count = self._fill(data[held:].data)
            except UnicodeError as error:
                raise self.not_text(self._line + _lines_before(error)) from None
            end = _after_last_line(data[: held + count]) if count else held
            self._partial_line = data[end : held + count].tobytes()
            self._size = max(self._size, len(self._partial_line))
        has_mark = self._line == 1 and data[: min(3, end)].tobytes() == codecs.BOM_UTF8
        chunk = Chunk.of(data[3 if has_mark else 0 : end], self._line, not count)
        self._line += chunk.line_ends
        return chunk


def _lines_before(error: UnicodeError) -> int:
    if not isinstance(error, UnicodeDecodeError):  # Such as a missing byte-order mark.
        return 0
    text = error.object[: error.start].decode(error.encoding, "ignore")
    return text.count("\n") + text.count("\r") - text.count("\r\n")


@kernel
def _scan(data: np.ndarray) -> tuple[int, bool]:
    """Return the number of line ends (LF, CRLF or CR), and whether there is a quote."""
    at = line_ends = quotes = 0
    while at + 65 <= len(data):
        line_ends += count_ones(match_64_bytes(data, at, NEWLINE))
        if match_64_bytes(data, at, RETURN) | match_64_bytes(data, at, QUOTE):
            quotes += count_ones(match_64_bytes(data, at, QUOTE))
            line_ends += count_ones(
                match_64_bytes(data, at, RETURN) & ~match_64_bytes(data, at + 1, NEWLINE)
            )
        at += 64
    for i in range(at, len(data)):
        byte, following = load_byte(data, i), load_byte(data, min(i + 1, len(data) - 1))
        line_ends += 1 if byte == NEWLINE or (byte == RETURN and following != NEWLINE) else 0
        quotes += 1 if byte == QUOTE else 0
    return line_ends, quotes > 0


def _after_last_line(data: np.ndarray) -> int:
    for size in 2**12, 2**18, len(data):
        tail = data[-size:].tobytes()
        # A return at the very end may be half of a CRLF.
        if end := max(tail.rfind(NEWLINE), tail.rfind(RETURN, 0, -1)) + 1:
            return len(data) - len(tail) + end
    return 0
