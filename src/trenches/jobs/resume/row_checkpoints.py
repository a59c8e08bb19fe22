"""Digests of a few rows of a source, to check that its learned rows are unchanged on a resume.

They are of rows 1, 2, 4, 8, ... and of the last one learned. Hashing all would slow every run.
"""

import contextlib
import hashlib
from collections import deque
from collections.abc import Iterable, Iterator

from pyarrow import types

from trenches.errors import DataError, Place
from trenches.keys.column_names import normal_name
from trenches.output.terminal import counted
from trenches.readers.block import Block
from trenches.readers.request import Request
from trenches.readers.scattered import Scattered
from trenches.readers.sources.source import Source
from trenches.state.history import LearnedFile
from trenches.state.row_digests import FIRST_ROWS, RowDigests


class RowCheckpoints(Source):
    """A source whose rows are checked as they are read. The learner calls `advance` behind it."""

    def __init__(self, source: Source, entry: LearnedFile, expected: dict[str, str]) -> None:
        self.source, self._entry, self._skipped = source, entry, entry.rows
        self.name, self.size, self.folder = source.name, source.size, source.folder
        self.is_in_memory, self.is_stream = source.is_in_memory, source.is_stream
        self.is_remote = source.is_remote
        self._expected = {
            int(number): digest for number, digest in expected.items() if int(number) <= entry.rows
        }
        self._digests: RowDigests | None = None
        self._marks: list[tuple[int, str]] = []
        self._unlearned: deque[tuple[int, Block]] = deque()

    def blocks(self, request: Request) -> Iterator[Block]:
        blocks = self.source.blocks(request)
        if self._entry.finished:  # A later pass.
            yield from blocks
            return
        self._marks, self._unlearned, read = [], deque(), 0
        self._digests = digests = RowDigests(request.labels)
        for block in blocks:
            before, read = read, read + len(block)
            for number, digest in self._expected.items():
                if digest and before < number <= read and digest != _digest(block, number - before):
                    raise self._refusal(f"{block.unit} {block.places[number - before - 1]} differs")
            for power in range(before.bit_length(), read.bit_length()):
                self._marks.append((2**power, _digest(block, 2**power - before)))
            if read > self._skipped:
                self._unlearned.append((before, block))
            yield block
            digests.add(block)  # Not before, since a look at the header needs none.
        if read < max(self._expected, default=0):
            raise self._refusal(f"it now has {counted(read, 'row')}")

    def advance(self, rows: int, learned_last_row: bool) -> None:
        entry = self._entry
        entry.learned_last_row = learned_last_row
        entry.rows, entry.cursor = entry.rows + rows, 0
        while len(self._unlearned) > 1 and self._unlearned[1][0] < entry.rows:
            self._unlearned.popleft()
        before, block = self._unlearned[0]
        marks = [*self._marks, (entry.rows, _digest(block, entry.rows - before))]
        entry.marks = {str(number): digest for number, digest in marks if number <= entry.rows}

    def mark_start(self, request: Request) -> None:
        """Store what the first rows tell. A cluster's driver reads only those."""
        entry, digests = self._entry, RowDigests(request.labels)
        entry.marks = {str(number): digest for number, digest in self._marks}
        entry.learned_last_row = not request.settings.skip_bad_rows
        for block in self.source.blocks(request):
            digests.add(block.select(slice(FIRST_ROWS + 1)))
            if digests.rows > FIRST_ROWS:
                break
        digests.write_to(entry, is_whole=False)
        self._unlearned.clear()

    def finish(self) -> None:
        self._entry.finish()
        if self._digests and self._digests.rows == self._entry.rows > 0:
            self._digests.write_to(self._entry)
        self._digests = None  # It holds the last block.
        self._unlearned.clear()

    def _refusal(self, difference: str) -> DataError:
        return DataError(
            f"the model stopped after learning {counted(self._skipped, 'row')} of "
            f"it, and those have changed since: {difference}. Put them back to go on from there, "
            "or say --relearn to learn it from its start.",
            place=Place(self.name),
        )


def _digest(block: Block, number: int) -> str:
    """Return the digest of a block's row, counted from 1. A bad row may be mended, so has none."""
    row, names = number - 1, block.header.names[: block.header.stored]
    if int(block.places[row]) in block.faults:
        return ""
    grid = block.grid
    if grid is not None and not block.header.is_open:
        text = grid.data[grid.span(row, 0)[0] : grid.span(row, len(names) - 1)[1]].tobytes()
    else:
        columns: Iterable[int] = range(len(names))
        if isinstance(block.arrays, Scattered):
            wide = block.arrays
            filled = [*wide.whole, *wide.columns[wide.rows == row].tolist()]
            columns = [column for column in filled if column < len(names)]
        cells = [(names[column], _cell(block, row, column)) for column in columns]
        text = ascii(sorted((normal_name(name), cell) for name, cell in cells if cell)).encode()
    return hashlib.sha256(b"".join(text.split())).hexdigest()[:8]


def _cell(block: Block, row: int, column: int) -> str:
    """Return a text or number as text that does not depend on the type of its column."""
    text = ""
    if block.grid is not None and column not in block.arrays:
        text = str(block.grid.data[slice(*block.grid.span(row, column))].data, "utf-8", "replace")
    elif (cell := block.arrays[column][row]).is_valid:
        cell = cell.value if types.is_dictionary(cell.type) else cell
        if cell.is_valid and not types.is_temporal(cell.type) and not types.is_nested(cell.type):
            with contextlib.suppress(ValueError):  # Text that is not UTF-8.
                text = str(cell.as_py())
    return text.lower().removesuffix(".0").removesuffix("nan")
