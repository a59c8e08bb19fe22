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
from trenches.schema.schema import BUCKET, CATEGORICAL, NUMERIC, Column
from trenches.serve.plain_json import JsonRows
from trenches.state.state import State

_SCALARS = frozenset([str, int, float, bool, type(None)])


class BadRowError(Exception):
    """`row` counts from 0. Either part of the place is None where it is not known."""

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
            normal_name(c.name) for c in columns if c.kind in (CATEGORICAL, BUCKET, NUMERIC)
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
        """In one piece or several."""
        predictor = Predictor(self.state, [self.variant], self.calibrated, uncertain)
        self._check_nesting(rows)
        if plain := self._rows.predict_plain(rows, predictor):
            return [plain]
        return [predictor.of_batch(each) for each in self._batches(rows, predictor.column)]

    def predict_plain_json(self, body: bytes) -> Predicted | None:
        """None unless the whole body of the request is plain."""
        predictor, coder = (
            Predictor(self.state, [self.variant], self.calibrated),
            self._rows.coder,
        )
        if predictor.column or not coder or not (text := self._json.as_text(body)):
            return None
        coded = coder.code(*text, learning=False)
        return predictor.of(coded[0], coder.schema) if coded else None

    def check(self, rows: Sequence[Row], by: Column | None = None) -> None:
        """Raise what learning them would."""
        self._check_nesting(rows)
        if not self.state.trained_schema.sparse:
            _check_spellings(rows)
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
        """The server does not read them, but `train` does, in the file of joined rows."""
        column, spelling = self.state.trained_schema.time, self.state.settings.time_format
        if not (column and spelling):
            return
        wanted = normal_name(column)
        keys = {key for key in set().union(*rows) if normal_name(key) == wanted}
        found = [(n, key) for n, row in enumerate(rows) for key in keys if row.get(key) is not None]
        texts = array_of([str(rows[number][key]) for number, key in found])
        for place in np.flatnonzero(np.isinf(times.seconds_of(Grid.of(texts), 0, spelling))):
            raise BadRowError(*found[place], f"The model's time_format is {spelling}.")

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
            raise BadRowError(number, column, "A value may nest no deeper than a flat list.")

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


def _check_spellings(rows: Sequence[Row]) -> None:
    """Where one of two spellings is empty, the encoder's verdict depends on the rows around."""
    keys = set().union(*rows)
    if len(set(map(normal_name, keys))) < len(keys):
        for number, row in enumerate(rows):
            firsts: dict[str, str] = {}
            for key in row:
                if (first := firsts.setdefault(normal_name(key), key)) != key:
                    raise BadRowError(number, key, f"It is {quoted(first)}, given twice in a row.")


def as_texts(rows: Sequence[Row], state: State) -> Sequence[Row]:
    """As cells of a CSV file, so that no row's meaning depends on the types of those beside it."""
    if state.trained_schema.sparse:
        return rows

    def text(value: Any) -> Any:
        return (
            value
            if value is None
            else list(map(text, value))
            if type(value) is list
            else str(value)
        )

    return [{column: text(value) for column, value in row.items()} for row in rows]


def sample_rows(state: State) -> list[Row]:
    """Made-up rows that reach the kernels which real ones will."""
    schema = state.trained_schema
    return [{"": "a"}] if schema.sparse else [{c.name: "1" for c in schema.columns if c.holds}, {}]
