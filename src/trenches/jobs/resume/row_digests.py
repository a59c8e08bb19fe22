"""Digests of a source's rows, which no name, format, compression or order of columns changes.

Hashing every row would slow every run. So all of the first 1,024 are hashed, then 512 in each
doubling of the count, and the last.
"""

import functools
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from trenches.cells import arrays
from trenches.cells.cell_keys import NUMBER_CATEGORY
from trenches.cells.coder import CellCoder, InputColumn
from trenches.keys.feature_keys import signal_seed
from trenches.keys.hashing import GOLDEN
from trenches.readers.block import Block

FIRST_ROWS = 64
"""The first digest is of so many, and tells which learned files the rows might be those of."""

_ROWS_IN_RUN = 128
_LOW_BITS = 2**64 - 1


class RowDigests:
    def __init__(self) -> None:
        self.rows = self._sum = 0
        self._firsts: list[int] = []
        self._last: Block | None = None

    def add(self, block: Block) -> None:
        numbers = np.arange(self.rows + 1, self.rows + 1 + len(block))
        if len(chosen := np.flatnonzero(_is_sampled(numbers))):
            hashes = _hashes(
                block if len(chosen) == len(block) else block.select(chosen), numbers[chosen]
            )
            self._firsts += hashes[: max(0, FIRST_ROWS - self.rows)].tolist()
            self._sum += int(hashes.sum())
        self.rows, self._last = self.rows + len(block), block if len(block) else self._last

    def of_first(self, rows: int) -> str:
        """Return the digest of the first rows, without the last, of a source of so many."""
        return _as_text(self._firsts[: min(rows - 1, FIRST_ROWS)])

    def result(self) -> list[str]:
        """Return the digests of the first rows, of all but the last, and of the last."""
        assert self._last is not None
        number = np.array([self.rows])
        last = int(_hashes(self._last.select(slice(len(self._last) - 1, None)), number)[0])
        # The last row is kept out of the sum, since it may have been half written.
        but_last = self._sum - last * int(_is_sampled(number)[0])
        return [self.of_first(self.rows), _as_text([but_last]), _as_text([last])]


def _is_sampled(numbers: np.ndarray) -> np.ndarray:
    """Mark four runs of rows in each doubling. Most blocks of a long file then have none."""
    steps = np.left_shift(1, np.maximum(np.frexp(numbers)[1] - 3, 0), dtype=np.int64)
    return numbers & (steps - 1) < _ROWS_IN_RUN


def _as_text(hashes: Iterable[int]) -> str:
    return f"{sum(hashes) & _LOW_BITS:016x}"


def _hashes(block: Block, numbers: np.ndarray) -> np.ndarray:
    """Return a hash of each row's cells and its number."""
    typed = {
        place: arrays.formatted(array) if pa.types.is_nested(array.type) else array
        for place, array in block.arrays.items()
        if array.null_count < len(array)
    }
    coder = _coder(
        tuple(block.header.names),
        bool(block.header.sparse),
        frozenset(block.arrays.keys() - typed.keys()),
    )
    offsets, codes, _, keys, _ = coder.code(len(block), block.grid, typed).features
    sums = np.add.reduceat(keys[codes], offsets[:-1])  # Each row has the intercept at least.
    mixed = (sums + numbers.astype(np.uint64)) * GOLDEN
    return (mixed ^ mixed >> 32) * GOLDEN


@functools.lru_cache(maxsize=2)
def _coder(given: tuple[str, ...], is_sparse: bool, empty: frozenset[int]) -> CellCoder:
    names = [str(place) for place in range(len(given))] if is_sparse else given
    columns = [
        InputColumn(place, place + 1, signal_seed(name), NUMBER_CATEGORY)
        for place, name in enumerate(names)
        if name and place not in empty
    ]
    return CellCoder(columns, [""] * (len(names) + 1), intercept=True)
