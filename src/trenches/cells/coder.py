"""Turns some columns of a block into coded rows: collect the distinct cells, key them, list codes."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trenches import limits
from trenches.cells import distinct
from trenches.cells.arrow_cells import ArrowCells, arrow_cells, arrow_words
from trenches.cells.cell_keys import (
    BUCKET,
    CATEGORY,
    INEXACT,
    NUMERIC,
    WORDS,
    Quantities,
    key_cells,
)
from trenches.cells.cell_names import CellNames
from trenches.cells.coded_rows import ABSENT, CodedRows
from trenches.cells.distinct import CellKeys, DistinctCells
from trenches.cells.row_codes import Plan, code_few_rows, code_rows, column_stride
from trenches.jit.fixed_types import FixedTypes
from trenches.jit.lanes import WIDTH
from trenches.jit.memory import pooled, pooled_copy
from trenches.jit.text import Grid
from trenches.keys.feature_keys import USUAL_PER_OCTAVE
from trenches.readers.block import Block

_MOST_BYTES = 2**30
_NO_GRID = Grid.of(pa.nulls(0, pa.string()))
_NO_WORDS = np.empty((0, 1), np.int64)
_NONE_TYPED: frozenset[int] = frozenset()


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
    features: CodedRows
    names: CellNames
    problems: list[Problem]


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
        self._kinds = np.zeros(len(self.prefixes), np.uint8)
        self._seeds = np.zeros(len(self.prefixes), np.uint64)
        most_edges = max((len(each.edges) for each in self.columns), default=0)
        edges, scales = (
            np.full((len(self.prefixes), most_edges), np.inf),
            np.zeros(len(self.prefixes)),
        )
        booleans = np.zeros((len(self.prefixes), 2), np.uint64)
        for each in self.columns:
            booleans[each.signal] = each.booleans or 0
            self._kinds[each.signal], self._seeds[each.signal] = each.kind, each.seed
            edges[each.signal, : len(each.edges)], scales[each.signal] = each.edges, each.scale or 0
        self._quantities = Quantities(self.per_octave or USUAL_PER_OCTAVE, edges, scales, booleans)
        alone = distinct.text_columns([(0, each.signal, each.seed) for each in self.columns])
        self._alone = {each.signal: alone[i : i + 1] for i, each in enumerate(self.columns)}
        self._prefixes = Grid.of(pa.array(self.prefixes, pa.string()))
        self._has_values, self._has_buckets = NUMERIC in self._kinds, BUCKET in self._kinds
        self._plans: dict[frozenset[int], Plan] = {}
        self._code_rows = FixedTypes(code_few_rows)

    def code(self, rows: int, grid: Grid | None, typed: Mapping[int, pa.Array]) -> Coded:
        """Code the rows of a block, whose columns are in `typed` or else in the `grid`."""
        plan, grid = self._plan(frozenset(typed)), grid or _NO_GRID
        bounds = np.empty((len(self._words), rows + 1), np.int64) if self._words else _NO_WORDS
        cells, size = rows * len(self._singles), len(grid.data)
        sources: list[tuple[InputColumn, int, ArrowCells]] = []
        if typed or self._words:
            cells, sources = self._lay_out(rows, grid, typed, plan, bounds)
            size += sum(source.size for _, _, source in sources)
        if size > _MOST_BYTES and rows > 1:
            raise TooLargeError(2 * size // _MOST_BYTES)

        (found, keyed), entries = distinct.buffers_for(cells, size), pooled(cells, np.uint32)
        if sources:
            distinct.reset(found, keyed, 0)
        # Each has the dictionary to itself, so that stays in the cache.
        for _, at, source in sources:
            source.add(found, entries[at : at + source.cells])
            key_cells(found, self._kinds, self._seeds, self._quantities, keyed)
        offsets, codes = np.empty(rows + 1, np.int64), pooled(cells + rows + WIDTH, np.uint32)
        values = pooled(len(codes), np.float64) if self._has_values else ABSENT
        features, count, size, used, has_problems = code_rows(
            found, keyed, plan, grid, not sources, entries, bounds, offsets, codes, values
        )

        keys, signals = pooled_copy(keyed.keys[:features]), pooled_copy(keyed.signals[:features])
        coded = CodedRows(offsets, codes[:used], values[:used], keys, signals)
        names = CellNames(
            self._prefixes, signals, pooled_copy(keyed.entries[:features]),
            pooled_copy(found.text[:size]), pooled_copy(found.ends[: count + 1]), self._kinds,
            pooled_copy(found.numbers[:count]) if self._has_buckets else ABSENT, self._quantities,
        )  # fmt: skip
        problems = self._inexact_floats(sources, bounds) if sources else []
        if has_problems:
            problems += self._problems(found, keyed, count, plan, entries, rows)
        return Coded(coded.merged() if self._words else coded, names, problems)

    def code_unnamed(self, rows: int, grid: Grid) -> CodedRows | None:
        """Return just the features of a small grid, sooner than `code`. None if it has a problem."""
        plan, cells, bounds = self._plan(_NONE_TYPED), rows * len(self._singles), _NO_WORDS
        if self._words:
            bounds = np.empty((len(self._words), rows + 1), np.int64)
            cells, _ = self._lay_out(rows, grid, {}, plan, bounds)
        found, keyed = distinct.buffers_for(cells, len(grid.data))
        offsets, codes = np.empty(rows + 1, np.int64), np.empty(cells + rows + WIDTH, np.uint32)
        values = np.empty(len(codes)) if self._has_values else ABSENT
        features, _, _, used, has_problems = self._code_rows.call(
            found, keyed, plan, grid, True, np.empty(cells, np.uint32), bounds, offsets, codes, values
        )  # fmt: skip
        keys, signals = keyed.keys[:features].copy(), keyed.signals[:features].copy()
        coded = CodedRows(offsets, codes[:used], values[:used], keys, signals)
        return None if has_problems else coded.merged() if self._words else coded

    def _lay_out(
        self, rows: int, grid: Grid, typed: Mapping[int, pa.Array], plan: Plan, bounds: np.ndarray
    ) -> tuple[int, list[tuple[InputColumn, int, ArrowCells]]]:
        """Return the room that all cells' entries need, and each Arrow column with where its start."""
        at, sources = rows * len(plan.grid_singles), []
        for column in self._singles:
            if column.place in typed:
                cells = arrow_cells(typed[column.place], column.kind, self._alone[column.signal])
                sources.append((column, at, cells))
                at += column_stride(rows)
        for column, own in zip(self._words, bounds, strict=True):
            own[0] = at
            if column.place in typed:
                cells = arrow_words(typed[column.place], self._alone[column.signal], own)
                sources.append((column, at, cells))
                at += cells.cells
            else:
                at += rows + (len(grid.data) if rows == 1 else grid.size(column.place)) // 2
        return at, sources

    def _inexact_floats(
        self, sources: list[tuple[InputColumn, int, ArrowCells]], bounds: np.ndarray
    ) -> list[Problem]:
        problems = []
        for column, at, source in sources:
            if source.inexact is not None:
                rows = np.flatnonzero(source.inexact)
                if column.kind == WORDS:
                    rows = (
                        np.searchsorted(bounds[self._words.index(column)], at + rows, "right") - 1
                    )
                problems.append(Problem(column, INEXACT, rows, 0))
        return problems

    def _problems(
        self,
        found: DistinctCells,
        keyed: CellKeys,
        count: int,
        plan: Plan,
        entries: np.ndarray,
        rows: int,
    ) -> list[Problem]:
        signals, problems = set(found.signals[:count][keyed.problems[:count] != 0].tolist()), []
        width = len(plan.grid_singles)
        for column, number in zip(self._singles, plan.numbers.tolist(), strict=True):
            if column.signal in signals:
                first = rows * width + (number - width) * column_stride(rows)
                own = (entries[number::width] if number < width else entries[first:])[:rows]
                of_rows = keyed.problems[own]
                for problem in np.unique(of_rows[of_rows != 0]).tolist():
                    chosen = np.flatnonzero(of_rows == problem)
                    largest = np.abs(found.numbers[own[chosen]]).max()
                    if problem != INEXACT or column.kind < CATEGORY or self.from_dicts:
                        problems.append(Problem(column, problem, chosen, largest))
        return problems

    def _plan(self, typed: frozenset[int]) -> Plan:
        if (plan := self._plans.get(typed)) is None:
            is_typed = [each.place in typed for each in self._singles]
            plan = self._plans[typed] = Plan(
                self._kinds, self._seeds, self._quantities, self.intercept, self.from_dicts,
                distinct.text_columns([c[:3] for c in self._singles if c.place not in typed]),
                distinct.text_columns(
                    [(c.place, 0 if c.place in typed else c.signal, c.seed) for c in self._words]
                ),
                np.argsort(np.argsort(is_typed, kind="stable")),
            )  # fmt: skip
        return plan


def code_column(
    block: Block, column: InputColumn, per_octave: int | None = None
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
def _coder_of(column: InputColumn, per_octave: int | None) -> CellCoder:
    return CellCoder([column], [""] * (column.signal + 1), per_octave)
