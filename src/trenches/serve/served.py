"""A model as the routes use it: to score rows, and to refuse those that it could not learn."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from trenches import limits
from trenches.cells import times
from trenches.errors import DataError, SettingsError, quoted
from trenches.features.batch import Batch
from trenches.jit.text import Grid
from trenches.jobs.dict_rows import DictRows, weight_of
from trenches.jobs.predictor import Predicted, Predictor
from trenches.keys.column_names import normal_name
from trenches.notices import Notices
from trenches.readers.objects import array_of
from trenches.readers.sources.dicts import Row
from trenches.schema.schema import BUCKET, CATEGORICAL, NUMERIC, VECTORS, Column
from trenches.serve.plain_json import JsonRows
from trenches.state.state import State

_SCALARS = frozenset([str, int, float, bool, type(None)])


class BadRowError(Exception):
    """A row is refused. `row` counts from 0; it and `column` are None where not known."""

    def __init__(self, row: int | None, column: str | None, message: str) -> None:
        self.row, self.column, self.message = row, column, message


class Served:
    def __init__(
        self, state: State, digest: str, variant: str | None, calibrated: bool, notices: Notices
    ) -> None:
        self.state, self.digest = state, digest
        self.variant, self.calibrated = state.variant(variant), calibrated
        self._rows = DictRows(state, notices)
        columns = state.trained_schema.columns
        self._single_valued = {
            normal_name(c.name)
            for c in columns
            if c.kind in (CATEGORICAL, BUCKET, NUMERIC) and c.holds != VECTORS
        }
        coder = self._rows.coder
        self._json = JsonRows(coder.names if coder else [])
        self._warm_up()

    def _warm_up(self) -> None:
        rows = sample_rows(self.state)
        self.predict_plain_json(b'{"rows": [{}]}')
        for uncertain in False, True:
            with contextlib.suppress(SettingsError):
                self.predict(rows, uncertain)
        for batch in self._batches(rows, None):
            Predictor(self.state, [self.variant], calibrated=False).of_batch(batch)

    def predict(self, rows: Sequence[Row], uncertain: bool) -> list[Predicted]:
        """Return the predictions for the rows, in one piece or several."""
        predictor = Predictor(self.state, [self.variant], self.calibrated, uncertain)
        self._check_nesting(rows)
        if plain := self._rows.predict_plain(rows, predictor):
            return [plain]
        return [predictor.of_batch(each) for each in self._batches(rows, predictor.column)]

    def predict_plain_json(self, body: bytes) -> list[float] | None:
        """Return the probabilities for a request's body, or None unless all of it is plain JSON."""
        coder, layer = self._rows.coder, self.state.layer
        if (self.calibrated and layer and layer.column) or not coder:
            return None
        if not (text := self._json.as_text(body)) or not (coded := coder.code(*text, False)):
            return None
        with self.state.lock:
            if coded.rows == 1 and (found := self._rows.plain_probability(coded)) is not None:
                return [found]
        predictor = Predictor(self.state, [self.variant], self.calibrated)
        return predictor.of(coded, coder.schema).probabilities[0].tolist()

    def check(self, rows: Sequence[Row], by: Column | None = None) -> None:
        """Raise the error that learning the rows would raise, if any."""
        self._check_nesting(rows)
        if not self.state.trained_schema.sparse:
            _check_repeated_keys(rows)
        column = self.state.trained_schema.weight
        for number, row in enumerate(rows if column else ()):
            try:
                weight_of(row, column)
            except DataError as error:
                raise BadRowError(number, column, str(error)) from None
        self._check_times(rows)
        if by or self._rows.plain_features(rows) is None:
            for _ in self._batches(rows, by):
                pass

    def _check_times(self, rows: Sequence[Row]) -> None:
        """Refuse bad times. `train` reads them from the joined file."""
        column, time_format = self.state.trained_schema.time, self.state.settings.time_format
        if not (column and time_format):
            return
        wanted = normal_name(column)
        keys = {key for key in set().union(*rows) if normal_name(key) == wanted}
        found = [(n, key) for n, row in enumerate(rows) for key in keys if row.get(key) is not None]
        texts = array_of([str(rows[number][key]) for number, key in found])
        for place in np.flatnonzero(np.isinf(times.seconds_of(Grid.of(texts), 0, time_format))):
            raise BadRowError(*found[place], f"The model's time_format is {time_format}.")

    def _check_nesting(self, rows: Sequence[Row]) -> None:
        for number, row in enumerate(rows):
            if not _SCALARS.issuperset(map(type, row.values())):
                for column, value in row.items():
                    if type(value) not in _SCALARS:
                        self._check_items(number, column, value)

    def _check_items(self, number: int, column: str, value: Any) -> None:
        if normal_name(column) in self._single_valued:
            raise BadRowError(
                number, column, "This column takes one value, not a list or an object."
            )
        is_named = isinstance(value, dict)
        is_flat = _SCALARS.issuperset(map(type, value.values() if is_named else value))
        if not is_flat or (is_named and not self.state.trained_schema.sparse):
            raise BadRowError(
                number,
                column,
                "A value may nest no deeper than a flat list. Give parts as keys, such as user.city.",
            )

    def _batches(self, rows: Sequence[Row], by: Column | None) -> Iterator[Batch]:
        features = 0
        try:
            for batch in self._rows.batches(as_texts(rows, self.state), by) if rows else ():
                features += len(batch.features.codes)
                if features > limits.FEATURES_IN_REQUEST:
                    raise DataError(
                        f"The limit of a request is {limits.FEATURES_IN_REQUEST:,} features."
                    )
                yield batch
        except DataError as error:
            row = error.line and error.line - 1
            raise BadRowError(row, error.column, error.reason) from None


def _check_repeated_keys(rows: Sequence[Row]) -> None:
    """Refuse a row with two keys for one column. The encoder misses this if one is empty."""
    keys = set().union(*rows)
    if len(set(map(normal_name, keys))) < len(keys):
        for number, row in enumerate(rows):
            firsts: dict[str, str] = {}
            for key in row:
                if (first := firsts.setdefault(normal_name(key), key)) != key:
                    raise BadRowError(number, key, f"It is {quoted(first)}, given twice in a row.")


def as_texts(rows: Sequence[Row], state: State) -> Sequence[Row]:
    """Return the rows with text values, so that no row's meaning depends on the others' types."""
    if state.trained_schema.sparse:
        return rows

    def text(value: Any) -> Any:
        if type(value) is list:
            return list(map(text, value))
        return None if value is None else str(value)

    return [{column: text(value) for column, value in row.items()} for row in rows]


def sample_rows(state: State) -> list[Row]:
    """Return made-up rows that use the same kernels as real ones, for warming up."""
    schema = state.trained_schema
    return [{"": "a"}] if schema.sparse else [{c.name: "1" for c in schema.columns if c.holds}, {}]
