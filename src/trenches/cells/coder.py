"""Turns some columns of a block into coded rows: collect the distinct cells, key them, list codes."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trenches import limits
from trenches.cells import distinct
from trenches.cells.arrow_cells import arrow_cells, arrow_words
from trenches.cells.cell_keys import (
    BUCKET,
    CATEGORY,
    INEXACT,
    INTERCEPT_CODE,
    NUMERIC,
    WORDS,
    key_cells,
)
from trenches.cells.cell_names import CellNames
from trenches.cells.coded_rows import ABSENT, CodedRows
from trenches.cells.dictionary import COUNT
from trenches.cells.distinct import CellKeys, DistinctCells
from trenches.jit import inline, kernel
from trenches.jit.lanes import WIDTH, append_nonzero
from trenches.jit.machine import unsigned
from trenches.jit.memory import pooled
from trenches.jit.text import Grid
from trenches.keys.feature_keys import INTERCEPT, MISSING
from trenches.readers.block import Block

_MOST_BYTES = 2**30
_NO_GRID = Grid.of(pa.array([], pa.string()))


class TooLargeError(Exception):
    """The rows must be taken in about `pieces` parts."""

    def __init__(self, pieces: int) -> None:
        self.pieces = pieces


class InputColumn(NamedTuple):
    place: int
    """Among the block's columns."""
    signal: int
    seed: np.uint64
    kind: int
    """One of those in `cell_keys`."""


class Problem(NamedTuple):
    """The cells of one column that have one of the problems of `cell_keys`."""

    column: InputColumn
    problem: int
    rows: np.ndarray
    largest: float


class Coded(NamedTuple):
    features: CodedRows
    names: CellNames
    problems: list[Problem]


class _Plan(NamedTuple):
    kinds: np.ndarray
    """By signal, like `seeds`."""
    seeds: np.ndarray
    per_octave: int
    intercept: bool
    has_lists: bool
    grid_singles: np.ndarray
    """The columns of one value that are in the grid, as `text_columns` gives them."""
    grid_words: np.ndarray
    """The same of each column of words. Its signal is 0 if it is not in the grid."""
    steps: np.ndarray
    """For each column of one value, its entry in row r is at rows * [0] + [1] + r * [2]."""


