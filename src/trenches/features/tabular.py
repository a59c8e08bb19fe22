"""The features of a block of cells, before crossing."""

import dataclasses
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trenches.cells import cell_kernels, parsing
from trenches.cells.faults import Faults
from trenches.features import assembly
from trenches.features.rows import Features, Targets
from trenches.features.words import hash_words
from trenches.jit.memory import pooled
from trenches.readers.block import Block, Header
from trenches.schema import kinds, schema
from trenches.schema.schema import Column, Schema
from trenches.settings import Settings


@dataclasses.dataclass
class Findings:
    """What hashing a block turns up besides its features."""

    items: dict[int, pa.Array] = dataclasses.field(default_factory=dict)
    """The words of each signal that has words."""
    fractions: dict[str, int] = dataclasses.field(default_factory=dict)
    """How many fractions there were in each column of integers."""
    largest: dict[str, float] = dataclasses.field(default_factory=dict)
    """The largest size in each numeric column."""
    has_numbers: bool = False
    """Whether sparse rows have values other than 1."""
    targets: Targets | None = None
    """Where the rows carry their own, as lines of sparse text do."""
    bases: np.ndarray | None = None
    """What to add to each row's log-odds."""


class InputColumn(NamedTuple):
    column: Column
    signal: int
    place: int
    """In the input."""


def bind_columns(planned: Schema, header: Header) -> list[InputColumn]:
    return [
        InputColumn(column, signal, header.index(column.name))
        for signal, column in enumerate(planned.columns, 1)
        if column.holds is not None and column.name in header
    ]


class TabularHasher:
    def __init__(self, columns: list[InputColumn], settings: Settings) -> None:
        self._columns, self._per_octave = columns, settings.buckets_per_octave
        self._singles = singles = [each for each in columns if each.column.kind != schema.WORDS]
        self._is_category = np.array([s.column.kind == schema.CATEGORICAL for s in singles], bool)
        self._plan = assembly.Plan(
            signals=np.array([s.signal for s in singles], np.uint16),
            seeds=np.array([s.column.seed for s in singles], np.uint64),
            in_numbers=np.array([s.column.in_numbers for s in singles], bool),
            grid_columns=np.array([s.place for s in singles], np.int64),
            key_rows=np.empty(0, np.int64),
            number_rows=_numbered(
                np.array([s.column.kind == schema.NUMERIC for s in singles], bool)
            ),
            intercept=settings.has_intercept,
        )

    def hash(self, block: Block, faults: Faults) -> tuple[Features, Findings]:
        for column, _, index in self._columns if block.arrays else ():
            if index in block.arrays:
                kinds.check_types(column, block, index)
        findings = Findings()
        features = self._single_valued(block, faults, findings)
        for column, signal, index in self._columns:
            if column.kind == schema.WORDS:
                words, findings.items[signal] = hash_words(block, index, column, signal, faults)
                features = assembly.joined(features, words)
        return features, findings

    def _single_valued(self, block: Block, faults: Faults, findings: Findings) -> Features:
        rows, count, plan = len(block), len(self._singles), self._plan
        in_grid = self._is_category & block.in_grid(plan.grid_columns)
        plan = plan._replace(
            grid_columns=np.where(in_grid, plan.grid_columns, -1), key_rows=_numbered(~in_grid)
        )
        keys = pooled((count - in_grid.sum(), rows), np.uint64)
        numeric = plan.number_rows.max(initial=-1) + 1
        numbers = pooled((numeric, rows), np.float64) if numeric else None
        for out, place in zip(keys, np.flatnonzero(~in_grid), strict=True):
            values = self._hash_column(self._singles[place], block, out, faults, findings)
            if numbers is not None and values is not None:
                numbers[plan.number_rows[place]] = values
        features = Features.empty(rows, rows * (count + 1) + 1, valued=bool(numeric), traced=False)
        tile, oddities = assembly.Tile.of(plan), np.zeros((count, 2), np.int64)
        assembly.assemble(plan, block.grid, keys, numbers, tile, oddities, features)
        for place in np.flatnonzero(oddities.any(axis=1) & plan.in_numbers):
            assert block.grid is not None
            bound, (fractions, any_inexact) = self._singles[place], oddities[place]
            inexact = parsing.inexact_cells(block.grid, bound.place) if any_inexact else None
            _record(bound, int(fractions), inexact, faults, findings)
        return features.trimmed()

    def _hash_column(
        self, bound: InputColumn, block: Block, out: np.ndarray, faults: Faults, findings: Findings
    ) -> np.ndarray | None:
        """Fill `out` with keys. Returns the values, if the column is numeric."""
        column, _, index = bound
        if column.kind == schema.CATEGORICAL:
            odd = parsing.hash_array(block.arrays[index], column.seed, column.in_numbers, out)
            _record(bound, *odd, faults, findings)
            return None
        values = np.require(parsing.numbers(block, index, faults), requirements=["C", "W"])
        if column.kind == schema.BUCKET:
            cell_kernels.hash_buckets(values, column.seed, self._per_octave, out)
            return None
        cell_kernels.hash_presence(values, column.seed, out)
        findings.largest[column.name] = np.fmax.reduce(np.abs(values), initial=0)
        return values


def _numbered(chosen: np.ndarray) -> np.ndarray:
    return np.where(chosen, chosen.cumsum() - 1, -1)


def _record(
    bound: InputColumn,
    fractions: int,
    inexact: np.ndarray | None,
    faults: Faults,
    findings: Findings,
) -> None:
    if fractions and bound.column.holds == schema.INTEGERS:
        findings.fractions[bound.column.name] = fractions
    if inexact is not None:
        faults.add_cells(inexact, bound.place, parsing.INEXACT)
