"""Turns some columns of a block into rows of features."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from trenches import limits
from trenches.features.cells import arrays, cell_keys, column_cells
from trenches.features.cells.cell_keys import (
    BUCKET,
    CATEGORY,
    INEXACT,
    NUMERIC,
    WORDS,
    Keyed,
    KeyRules,
)
from trenches.features.cells.cell_names import names_of
from trenches.features.cells.column_cells import TOO_LARGE, Cells
from trenches.features.cells.listing import Plan, column_stride, list_features
from trenches.features.cells.rows import ABSENT, FeatureNames, FeatureRows, in_groups, names_at
from trenches.jit.fixed_types import FixedTypes
from trenches.jit.memory import pooled
from trenches.jit.text import Grid
from trenches.keys.feature_keys import USUAL_PER_OCTAVE
from trenches.readers.block import Block

_NO_GRID = Grid.of(pa.nulls(0, pa.string()))
_NO_WORDS, _NO_ORIGINS = np.empty((0, 1), np.int64), np.empty(0, np.int32)
_INTERCEPT, _IN_GRID = -2, -1
"""Where a feature's cell is, if not in one of the columns that are keyed apart."""
_NONE_KEYED = Keyed(np.empty(0, np.uint64), ABSENT, np.empty(0, np.uint8))


class InputColumn(NamedTuple):
    place: int
    """Among the block's columns."""
    signal: int
    seed: np.uint64
    kind: int
    """One of those in `cell_keys`."""
    edges: tuple[float, ...] = ()
    scale: float | None = None
    booleans: tuple[np.uint64, ...] = ()
    """The keys of false and of true, in a column of booleans."""


class Problem(NamedTuple):
    """The cells of one column that have one of the problems of `cell_keys`."""

    column: InputColumn
    problem: int
    rows: np.ndarray
    largest: float


class Coded(NamedTuple):
    features: FeatureRows
    names: FeatureNames
    problems: list[Problem]


class _Apart(NamedTuple):
    """A column that is keyed before the rows are listed, and where its keys are among all such."""

    column: InputColumn
    cells: Cells
    start: int
    stop: int
    ends: np.ndarray | None = None
    """Of each row's cells, for words."""


