"""A model's reading of a few dicts: by the short cut where they are plain, else by the encoder."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from trenches import limits
from trenches.errors import DataError, quoted
from trenches.features.batch import Batch
from trenches.features.dicts import DictHasher
from trenches.features.rows import Features
from trenches.jobs.context import JobContext
from trenches.jobs.predictor import Predicted, Predictor
from trenches.keys.column_names import normal_name
from trenches.notices import Notices
from trenches.readers.sources.dicts import Dicts, Row
from trenches.schema.schema import Column
from trenches.state.state import State


class DictRows:
    """For one thread at a time, since it reuses its buffers."""

    def __init__(self, state: State, notices: Notices) -> None:
        self._state, self._notices = state, notices
        self._hasher: DictHasher | None = None
        self._slicer: DictHasher | None = None

    @property
    def hasher(self) -> DictHasher | None:
        schema = self._state.schema
        if schema is None or schema.sparse:
            return None
        if self._hasher is None or self._hasher.schema is not schema:
            self._hasher = DictHasher(schema, self._state.settings)
        return self._hasher

    def plain_features(self, rows: Sequence[Row]) -> Features | None:
        hasher = self.hasher
        text = hasher and hasher.spelled(rows, learning=False)
        return hasher.hash(text, len(rows), learning=False) if hasher and text else None

    def predict_plain(self, rows: Sequence[Row], predictor: Predictor) -> Predicted | None:
        schema, column = self._state.trained_schema, predictor.column
        if (features := self.plain_features(rows)) is None:
            return None
        keys = self._slice_keys(rows, column) if column else None
        return None if column and keys is None else predictor.of(features, schema, keys)

    def _slice_keys(self, rows: Sequence[Row], column: Column) -> np.ndarray | None:
        if self._slicer is None or self._slicer.schema.columns != (column,):
            self._slicer = DictHasher.of_column(column, self._state.settings)
        return self._slicer.column_keys(rows)

    def batches(self, rows: Sequence[Row], by: Column | None, **options: bool) -> Iterator[Batch]:
        """`by` is a column to slice by, and the `options` are those of `JobContext.resolver`."""
        settings = self._state.settings.changed({"skip_bad_rows": False})
        resolver = JobContext(self._state, (), settings, self._notices).resolver(
            False, by, **options
        )
        for encoder, block in resolver.bind(Dicts(rows).blocks(resolver.request)):
            yield from encoder.encode(block)
        for row in rows if self._hasher else ():
            self._hasher.accept(row)  # type: ignore[union-attr]


def weight_of(row: Row, column: str | None, given: Any = None) -> float:
    """The `given` one, else that in the row's `column`, else 1."""
    if given is None and column:
        given = next(
            (value for key, value in row.items() if normal_name(str(key)) == normal_name(column)),
            None,
        )
    try:
        weight = 1.0 if given is None else float(given)
    except (TypeError, ValueError, OverflowError):
        weight = math.nan
    if not 0 <= weight <= limits.WEIGHT:
        raise DataError(f"{quoted(str(given))} is not a weight from 0 to {limits.WEIGHT:g}.")
    return weight
