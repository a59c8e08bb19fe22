"""Turns messages into lines of text, one each, and remembers the partition and offset of every line."""

import re
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from trenches import limits
from trenches.readers.chunks import Chunk
from trenches.readers.sources.kafka.messages import Messages
from trenches.readers.sources.pipes import GATHER_SECONDS

_BLANK_ROWS = {"jsonl": b"{}", "vw": b"|"}
# What Confluent's serialisers put first: a zero byte, and the schema's number.
_SCHEMA_ID = re.compile(rb"\A\0.{4}(?=\s*\{)", re.DOTALL)


class _Origins(NamedTuple):
    first_line: int
    partitions: np.ndarray
    offsets: np.ndarray
    faults: dict[int, str]


class MessageLines:
    def __init__(
        self,
        messages: Iterator[Messages],
        form: str | None,
        is_live: bool,
        on_no_rows: Callable[[int, str], None],
    ) -> None:
        """A `form` of None is found from the first messages. A live topic's rows are not held back.

        While every message so far is bad, `on_no_rows` is given their count and the last fault.
        """
        self._messages, self._is_live = messages, is_live
        self._on_no_rows, self._has_rows = on_no_rows, False
        self._origins: deque[_Origins] = deque()
        self._next_line, self._text = 1, memoryview(b"")
        first = next((each for each in messages if any(each.values)), None)
        self.is_empty = first is None
        self.form = form or (_form_of(first.values) if first else "jsonl")
        if first:
            self._text = self._as_text(first)

    def fill(self, out: memoryview) -> int:
        count, deadline = 0, float("inf")
        while count < len(out):
            if self._text:
                size = min(len(self._text), len(out) - count)
                out[count : count + size], self._text = self._text[:size], self._text[size:]
                count += size
                deadline = min(deadline, time.monotonic() + GATHER_SECONDS)
            elif (self._is_live and time.monotonic() > deadline) or (
                messages := next(self._messages, None)
            ) is None:
                break
            elif messages.values:
                self._text = self._as_text(messages)
        return count

    def origins_of(self, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray, dict[int, str]]:
        """Return the partitions, offsets and faults of some rising lines, and forget earlier ones."""
        while len(self._origins) > 1 and self._origins[1].first_line <= lines[0]:
            self._origins.popleft()
        own = [each for each in self._origins.copy() if each.first_line <= lines[-1]]
        places = lines - own[0].first_line
        faults = {line: why for each in own for line, why in each.faults.items()}
        return (
            np.concatenate([each.partitions for each in own])[places],
            np.concatenate([each.offsets for each in own])[places],
            {line: why for line, why in faults.items() if lines[0] <= line <= lines[-1]},
        )

    def _as_text(self, messages: Messages) -> memoryview:
        values, faults = messages.values, dict[int, str]()
        text = self._joined(values)
        if text is None:
            lines = []
            for line, value in enumerate(values, self._next_line):
                own, fault = self._line(value or b"")
                lines.append(_BLANK_ROWS[self.form] if fault else own)
                faults |= {line: fault} if fault else {}
            text = b"\n".join([*lines, b""])
        self._origins.append(_Origins(self._next_line, *messages[1:], faults))
        self._next_line += len(values)
        self._has_rows = self._has_rows or len(faults) < sum(map(bool, values))
        if faults and not self._has_rows:
            self._on_no_rows(self._next_line - 1, faults[max(faults)])
        return memoryview(text)

    def _joined(self, values: list[bytes]) -> bytes | None:
        """Return the lines, or None unless every message is plainly one line of the form."""
        if not all(values):
            return None
        text = b"\n".join([*values, b""])
        lengths = np.fromiter(map(len, values), np.int64, len(values))
        data, ends = np.frombuffer(text, np.uint8), (lengths + 1).cumsum() - 1
        is_one_each = Chunk.of(data, 1, False).line_ends == len(values) and b"\0" not in text
        if not is_one_each or lengths.max() >= limits.LINE_BYTES or not _is_utf8(text):
            return None
        are_objects = (data[ends - lengths] == ord("{")) & (data[ends - 1] == ord("}"))
        return text if self.form != "jsonl" or are_objects.all() else None

    def _line(self, value: bytes) -> tuple[bytes, str]:
        """Return a message as one line, and what is wrong with it, if anything."""
        line = _SCHEMA_ID.sub(b"", value).removeprefix(b"\xef\xbb\xbf").strip()
        if len(line) >= limits.LINE_BYTES:
            return b"", f"the message is longer than the limit of {limits.LINE_BYTES // 2**20} MiB."
        if line[:1] == b"\0" or not _is_utf8(line):
            return b"", "the message is not UTF-8 text. Avro and Protobuf cannot be read."
        if self.form != "jsonl":
            is_one = b"\n" not in line and b"\r" not in line
            return line, "" if is_one else "the message has several lines, and must be one row."
        if line and (line[:1], line[-1:]) != (b"{", b"}"):
            return b"", 'the message must be one JSON object, such as {"click": 1, "ad": "a"}.'
        return line.replace(b"\n", b" ").replace(b"\r", b" "), ""


def _form_of(values: list[bytes]) -> str:
    bars = sum(b"|" in each and b"{" not in each[:8] for each in values if each)
    return "vw" if 2 * bars > sum(map(bool, values)) else "jsonl"


def _is_utf8(text: bytes) -> bool:
    try:
        return text.isascii() or bool(text.decode())
    except UnicodeDecodeError:
        return False
