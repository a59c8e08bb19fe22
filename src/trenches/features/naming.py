"""The names of a block's features, such as `country=FR`. Few are ever asked for."""

import math
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from trenches.cells import arrays, parsing
from trenches.features.rows import Features
from trenches.features.tabular import InputColumn
from trenches.jit.text import Grid
from trenches.readers.block import Block, take
from trenches.schema import schema
from trenches.schema.schema import Schema


class TabularNamer:
    def __init__(self, planned: Schema, columns: list[InputColumn], per_octave: int) -> None:
        self._columns, self._per_octave = {each.signal: each for each in columns}, per_octave
        prefixes = [c.name + "=" * (c.kind != schema.NUMERIC) for c in planned.columns]
        self._prefixes = Grid.of(pa.array([schema.INTERCEPT_NAME, *prefixes]))
        self._indices = np.full(len(prefixes) + 1, -1, np.int32)
        """For each categorical signal, its place in the input."""
        for column, signal, index in columns:
            self._indices[signal] = index if column.kind == schema.CATEGORICAL else -1

    def names(
        self, block: Block, features: Features, items: Mapping[int, pa.Array], places: np.ndarray
    ) -> pa.Array:
        signals, rows = features.signals[places], features.rows_of(places)
        indices = self._indices[signals]
        in_grid = (indices >= 0) & block.in_grid(indices)
        named = []
        if block.grid is not None:
            # One column of just those cells.
            grid = block.grid._replace(firsts=block.grid.firsts[rows[in_grid]] + indices[in_grid])
            named.append(parsing.canonical_texts(grid, 0, self._prefixes.rows(signals[in_grid])))
        others = np.flatnonzero(~in_grid)
        others = others[np.argsort(signals[others], kind="stable")]
        if len(others):
            values = [
                self._values(block, features, items, places[group], rows[group])
                for group in np.split(others, np.flatnonzero(np.diff(signals[others])) + 1)
            ]
            grid = Grid.of(arrays.as_text(pa.concat_arrays(values)))
            named.append(parsing.canonical_texts(grid, 0, self._prefixes.rows(signals[others])))
        order = np.concatenate([np.flatnonzero(in_grid), others])
        return take(pa.concat_arrays(named or [pa.nulls(0, pa.string())]), np.argsort(order))

    def _values(
        self,
        block: Block,
        features: Features,
        items: Mapping[int, pa.Array],
        places: np.ndarray,
        rows: np.ndarray,
    ) -> pa.Array:
        """What follows the prefix, for features that all come from one signal."""
        bound = self._columns.get(int(features.signals[places[0]]))
        if bound is None or bound.column.kind == schema.NUMERIC:
            return pa.nulls(len(places), pa.string())
        if bound.column.kind == schema.CATEGORICAL:
            return arrays.spelled(take(block.arrays[bound.place], rows))
        if bound.column.kind == schema.WORDS:
            assert features.origins is not None
            return arrays.spelled(take(items[bound.signal], features.origins[places]))
        _, firsts, buckets = np.unique(
            features.keys[places], return_index=True, return_inverse=True
        )
        numbers = parsing.raw_numbers(block.select(rows[firsts]), bound.place)
        return take(pa.array([bucket_range(each, self._per_octave) for each in numbers]), buckets)


def bucket_range(number: float, per_octave: int) -> str:
    if abs(number) < np.finfo(float).tiny:
        return "0"
    half, exponent = math.frexp(abs(number))
    step = int((2 * half - 1) * 2**52) * per_octave >> 52
    low, high = (f"{math.ldexp(1 + s / per_octave, exponent - 1):.8g}" for s in (step, step + 1))
    return f"[{low}, {high})" if number > 0 else f"(-{high}, -{low}]"
