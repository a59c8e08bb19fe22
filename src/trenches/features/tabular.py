"""The features of a block of cells, before crossing."""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trenches.features import arrays, assembly, cell_kernels, cells, kinds, schema
from trenches.features.faults import Faults
from trenches.features.rows import Features
from trenches.features.schema import Column, Schema
from trenches.features.words import hash_words
from trenches.jit.memory import pooled
from trenches.readers.block import Block, Header
from trenches.settings import Settings


class Cells(NamedTuple):
    """A block's features, with what it takes to name them and to warn about them."""

    features: Features
    items: dict[int, pa.Array]
    """The words of each signal that has words."""
    fractions: dict[str, int]
    """How many fractions turned up in each column of integers."""
    largest: dict[str, float]
    """The largest size in each numeric column."""


class _Read(NamedTuple):
    column: Column
    signal: int
    index: int


class TabularHasher:
    """Binds a schema to the places of its columns in one input."""

    def __init__(self, planned: Schema, header: Header, settings: Settings) -> None:
        self._settings = settings
        self._reads = {
            signal: _Read(column, signal, header.index(column.name))
            for signal, column in enumerate(planned.columns, 1)
            if column.holds is not None and column.name in header
        }
        self._singles = [r for r in self._reads.values() if r.column.kind != schema.WORDS]
        self._signals = np.array([read.signal for read in self._singles], np.uint16)
        is_numeric = np.array([read.column.kind == schema.NUMERIC for read in self._singles], bool)
        self._number_rows = np.where(is_numeric, is_numeric.cumsum() - 1, -1)

    def hash(self, block: Block, faults: Faults) -> Cells:
        for read in self._reads.values():
            if read.index in block.arrays:
                kinds.check_types(read.column, block, read.index)
        result = Cells(None, {}, {}, {})  # type: ignore[arg-type]
        features = self._single_valued(block, faults, result)
        for column, signal, index in self._reads.values():
            if column.kind == schema.WORDS:
                words, result.items[signal] = hash_words(block, index, column, signal, faults)
                features = assembly.joined(features, words)
        return result._replace(features=features)

    def _single_valued(self, block: Block, faults: Faults, result: Cells) -> Features:
        rows, count = len(block), len(self._singles)
        # An odd number of cache lines apart, or the columns would evict one another.
        keys = pooled((count, (rows + 7) // 16 * 16 + 8), np.uint64)
        numeric = int(self._number_rows.max(initial=-1)) + 1
        numbers = pooled((numeric, rows), np.float64) if numeric else None
        in_grid = []
        for place, (column, _, index) in enumerate(self._singles):
            out = keys[place, :rows]
            if column.kind == schema.BUCKET:
                values, per_octave = (
                    cells.numbers(block, index, faults),
                    self._settings.buckets_per_octave,
                )
                cell_kernels.hash_buckets(
                    np.require(values, None, "CW"), column.seed, per_octave, out
                )
            elif numbers is not None and column.kind == schema.NUMERIC:
                values = numbers[self._number_rows[place]]
                values[:] = cells.numbers(block, index, faults)
                cell_kernels.hash_presence(values, column.seed, out)
                result.largest[column.name] = np.fmax.reduce(np.abs(values), initial=0)
            elif index in block.arrays:
                found = cells.hash_array(block.arrays[index], column.seed, column.in_numbers, out)
                self._record(self._singles[place], *found, faults, result)
            else:
                in_grid.append(place)
        if in_grid:
            self._hash_grid(block, in_grid, keys, faults, result)
        features = Features.empty(rows, rows * (count + 1) + 1, valued=bool(numeric), traced=False)
        intercept = self._settings.intercept
        assembly.transpose(keys, self._signals, numbers, self._number_rows, intercept, features)
        return features.trimmed()

    def _hash_grid(
        self, block: Block, places: list[int], keys: np.ndarray, faults: Faults, result: Cells
    ) -> None:
        assert block.grid is not None
        reads = [self._singles[place] for place in places]
        plan = np.array(
            [(r.index, p, r.column.in_numbers) for r, p in zip(reads, places, strict=True)]
        )
        seeds = np.array([read.column.seed for read in reads])
        oddities = cells.hash_grid(block.grid, plan, seeds, keys)
        for i in np.flatnonzero(oddities.any(axis=1)):
            is_inexact = oddities[i, 1] and reads[i].column.in_numbers
            inexact = cells.inexact_cells(block.grid, reads[i].index) if is_inexact else None
            self._record(reads[i], int(oddities[i, 0]), inexact, faults, result)

    def _record(
        self, read: _Read, fractions: int, inexact: np.ndarray | None, faults: Faults, result: Cells
    ) -> None:
        if fractions and read.column.holds == schema.INTEGERS:
            result.fractions[read.column.name] = fractions
        if inexact is not None:
            faults.add_cells(inexact, read.index, cells.INEXACT)

    def names(self, block: Block, hashed: Cells, signal: int, places: np.ndarray) -> pa.Array:
        """The names of the features at `places`, which all come from one signal."""
        column, _, index = self._reads[signal]
        if column.kind == schema.NUMERIC:
            return pa.repeat(column.name, len(places))
        if column.kind == schema.WORDS:
            assert hashed.features.origins is not None
            items = hashed.items[signal].take(hashed.features.origins[places])
            return cells.canonical_texts(
                arrays.Grid.of(arrays.as_text(items)), 0, f"{column.name}="
            )
        rows = hashed.features.rows_of(places)
        if column.kind == schema.CATEGORICAL:
            return cells.canonical_texts(*arrays.text_cells(block, index, rows), f"{column.name}=")
        _, firsts, kinds_ = np.unique(
            hashed.features.keys[places], return_index=True, return_inverse=True
        )
        numbers = cells.raw_numbers(block.select(rows[firsts]), index)
        ranges = [bucket_range(each, self._settings.buckets_per_octave) for each in numbers]
        return pa.array([f"{column.name}={each}" for each in ranges], pa.string()).take(kinds_)


def bucket_range(number: float, per_octave: int) -> str:
    if abs(number) < np.finfo(float).tiny:
        return "0"
    half, exponent = math.frexp(abs(number))
    step = int((2 * half - 1) * 2**52) * per_octave >> 52
    low, high = (f"{math.ldexp(1 + s / per_octave, exponent - 1):.8g}" for s in (step, step + 1))
    return f"[{low}, {high})" if number > 0 else f"(-{high}, -{low}]"