@dataclasses.dataclass
class CellCoder:
    """Several threads may use it at once."""

    columns: Sequence[InputColumn]
    prefixes: Sequence[str]
    """By signal: how the names of its features start."""
    per_octave: int | None = None
    intercept: bool = False
    from_dicts: bool = False
    """Whether the text stands for Python's values, so that it may hold lists and floats."""

    def __post_init__(self) -> None:
        self._singles = [each for each in self.columns if each.kind != WORDS]
        self._words = [each for each in self.columns if each.kind == WORDS]
        self._rules = _rules_of(self.columns, len(self.prefixes), self.per_octave)
        self._places = np.zeros(len(self.prefixes), np.int32)
        self._places[[c.signal for c in self.columns]] = [c.place for c in self.columns]
        self._prefixes = Grid.of(pa.array(self.prefixes, pa.string()))
        self._has_values = NUMERIC in self._rules.kinds
        self._plans: dict[frozenset[int], Plan] = {}
        self._dictionaries = arrays.PerDictionary[Keyed]()
        self._list_features = FixedTypes(list_features)

    def code(self, rows: int, grid: Grid | None, typed: Mapping[int, pa.Array]) -> Coded:
        """Code the rows of a block, whose columns are in `typed` or else in the `grid`."""
        grid, memo = grid or _NO_GRID, cell_keys.new_memo(rows * len(self.columns))
        size = rows * (len(self._singles) + 1) + 1
        keyed, bounds, origins = _NONE_KEYED, _NO_WORDS, _NO_ORIGINS
        apart = list(self._apart(rows, grid, typed)) if typed or self._words else []
        if apart:
            keyed = self._room_for(apart[-1].stop)
        for column, cells, start, stop, _ in apart:
            self._key_cells(memo, column.signal, cells, keyed.part(start, stop))
        if self._words:
            bounds = np.array([each.start + each.ends for each in apart if each.ends is not None])
            size += int(bounds[-1, -1] - bounds[0, 0])
            origins = pooled(size, np.int32)
        offsets, flags = np.empty(rows + 1, np.int64), np.zeros(len(self.prefixes), np.uint8)
        out = FeatureRows(
            offsets, pooled(size, np.uint64), pooled(size, np.uint16), self._ones(size)
        )
        plan = self._plan(typed)
        scratch = pooled(3 * len(plan.seeds), np.uint64)
        size = (self._list_features.call if self.from_dicts else list_features)(
            self._rules, plan, memo, scratch, grid, keyed, bounds, out, origins, flags
        )
        listed = out.at(slice(size), offsets)
        names = functools.partial(self._names, listed, grid, apart, origins)
        problems = []
        if np.count_nonzero(flags) or (apart and keyed.problems.any()):
            problems = list(self._problems(grid, flags, apart, keyed))
        features, kept = listed.merged() if self._words else (listed, None)
        return Coded(features, names_at(names, kept), problems)

    def _key_cells(self, memo: np.ndarray, signal: int, cells: Any, out: Keyed) -> None:
        if column_cells.has_short_dictionary(cells):
            work = functools.partial(column_cells.key_dictionary, self._rules, memo, signal)
            column_cells.spread(
                self._dictionaries.get(signal, cells.dictionary, work), cells.indices, out
            )
        else:
            column_cells.key_cells(self._rules, memo, signal, cells, out)

    def _ones(self, size: int) -> np.ndarray:
        if not self._has_values:
            return ABSENT
        ones = pooled(size, np.float64)
        ones.fill(1)
        return ones

    def _room_for(self, cells: int) -> Keyed:
        return Keyed(pooled(cells, np.uint64), self._ones(cells), np.zeros(cells, np.uint8))

    def _apart(self, rows: int, grid: Grid, typed: Mapping[int, pa.Array]) -> Iterator[_Apart]:
        at = 0
        for column in self._singles if typed else ():
            if column.place in typed:
                yield _Apart(column, typed[column.place], at, at + rows)
                at += column_stride(rows)
        for column in self._words:
            whole = typed[column.place] if column.place in typed else grid.column(column.place)
            cells, ends = column_cells.words_of(whole, self.from_dicts)
            stop = at + int(ends[-1])
            yield _Apart(column, cells, at, stop, ends)
            at = stop

    def _plan(self, typed: Mapping[int, pa.Array]) -> Plan:
        plan = self._plans.get(frozenset(typed))
        if plan is None:
            places = np.array([each.place for each in self._singles], np.int64)
            is_typed = np.isin(places, list(typed))
            places = np.where(is_typed, -is_typed.cumsum(), places)
            singles, words = ([c.signal for c in each] for each in (self._singles, self._words))
            plan = Plan.of(self._rules, self.intercept, singles, places, words)
            self._plans[frozenset(typed)] = plan
        return plan

    def _problems(
        self, grid: Grid, flags: np.ndarray, apart: list[_Apart], keyed: Keyed
    ) -> Iterator[Problem]:
        found = [(each.column, keyed.part(each.start, each.stop), each.ends) for each in apart]
        for column in self._singles:
            if flags[column.signal] and self._counts(column, flags[column.signal]):
                own, cells = self._room_for(len(grid.firsts)), grid.column(column.place)
                cell_keys.key_texts(self._rules, cell_keys.new_memo(0), column.signal, cells, own)
                found.append((column, own, None))
        for column, own, ends in sorted(found, key=lambda each: each[0].signal):
            for problem in np.unique(own.problems[own.problems != 0]).tolist():
                rows = np.flatnonzero(own.problems == problem)
                largest = np.abs(own.values[rows]).max() if self._has_values else 0
                rows = rows if ends is None else np.searchsorted(ends, rows, "right") - 1
                if self._counts(column, problem):
                    yield Problem(column, problem & ~TOO_LARGE, rows, largest)

    def _counts(self, column: InputColumn, problem: int) -> bool:
        """In a column of text, a cell that looks like a huge float is just text."""
        return problem != INEXACT or column.kind < CATEGORY or self.from_dicts

    def _names(
        self,
        listed: FeatureRows,
        grid: Grid,
        apart: list[_Apart],
        origins: np.ndarray,
        places: np.ndarray,
    ) -> pa.Array:
        signals, rows = listed.signals[places], listed.rows_of(places)
        sources = np.full(len(self.prefixes), _IN_GRID, np.int16)
        sources[[0, *(each.column.signal for each in apart)]] = [_INTERCEPT, *range(len(apart))]
        groups = sources[signals]

        def texts_in(group: int, own: np.ndarray) -> pa.Array:
            _, cells, start, _, ends = apart[group]
            chosen = rows[own] if ends is None else origins[places[own]] - start
            return column_cells.texts_at(cells, chosen)

        def names_in(source: int, own: np.ndarray) -> pa.Array:
            if source == _INTERCEPT:
                return pa.repeat(self.prefixes[0], len(own))
            if source == _IN_GRID:
                texts = grid._replace(firsts=grid.firsts[rows[own]] + self._places[signals[own]])
            else:
                gathered = in_groups(groups[own], lambda group, at: texts_in(group, own[at]))
                texts = Grid.of(arrays.as_text(gathered))
            return names_of(self._rules, self._prefixes, signals[own], texts)

        return in_groups(np.minimum(groups, 0), names_in)


