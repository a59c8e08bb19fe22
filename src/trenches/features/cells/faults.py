"""The bad rows of a block."""

from collections.abc import Callable

import numpy as np

from trenches.errors import DataError, quoted
from trenches.features.cells.arrays import cell_text
from trenches.readers.block import Block


class Faults:
    """Marks every bad row, and keeps an error that describes the first."""

    def __init__(self, block: Block) -> None:
        self._block = block
        self.bad = np.zeros(len(block), bool)
        self.first_row = len(block)
        self.error: DataError | None = None
        if block.faults:
            unsplit = np.isin(block.places, list(block.faults))
            self.add(unsplit, lambda row: block.faults[block.places[row]])

    def __bool__(self) -> bool:
        return self.error is not None

    def add(
        self, bad: np.ndarray, describe: Callable[[int], str], column: int | None = None
    ) -> None:
        if bad.any():
            self.bad |= bad
            row = int(bad.argmax())
            if row < self.first_row:
                self.first_row = row
                self.error = DataError(describe(row), place=self._block.where(row, column))

    def add_cells(self, bad: np.ndarray, column: int, problem: str) -> None:
        """Mark bad rows, with a message that quotes the cell and then gives the problem."""

        def describe(row: int) -> str:
            text = cell_text(self._block, row, column)
            return f"{quoted(text) if text else 'an empty cell'} {problem}"

        self.add(bad, describe, column)
