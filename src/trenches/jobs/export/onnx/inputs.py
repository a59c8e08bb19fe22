"""The part of a graph that turns its inputs into features."""

import contextlib
import math
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from trenches.errors import SettingsError, quoted
from trenches.features.cells.cell_keys import LARGEST_SCALED
from trenches.features.cells.respelling import Respelling
from trenches.features.schema.schema import BUCKET, NUMERIC, WORDS, Column
from trenches.jobs.export.onnx import buckets
from trenches.jobs.export.onnx.graph import DOUBLE, INTEGER, TEXT, Graph
from trenches.jobs.export.onnx.spellings import with_spellings
from trenches.jobs.export.onnx.vocabulary import Features
from trenches.keys.column_names import normal_name
from trenches.state.state import State


class Signal(NamedTuple):
    """A column's or a cross's features in each row, as [N, W]. W is 1 unless there are words."""

    rows: str
    """In the tables of weights and vectors: 1 + the key's place, or 0 for an unknown feature."""
    values: str | None
    """None if all are 1."""
    has_words: bool


class Inputs:
    """For a model with stages, all the rows come once for each stage, which is no input."""

    def __init__(self, graph: Graph, columns: list[Column], state: State) -> None:
        schema, roles, op = state.trained_schema, state.engine.roles, graph.op
        self._missing = Respelling(schema.reads, state.settings.missing).missing
        self._graph, self._settings = graph, state.settings
        self._flat: dict[str, str] = {}
        self._given: dict[str, str] = {}
        self._cells: dict[tuple[str, bool], str] = {}
        for column in columns:
            name, is_number = normal_name(column.name), column.kind in (BUCKET, NUMERIC)
            if name in self._given or column.name == schema.stage:
                continue
            given = graph.input(column.name, DOUBLE if is_number else TEXT)
            rows = op("Shape", given) if schema.stage else ""
            if schema.stage:
                given = op("Tile", given, np.array([len(roles.stages)]))
            if is_number:
                given = self._respelled(given)
            if column.name == schema.position and roles.positions:
                given = op("Where", op("IsNaN", given), roles.positions[0], given)
            self._flat[name], self._given[name] = given, op("Unsqueeze", given, np.array([1]))
        if schema.stage:
            stages = op("Expand", np.arange(len(roles.stages), dtype=float)[:, None], rows)
            self._given[normal_name(schema.stage)] = op("Reshape", stages, np.array([-1, 1]))

    def _respelled(self, number: str) -> str:
        for spelling in self._settings.missing:
            with contextlib.suppress(ValueError):
                number = self._graph.op(
                    "Where", self._graph.op("Equal", number, float(spelling)), math.nan, number
                )
        return number

    def cells(self, column: Column) -> str:
        """Return a column's texts, words or buckets."""
        name = normal_name(column.name)
        if column.kind not in (BUCKET, WORDS):
            return self._given[name]
        key = (name, column.kind == BUCKET)
        if key not in self._cells:
            self._cells[key] = (
                buckets.bucket_of(
                    self._graph, self._given[name], self._settings.buckets_per_octave, column.edges
                )
                if column.kind == BUCKET
                else self._graph.words(self._flat[name], self._settings.separator)
            )
        return self._cells[key]

    def numbered(
        self, column: Column, known: pa.Array, numbers: np.ndarray, missing: int = 0
    ) -> str:
        """Return the number of each cell that is `known`, `missing` for an empty one, and else 0."""
        empty = buckets.NO_NUMBER if column.kind == BUCKET else ""
        found: dict[Any, int] = {empty: missing}
        found.update(zip(known.to_pylist(), numbers.tolist(), strict=True))
        if column.kind != BUCKET:
            found = with_spellings(column, found, self._missing, self._settings.separator)
        return self._graph.looked_up(self.cells(column), list(found), list(found.values()))

    def signal(self, columns: list[Column], features: Features, counts_unknown: bool) -> Signal:
        """An unknown feature has the value 1 too, unless `counts_unknown` tells it from none."""
        op, values = self._graph.op, None
        for column in columns:
            if own := self._values(column, counts_unknown):
                values = op("Mul", values, own) if values else own
        parts = [
            pair for pair in zip(columns, features.parts, strict=True) if pair[0].kind != NUMERIC
        ]
        rows = features.places + 1
        if len(parts) == 1:
            found = self.numbered(*parts[0], rows)
        elif parts:
            found = self._crossed(parts, rows)
        else:
            zeros = self._graph.cast(op("IsNaN", values or ""), INTEGER)
            found = op("Add", zeros, int(rows.sum()))
        return Signal(found, values, any(column.kind == WORDS for column in columns))

    def _values(self, column: Column, counts_unknown: bool) -> str | None:
        op = self._graph.op
        if column.kind == NUMERIC:
            value = op("Where", op("IsNaN", self.cells(column)), 0.0, self.cells(column))
            if not column.scale:
                return value
            return self._graph.clipped(
                op("Div", value, column.scale), -LARGEST_SCALED, LARGEST_SCALED
            )
        if not counts_unknown:
            return None
        is_empty = self.numbered(column, pa.nulls(0), np.empty(0), missing=1)
        return self._graph.cast(op("Sub", 1, is_empty), DOUBLE)

    def _crossed(self, parts: list[tuple[Column, pa.Array]], rows: np.ndarray) -> str:
        """Number each part's values, and look up the number that has those as its digits."""
        op = self._graph.op
        known = np.zeros(len(rows), np.int64)
        size = 1
        code = ""
        has_words = False
        for column, values in parts:
            coded = values.dictionary_encode()
            base = len(coded.dictionary) + 1
            size = size * base
            if size >= 2**63:
                raise SettingsError(
                    f"A cross of {quoted(column.name)} has too many values for ONNX."
                )
            known = known * base + coded.indices.to_numpy() + 1
            digit = self.numbered(column, coded.dictionary, np.arange(1, base))
            if has_words and column.kind == WORDS:  # Every word meets every word.
                code = op("Unsqueeze", code, np.array([2]))
                digit = op("Unsqueeze", digit, np.array([1]))
                code = op("Flatten", op("Add", op("Mul", code, base), digit), axis=1)
            else:
                code = op("Add", op("Mul", code, base), digit) if code else digit
            has_words |= column.kind == WORDS
        return self._graph.looked_up(code, [-1, *known.tolist()], [0, *rows.tolist()])