def _rules_of(columns: Sequence[InputColumn], signals: int, per_octave: int | None) -> KeyRules:
    kinds, seeds = np.zeros(signals, np.uint8), np.zeros(signals, np.uint64)
    edges = np.full((signals, max((len(each.edges) for each in columns), default=0)), np.inf)
    scales, booleans = np.zeros(signals), np.zeros((signals, 2), np.uint64)
    for _, signal, seed, kind, own_edges, scale, own_booleans in columns:
        kinds[signal], seeds[signal], booleans[signal] = kind, seed, own_booleans or 0
        edges[signal, : len(own_edges)], scales[signal] = own_edges, scale or 0
    is_special = ((kinds >= BUCKET) | (booleans[:, 0] != 0)).astype(np.uint8)
    return KeyRules(
        kinds, seeds, is_special, per_octave or USUAL_PER_OCTAVE, edges, scales, booleans
    )


def row_keys(features: FeatureRows) -> np.ndarray:
    """Return the key of each row's one feature, or MISSING."""
    if len(features.keys) == features.rows:
        return features.keys
    keys = np.zeros(features.rows, np.uint64)
    keys[features.offsets[1:] > features.offsets[:-1]] = features.keys
    return keys


def key_column(
    block: Block, column: InputColumn, per_octave: int | None = None
) -> tuple[np.ndarray, FeatureNames]:
    """Return the key of each row's one value, or MISSING, and a function from rows to their texts."""
    typed = {column.place: block.arrays[column.place]} if column.place in block.arrays else {}
    features, names, _ = _coder_of(column, per_octave).code(len(block), block.grid, typed)
    keys = row_keys(features)

    def texts(rows: np.ndarray) -> pa.Array:
        def of_group(has_value: int, own: np.ndarray) -> pa.Array:
            return names(features.offsets[rows[own]]) if has_value else pa.repeat("", len(own))

        return in_groups(np.minimum(keys[rows], 1), of_group)

    return keys, texts


@functools.lru_cache(maxsize=2 * limits.SLICINGS)
def _coder_of(column: InputColumn, per_octave: int | None) -> CellCoder:
    return CellCoder([column], [""] * (column.signal + 1), per_octave)
