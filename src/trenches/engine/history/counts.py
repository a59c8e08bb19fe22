"""The rows and clicks of each value of a column or of several, in arrays by id.

The trees read a value's two levels, which are 16-bit numbers that rise with its rows and with its
click rate. A value that has no counts has the levels 0 and 0.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
from numpy import uint64

from trenches.engine.vocabulary.table import Layout, Table
from trenches.features.cells.numbering import numbered
from trenches.jit import inline, kernel
from trenches.jit.machine import bits_of_float, prefetch, signed, unsigned

Combination = tuple[int, ...]
"""The numbers of one, two or three columns."""

COMBINATION = "combination"
_COUNTS: Layout = [("rows", "<f8"), ("clicks", "<f8")]
_LEVELS: Layout = [("rows_level", "<i2"), ("rate_level", "<i2")]
_OWNER: Layout = [(COMBINATION, "<u2")]

_ROWS_OF_PRIOR = 2.0
_MOST_EXACT_ROWS = 30.0
"""More rows are given as a share of all. Else the trees would use them as a clock."""
_STEPS_IN_OCTAVE_BITS, _MOST_OCTAVES = 8, 60
_HALF_LIVES_IN_ERA, _FADED_ROWS = 128, 0.05
_AHEAD = 48


def keys_of(cells: np.ndarray, combinations: Sequence[Combination]) -> np.ndarray:
    """Return, by row and combination, the XOR of its cells' keys."""
    parts = np.array([(*each, -1, -1)[:3] for each in combinations], np.int64).reshape(-1, 3)
    keys = np.empty((len(cells), len(parts)), uint64)
    _combine(cells, parts, keys)
    return keys


@dataclasses.dataclass
class Totals:
    """Under a half-life, all counts are stored times a `scale`, which doubles in each."""

    rows: float = 0.0
    clicks: float = 0.0
    scale: float = 1.0
    origin: float | None = None
    """How many half-lives had passed when the scale was 1."""


