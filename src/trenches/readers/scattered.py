"""The columns of rows that fill few of very many. An array for each would cost rows times columns."""

import dataclasses
import functools
from collections.abc import Collection, Iterator, Mapping
from typing import Self

import numpy as np
import pyarrow as pa

FEWEST_COLUMNS = 200
"""With fewer, arrays cost little."""


@dataclasses.dataclass(frozen=True, eq=False)
class Scattered(Mapping[int, pa.Array]):
    """Some whole columns, and single cells of the others. It makes an array of one when asked."""

    length: int
    width: int
    whole: Mapping[int, pa.Array]
    rows: np.ndarray
    columns: np.ndarray
    """In rising order, and so are the rows of each."""
    texts: pa.Array

    @classmethod
    def of(
        cls,
        shape: tuple[int, int],
        whole: Mapping[int, pa.Array],
        rows: np.ndarray,
        columns: np.ndarray,
        texts: pa.Array,
    ) -> Self:
        """The cells may be in any order. Those of whole columns are dropped, and so are repeats."""
        order = np.unique(columns * shape[0] + rows, return_index=True)[1]
        order = order[np.isin(columns[order], list(whole), invert=True)]
        return cls(*shape, whole, rows[order], columns[order], texts.take(order))

    @functools.cached_property
    def starts(self) -> np.ndarray:
        """Where the cells of each column start, and where the last end."""
        return np.searchsorted(self.columns, np.arange(self.width + 1))

    def __len__(self) -> int:
        return self.width

    def __iter__(self) -> Iterator[int]:
        return iter(range(self.width))

    def __contains__(self, column: object) -> bool:
        return True

    def __getitem__(self, column: int) -> pa.Array:
        if column in self.whole:
            return self.whole[column]
        cells, chosen = np.arange(*self.starts[column : column + 2]), np.full(self.length, -1)
        chosen[self.rows[cells]] = cells
        return self.texts.take(pa.array(chosen, mask=chosen < 0))

    def with_whole(self, arrays: Mapping[int, pa.Array]) -> Self:
        shape = self.length, self.width
        return self.of(shape, {**self.whole, **arrays}, self.rows, self.columns, self.texts)

    def select(self, rows: np.ndarray, whole: Mapping[int, pa.Array]) -> Self:
        """Return some rows, given their whole columns."""
        order = np.argsort(rows, kind="stable")
        firsts = np.searchsorted(rows[order], self.rows)
        copies = np.searchsorted(rows[order], self.rows, "right") - firsts
        cells = np.repeat(np.arange(len(copies)), copies)
        new = order[np.arange(len(cells)) + (firsts - copies.cumsum() + copies)[cells]]
        shape = len(rows), self.width
        return self.of(shape, whole, new, self.columns[cells], self.texts.take(cells))

    def cells_in(self, columns: Collection[int]) -> tuple[np.ndarray, pa.Array]:
        """Return the rising rows, and the texts, of the single cells of some columns."""
        cells = np.flatnonzero(np.isin(self.columns, list(columns)))
        cells = cells[np.argsort(self.rows[cells])]
        return self.rows[cells], self.texts.take(cells)
