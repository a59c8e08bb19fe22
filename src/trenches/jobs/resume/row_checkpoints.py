"""Digests of a few rows of a file, by which its learned part is known after the rest has changed.

They are of rows 1, 2, 4, 8, ... and of the last one learned. Hashing all would slow every run.
"""

import contextlib
import hashlib
from collections import deque
from collections.abc import Iterator

import pyarrow as pa
from pyarrow import types

from trenches.errors import DataError
from trenches.keys.column_names import normal_name
from trenches.output.terminal import counted
from trenches.readers.block import Block
from trenches.state.history import LearnedFile


class RowCheckpoints:
    """The reading thread `follow`s the file, and the learning thread `advance`s behind it."""

    def __init__(self, name: str, entry: LearnedFile, expected: dict[str, str]) -> None:
        self._name, self._entry, self._skipped = name, entry, entry.rows
        self._expected = {
            int(number): digest for number, digest in expected.items() if int(number) <= entry.rows
        }
        self._marks: list[tuple[int, str]] = []
        self._ahead: deque[tuple[int, Block]] = deque()

    def follow(self, blocks: Iterator[Block]) -> Iterator[Block]:
        if self._entry.finished:  # A later pass.
            yield from blocks
            return
        self._marks, self._ahead, read = [], deque(), 0
        for block in blocks:
            before, read = read, read + len(block)
            for number, digest in self._expected.items():
                if digest and before < number <= read and digest != _digest(block, number - before):
                    raise self._refusal(f"{block.unit} {block.places[number - before - 1]} differs")
            for power in range(before.bit_length(), read.bit_length()):
                self._marks.append((2**power, _digest(block, 2**power - before)))
            if read > self._skipped:
                self._ahead.append((before, block))
            yield block
        if read < max(self._expected, default=0):
            raise self._refusal(f"it now has {counted(read, 'row')}")

    def advance(self, rows: int) -> None:
        entry = self._entry
        entry.rows, entry.cursor = entry.rows + rows, 0
        while len(self._ahead) > 1 and self._ahead[1][0] < entry.rows:
            self._ahead.popleft()
        before, block = self._ahead[0]
        marks = [*self._marks, (entry.rows, _digest(block, entry.rows - before))]
        entry.marks = {str(number): digest for number, digest in marks if number <= entry.rows}

    def mark_start(self) -> None:
        """For a file that workers go on with, of which only the first rows are read here."""
        self._entry.marks = {str(number): digest for number, digest in self._marks}

    def finish(self) -> None:
        self._entry.finish()
        self._ahead.clear()

    def _refusal(self, difference: str) -> DataError:
        return DataError(
            f"{self._name}: the model stopped after learning {counted(self._skipped, 'row')} of "
            f"it, and those have changed since: {difference}. Put them back to go on from there, "
            "or say --relearn to learn it from its start."
        )


def _digest(block: Block, number: int) -> str:
    """Of the block's row with that number, from 1. Empty for a bad row, which may be mended."""
    row, names = number - 1, block.header.names
    if int(block.places[row]) in block.faults:
        return ""
    if (grid := block.grid) is not None:
        last = len(names) - len(block.arrays) - 1
        text = grid.data[grid.span(row, 0)[0] : grid.span(row, last)[1]].tobytes()
    else:
        cells = [(names[column], _cell(array[row])) for column, array in block.arrays.items()]
        text = ascii(sorted((normal_name(name), cell) for name, cell in cells if cell)).encode()
    return hashlib.sha256(b"".join(text.split())).hexdigest()[:8]


def _cell(cell: pa.Scalar) -> str:
    """A text or number, spelled alike whatever type the rows around it gave to its column."""
    if cell.is_valid and types.is_dictionary(cell.type):
        cell = cell.value
    if cell.is_valid and not types.is_temporal(cell.type) and not types.is_nested(cell.type):
        with contextlib.suppress(ValueError):  # Text that is not UTF-8.
            return str(cell.as_py()).lower().removesuffix(".0").removesuffix("nan")
    return ""