class Counts:
    """The table's levels are those of the last `freeze`. A serving model has nothing else."""

    def __init__(self, is_serving: bool = False, expected: int = 0) -> None:
        self.table = Table(
            [_LEVELS, _OWNER] if is_serving else [_COUNTS, _LEVELS, _OWNER], expected
        )
        self.totals = Totals()

    def admit(
        self, keys: np.ndarray, weights: np.ndarray, most: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the ids of the keys, and the places of new ones. A full table admits none."""
        flat, width = keys.ravel(), keys.shape[1]
        lookup, room = self.table.vocabulary.look_up(flat), most - self.table.size
        wanted = weights[lookup.missed // width] > 0
        if len(wanted) > room:
            wanted &= numbered(flat[lookup.missed] * wanted)[0] <= room
        new = self.table.add(flat, lookup, wanted)
        self.table.column(COMBINATION)[lookup.ids[new]] = new % width
        return lookup.ids.reshape(keys.shape), new

    def add(
        self, ids: np.ndarray, labels: np.ndarray, weights: np.ndarray, half_lives: np.ndarray
    ) -> None:
        """Count some rows. `half_lives` have passed at each, and are NaN where nothing fades."""
        totals, start = self.totals, 0
        if totals.origin is None and not np.isnan(half_lives).all():
            totals.origin = float(np.nanmin(half_lives))
        while start < len(labels):
            ages = np.nan_to_num(half_lives[start:] - (totals.origin or 0))
            rows = slice(start, start + int(np.searchsorted(ages, _HALF_LIVES_IN_ERA)))
            if rows.stop == start:
                self._start_era(int(ages[0]))
                continue
            scales, sums = (
                np.exp2(ages[: rows.stop - start]),
                np.array([totals.rows, totals.clicks]),
            )
            _count(self._counts, ids[rows], labels[rows], weights[rows] * scales, sums)
            totals.rows, totals.clicks = sums.tolist()
            totals.scale, start = float(scales[-1]), rows.stop

    def _start_era(self, half_lives: int) -> None:
        """Scale everything down, before it can overflow."""
        totals, factor = self.totals, 2.0**-half_lives
        self._counts[: self.table.size + 1] *= factor
        totals.rows, totals.clicks = totals.rows * factor, totals.clicks * factor
        totals.origin = (totals.origin or 0) + half_lives

    @property
    def _counts(self) -> np.ndarray:
        return self.table.records("rows").view(np.float64)

    @property
    def _frozen(self) -> np.ndarray:
        return self.table.records("rows_level").view(np.int16)

    def frozen_levels(self, ids: np.ndarray) -> np.ndarray:
        return self._frozen.view(np.int32)[:, 0].take(ids).view(np.int16)

    def levels(self, ids: np.ndarray) -> np.ndarray:
        """Return the two levels of each id side by side, from all the rows counted."""
        if "rows" not in self.table:
            return self.frozen_levels(ids)
        totals, levels = self.totals, np.empty((*ids.shape[:-1], 2 * ids.shape[-1]), np.int16)
        _find_levels(
            self._counts, ids.ravel(), totals.rows, totals.clicks, totals.scale, levels.ravel()
        )
        return levels

    def freeze(self) -> None:
        """Fix the levels that a stretch of rows will read."""
        ids = np.arange(self.table.size + 1, dtype=np.uint32)
        self._frozen[: len(ids)] = self.levels(ids).reshape(-1, 2)

    def evict(self, most: int) -> None:
        """Make room for new values. The rarest go first, so a pair never stays without its parts."""
        rows, least = self.table.column("rows"), 0.0
        if self.totals.origin is not None:
            least = _FADED_ROWS * self.totals.scale
        if self.table.size > most * 3 // 4:
            least = max(least, np.partition(rows, -1 - most // 2)[-1 - most // 2])
        self._remove(rows <= least)

    def renumber(self, numbers: np.ndarray) -> None:
        """Give each combination its new number. The values of one that gets -1 are erased."""
        self._remove(numbers[self.table.column(COMBINATION)] < 0)
        owners = self.table.column(COMBINATION)[1:]
        owners[:] = numbers[owners]

    def _remove(self, is_removed: np.ndarray) -> None:
        is_removed[0] = False
        if is_removed.any():
            self.table.remove(is_removed)

    def of_combinations(self, numbers: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Return the keys and the ids of some combinations' values."""
        ids = 1 + np.flatnonzero(np.isin(self.table.column(COMBINATION)[1:], numbers))
        return self.table.vocabulary.keys()[ids], ids.astype(np.uint32)

    def for_serving(self, numbers: Sequence[int]) -> "Counts":
        """Return the levels that some combinations have now."""
        keys, ids = self.of_combinations(numbers)
        copy = Counts(is_serving=True, expected=len(keys))
        found = copy.table.insert({"key": keys, COMBINATION: self.table.column(COMBINATION)[ids]})
        copy._frozen[found.ids] = self.levels(ids).reshape(-1, 2)
        return copy


@kernel
def _combine(cells: np.ndarray, parts: np.ndarray, keys: np.ndarray) -> None:
    for row in range(unsigned(len(cells))):
        for number in range(unsigned(len(parts))):
            key = cells[row, unsigned(parts[number, 0])]
            for place in range(1, 3):
                if parts[number, place] >= 0:
                    key ^= cells[row, unsigned(parts[number, place])]
            keys[row, number] = key


@kernel
def _count(
    counts: np.ndarray, ids: np.ndarray, labels: np.ndarray, weights: np.ndarray, totals: np.ndarray
) -> None:
    for row in range(len(labels)):
        rows, clicks, ahead = (
            weights[row],
            weights[row] * labels[row],
            min(row + 1, len(labels) - 1),
        )
        totals[0] += rows
        totals[1] += clicks
        for number in range(ids.shape[1]):
            prefetch(counts, 16 * signed(ids[ahead, number]))
            counts[ids[row, number], 0] += rows
            counts[ids[row, number], 1] += clicks
    counts[0, 0] = counts[0, 1] = 0


@inline
def _octaves(number: float) -> int:
    """Return about 256 times log2, from the float's own bits. It is the same on every machine."""
    steps = signed(bits_of_float(number) >> uint64(52 - _STEPS_IN_OCTAVE_BITS))
    most = _MOST_OCTAVES << _STEPS_IN_OCTAVE_BITS
    return min(max(steps - (1023 << _STEPS_IN_OCTAVE_BITS), -most), most)


@kernel
def _find_levels(
    counts: np.ndarray,
    ids: np.ndarray,
    all_rows: float,
    all_clicks: float,
    scale: float,
    levels: np.ndarray,
) -> None:
    """The rate is (clicks + 2 * the overall rate) / (rows + 2), as odds over the overall odds."""
    rate = (all_clicks / scale + 0.5) / (all_rows / scale + 1)
    for i in range(len(ids)):
        prefetch(counts, 16 * signed(ids[min(i + _AHEAD, len(ids) - 1)]))
        rows, clicks = counts[ids[i], 0] / scale, counts[ids[i], 1] / scale
        if rows <= _MOST_EXACT_ROWS:
            levels[2 * i] = int(8 * rows + 0.5)
        else:
            levels[2 * i] = 2**14 + _octaves(counts[ids[i], 0] / all_rows)
        others = max(rows - clicks, 0.0)
        levels[2 * i + 1] = _octaves(
            (clicks / rate + _ROWS_OF_PRIOR) / (others / (1 - rate) + _ROWS_OF_PRIOR)
        )
