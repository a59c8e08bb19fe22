"""Digests of a source's rows, which no name, format, compression or order of columns changes.

Hashing every row would slow every run. So all of the first 1,024 are hashed, then 512 in each
doubling of the count, and the last.
"""

import functools
import itertools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from trenches.features import packing
from trenches.features.cells import arrays
from trenches.features.cells.cell_keys import NUMBER_CATEGORY
from trenches.features.cells.coder import CellCoder, InputColumn
from trenches.features.cells.rows import FeatureRows
from trenches.keys.column_names import normal_name
from trenches.keys.feature_keys import signal_seed
from trenches.keys.hashing import GOLDEN
from trenches.readers.block import Block, Header
from trenches.readers.formats.sparse import HEAD
from trenches.readers.scattered import Scattered
from trenches.state.history import LearnedFile

FIRST_ROWS = 64
"""The first digest is of so many, and tells which learned files the rows might be those of."""
FEWEST_ROWS = 16
"""Fewer rows can be alike by chance."""

_ROWS_IN_RUN = 128
_LOW_BITS = 2**64 - 1


class RowDigests:
    def __init__(self, labels: frozenset[str]) -> None:
        """`labels` are the normalised names that the label column may have."""
        self.rows = self._sum = 0
        self._labels = labels
        self._firsts: list[int] = []
        self._unlabelled: list[int] = []
        self._distinct: set[int] = set()
        self._last: Block | None = None

    def add(self, block: Block) -> None:
        numbers = np.arange(self.rows + 1, self.rows + 1 + len(block))
        chosen = np.flatnonzero(_is_sampled(numbers))
        if len(chosen):
            features = _features(block if len(chosen) == len(block) else block.select(chosen))
            hashes = _numbered(_row_sums(features, features.keys), numbers[chosen])
            self._sum += int(hashes.sum())
            if self.rows < FIRST_ROWS:
                wanted = FIRST_ROWS - self.rows
                is_label = self._is_label(block.header)[features.signals]
                sums = _row_sums(features, features.keys * ~is_label)[:wanted]
                self._firsts += hashes[:wanted].tolist()
                self._unlabelled += _numbered(sums, numbers[:wanted]).tolist()
                self._distinct.update(sums.tolist())
        self.rows, self._last = self.rows + len(block), block if len(block) else self._last

    def _is_label(self, header: Header) -> np.ndarray:
        """Mark the label among the intercept and the columns."""
        if header.sparse:
            return np.arange(len(header.names) + 1) == 1 + HEAD
        return np.array([False, *(normal_name(name) in self._labels for name in header.names)])

    @property
    def is_varied(self) -> bool:
        """Whether the first rows differ so much that no other log would begin with them."""
        return len(self._distinct) >= FEWEST_ROWS

    def starts(self) -> list[str]:
        """Return the digests of the first rows, without the last, and of those without labels."""
        count = min(self.rows - 1, FIRST_ROWS)
        return [_as_text(sum(each[:count])) for each in (self._firsts, self._unlabelled)]

    def possible_starts(self) -> Iterator[str]:
        """Yield the `starts` of every source, long or short, whose rows begin as these do."""
        for hashes in self._firsts, self._unlabelled:
            totals = list(itertools.accumulate(hashes[: self.rows - 1]))
            yield from map(_as_text, totals[FEWEST_ROWS - 2 :])

    def write_to(self, entry: LearnedFile, is_whole: bool = True) -> None:
        """Store the digests. Unless all its rows were added, only those of the first are known."""
        first, entry.unlabelled = self.starts()
        entry.digests = [first, *self.ends()] if is_whole else [first]

    def ends(self) -> list[str]:
        """Return the digests of all rows but the last, and of the last."""
        assert self._last is not None
        number = np.array([self.rows])
        features = _features(self._last.select(slice(len(self._last) - 1, None)))
        last = int(_numbered(_row_sums(features, features.keys), number)[0])
        # The last row is kept out of the sum, since it may have been half written.
        but_last = self._sum - last * int(_is_sampled(number)[0])
        return [_as_text(but_last), _as_text(last)]


def _is_sampled(numbers: np.ndarray) -> np.ndarray:
    """Mark four runs of rows in each doubling. Most blocks of a long file then have none."""
    steps = np.left_shift(1, np.maximum(np.frexp(numbers)[1] - 3, 0), dtype=np.int64)
    return numbers & (steps - 1) < _ROWS_IN_RUN


def _as_text(total: int) -> str:
    return f"{total & _LOW_BITS:016x}"


def _features(block: Block) -> FeatureRows:
    if isinstance(block.arrays, Scattered):
        parts = list(packing.parts_of(block))
        coded = [_features(part.block) for part in parts]
        for number, part in enumerate(parts):
            signals = np.append(0, part.columns + 1)[coded[number].signals]
            coded[number] = coded[number]._replace(signals=signals)
        columns = np.arange(-1, len(block.header.names))
        return packing.unpacked(parts, coded, columns, columns)[0]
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
    return coder.code(len(block), block.grid, typed).features


def _row_sums(features: FeatureRows, keys: np.ndarray) -> np.ndarray:
    # Each row has the intercept at least.
    return np.add.reduceat(keys, features.offsets[:-1])


def _numbered(sums: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Return a hash of each row's cells and its number."""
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
