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
from trenches.readers.block import Block, Header

FIRST_ROWS = 64
"""The first digest is of so many, and tells which learned files the rows might be those of."""

_BITS = 10
_LOW_BITS = 2**64 - 1


class RowDigests:
    def __init__(self) -> None:
        self.rows = 0
        self._firsts: list[int] = []
        self._sum = self._last = 0

    def add(self, block: Block) -> None:
        if not len(block):
            return
        numbers = np.arange(self.rows + 1, self.rows + 1 + len(block))
        steps = 1 << np.maximum(np.frexp(numbers)[1] - _BITS, 0)
        is_sampled = numbers & (steps - 1) == 0
        chosen = np.append(np.flatnonzero(is_sampled[:-1]), len(block) - 1)
        hashes = _hashes(block.select(chosen), numbers[chosen])
        self._firsts += hashes[: max(0, FIRST_ROWS - self.rows)].tolist()
        # The last row is kept out of the sum, since it may have been half written.
        self._sum += self._last * self._is_last_sampled() + int(hashes[:-1].sum())
        self.rows, self._last = self.rows + len(block), int(hashes[-1])

    def _is_last_sampled(self) -> bool:
        return self.rows % (1 << max(self.rows.bit_length() - _BITS, 0)) == 0

    def of_first(self, rows: int) -> str:
        """Return the digest of the first rows, without the last, of a source of so many."""
        return _as_text(self._firsts[: min(rows - 1, FIRST_ROWS)])

    def result(self) -> list[str]:
        """Return the digests of the first rows, of all but the last, and of the last."""
        return [self.of_first(self.rows), _as_text([self._sum]), _as_text([self._last])]


def _as_text(hashes: Iterable[int]) -> str:
    return f"{sum(hashes) & _LOW_BITS:016x}"


def _hashes(block: Block, numbers: np.ndarray) -> np.ndarray:
    """Return a hash of each row's cells and its number."""
    typed = {
        place: arrays.formatted(array) if pa.types.is_nested(array.type) else array
        for place, array in block.arrays.items()
    }
    offsets, codes, _, keys, _ = _coder(block.header).code(len(block), block.grid, typed).features
    sums = np.add.reduceat(keys[codes], offsets[:-1])  # Each row has the intercept at least.
    mixed = (sums + numbers.astype(np.uint64)) * GOLDEN
    return (mixed ^ mixed >> 32) * GOLDEN


@functools.lru_cache(maxsize=2)
def _coder(header: Header) -> CellCoder:
    names = [str(place) for place in range(len(header.names))] if header.sparse else header.names
    columns = [
        InputColumn(place, place + 1, signal_seed(name), NUMBER_CATEGORY)
        for place, name in enumerate(names)
        if name
    ]
    return CellCoder(columns, [""] * (len(names) + 1), intercept=True)