@dataclasses.dataclass
class CellCoder:
    """It changes no state of its own, so several threads may use it at once."""

    columns: Sequence[InputColumn]
    prefixes: Sequence[str]
    """By signal: how the names of its features start."""
    per_octave: int = 2
    intercept: bool = False
    from_dicts: bool = False
    """Whether the text stands for Python's values, so that it may hold lists and floats."""

    def __post_init__(self) -> None:
        self._singles = [each for each in self.columns if each.kind != WORDS]
        self._words = [each for each in self.columns if each.kind == WORDS]
        self._kinds = np.zeros(len(self.prefixes), np.uint8)
        self._seeds = np.zeros(len(self.prefixes), np.uint64)
        for _, signal, seed, kind in self.columns:
            self._kinds[signal], self._seeds[signal] = kind, seed
        self._alone = {c: distinct.text_columns([(0, c.signal, c.seed)]) for c in self.columns}
        self._prefixes = Grid.of(pa.array(self.prefixes, pa.string()))
        self._has_values, self._has_buckets = NUMERIC in self._kinds, BUCKET in self._kinds
        self._plans: dict[frozenset[int], _Plan] = {}

    def code(self, rows: int, grid: Grid | None, typed: Mapping[int, pa.Array]) -> Coded:
        """Code the rows of a block, whose columns are in `typed` or else in the `grid`."""
        plan, singles = self._plan(frozenset(typed)), rows * len(self._singles)
        bounds = np.empty((len(self._words), rows + 1), np.int64)
        cells, size, sources = singles, len(grid.data) if grid else 0, []
        at = rows * len(plan.grid_singles)
        for column in self._singles if typed else ():
            if column.place in typed:
                source = arrow_cells(typed[column.place], column.kind, self._alone[column])
                sources.append((column, at, source))
                at += rows
        for column, own in zip(self._words, bounds, strict=True):
            own[0] = cells
            if column.place in typed:
                source = arrow_words(typed[column.place], self._alone[column], own)
                sources.append((column, cells, source))
                cells += source.cells
            else:
                assert grid is not None
                cells += (
                    len(grid.data) // 2 + 1 if rows == 1 else grid.size(column.place) // 2 + rows
                )
        for _, _, source in sources:
            size += source.size
        if size > _MOST_BYTES and rows > 1:
            raise TooLargeError(2 * size // _MOST_BYTES)

        found, keyed = distinct.buffers_for(cells, size)
        entries = pooled(cells, np.uint32)
        if sources:
            distinct.reset(found, cells)
            for _, at, source in sources:
                source.add(found, entries[at : at + source.cells])
        offsets, codes = np.empty(rows + 1, np.int64), pooled(cells + rows + WIDTH, np.uint32)
        values = pooled(len(codes), np.float64) if self._has_values else ABSENT
        features, count, size, used, has_problems = _code_rows(
            found,
            keyed,
            plan,
            grid or _NO_GRID,
            not sources,
            entries,
            bounds,
            offsets,
            codes,
            values,
        )

        keys, signals = keyed.keys[:features].copy(), keyed.signals[:features].copy()
        coded = CodedRows(offsets, codes[:used], values[:used], keys, signals)
        names = CellNames(
            self._prefixes, signals, keyed.entries[:features].copy(),
            found.text[:size].tobytes(), found.ends[: count + 1].tobytes(), self._kinds,
            found.numbers[:count].copy() if self._has_buckets else ABSENT, self.per_octave,
        )  # fmt: skip
        problems = []
        for column, at, source in sources:
            if source.inexact is not None:
                places = at + np.flatnonzero(source.inexact)
                problems.append(Problem(column, INEXACT, self._rows(column, places, bounds, at), 0))
        if has_problems:
            problems += self._problems(found, keyed, count, plan, entries, rows)
        return Coded(coded.merged() if self._words else coded, names, problems)

    def _rows(
        self, column: InputColumn, places: np.ndarray, bounds: np.ndarray, at: int
    ) -> np.ndarray:
        if column.kind != WORDS:
            return places - at
        return np.searchsorted(bounds[self._words.index(column)], places, "right") - 1

    def _problems(
        self,
        found: DistinctCells,
        keyed: CellKeys,
        count: int,
        plan: _Plan,
        entries: np.ndarray,
        rows: int,
    ) -> list[Problem]:
        signals, problems = set(found.signals[:count][keyed.problems[:count] != 0].tolist()), []
        for column, (block, start, step) in zip(self._singles, plan.steps.T.tolist(), strict=True):
            if column.signal in signals:
                own = entries[rows * block + start :: step][:rows]
                of_rows = keyed.problems[own]
                for problem in np.unique(of_rows[of_rows != 0]).tolist():
                    chosen = np.flatnonzero(of_rows == problem)
                    largest = np.abs(found.numbers[own[chosen]]).max()
                    if problem != INEXACT or column.kind < CATEGORY or self.from_dicts:
                        problems.append(Problem(column, problem, chosen, largest))
        return problems

    def _plan(self, typed: frozenset[int]) -> _Plan:
        if (plan := self._plans.get(typed)) is None:
            in_grid = [each[:3] for each in self._singles if each.place not in typed]
            steps, block, start = [], len(in_grid), 0
            for column in self._singles:
                if column.place in typed:
                    steps.append((block, 0, 1))
                    block += 1
                else:
                    steps.append((0, start, len(in_grid)))
                    start += 1
            words = [(c.place, 0 if c.place in typed else c.signal, c.seed) for c in self._words]
            plan = self._plans[typed] = _Plan(
                self._kinds, self._seeds, self.per_octave, self.intercept, self.from_dicts,
                distinct.text_columns(in_grid),
                distinct.text_columns(words),
                np.array(steps, np.int64).reshape(-1, 3).T.copy(),
            )  # fmt: skip
        return plan


@inline
def _list_codes(
    codes_of: np.ndarray,
    is_same: bool,
    plan: _Plan,
    entries: np.ndarray,
    bounds: np.ndarray,
    offsets: np.ndarray,
    out: np.ndarray,
) -> None:
    """List each row's entries that have a code: the intercept, the single values, then the words.

    If `is_same`, every entry is its own code.
    """
    rows, width, steps = len(offsets) - 1, plan.steps.shape[1], plan.steps
    is_row_by_row, at = len(plan.grid_singles) == width, 0
    for entry in range(unsigned(0 if is_same else rows * width)):
        entries[entry] *= codes_of[entries[entry]] != 0
    offsets[0] = 0
    for row in range(rows):
        out[unsigned(at)] = INTERCEPT_CODE
        at += plan.intercept
        if is_row_by_row:
            at = append_nonzero(entries, row * width, (row + 1) * width, out, at)
        else:
            for i in range(unsigned(width)):
                place = rows * steps[0, i] + steps[1, i] + row * steps[2, i]
                out[unsigned(at) + i] = entries[unsigned(place)]
            at = append_nonzero(out, at, at + width, out, at)
        for i in range(len(bounds)):
            for entry in entries[bounds[i, row] : bounds[i, row + 1]]:
                out[unsigned(at)] = entry
                at += codes_of[entry] != 0
        offsets[row + 1] = at


@kernel
def _code_rows(
    found: DistinctCells,
    keyed: CellKeys,
    plan: _Plan,
    grid: Grid,
    starts_empty: bool,
    entries: np.ndarray,
    bounds: np.ndarray,
    offsets: np.ndarray,
    codes: np.ndarray,
    values: np.ndarray,
) -> tuple[int, int, int, int, int]:
    """Return the numbers of keys, entries, bytes of text and listed codes, and the problems found."""
    if starts_empty:
        distinct.reset(found, len(entries))
    distinct.add_text(found, grid, plan.grid_singles, entries)
    for i in range(len(bounds)):
        if plan.grid_words[i, 1]:
            distinct.add_words(found, grid, plan.grid_words[i:], plan.has_lists, entries, bounds[i])
    count = found.dictionary.sizes[COUNT]
    features, problems = key_cells(found, plan.kinds, plan.seeds, plan.per_octave, keyed)
    keyed.keys[INTERCEPT_CODE] = INTERCEPT if plan.intercept and len(offsets) > 1 else MISSING
    _list_codes(keyed.codes, features == count, plan, entries, bounds, offsets, codes)
    keyed.codes[INTERCEPT_CODE], used = INTERCEPT_CODE, unsigned(offsets[-1])
    for i in range(used if len(values) else unsigned(0)):
        is_numeric = plan.kinds[found.signals[codes[i]]] == NUMERIC
        values[i] = found.numbers[codes[i]] if is_numeric else 1.0
    for i in range(unsigned(0) if features == count else used):
        codes[i] = keyed.codes[codes[i]]
    return features, count, int(found.ends[count]), offsets[-1], problems


def code_column(
    block: Block, column: InputColumn, per_octave: int = 2
) -> tuple[np.ndarray, np.ndarray, CellNames]:
    """Return the code of each row's one value, 0 if it has none; each code's key; and their texts."""
    typed = {column.place: block.arrays[column.place]} if column.place in block.arrays else {}
    coded, names, _ = _coder_of(column, per_octave).code(len(block), block.grid, typed)
    if len(coded.codes) == len(block):
        return coded.codes, coded.keys, names
    codes = np.zeros(len(block), np.uint32)
    codes[np.diff(coded.offsets) > 0] = coded.codes
    return codes, coded.keys, names


@functools.lru_cache(maxsize=2 * limits.SLICINGS)
def _coder_of(column: InputColumn, per_octave: int) -> CellCoder:
    return CellCoder([column], [""] * (column.signal + 1), per_octave)
