"""Checks a request's impressions or clicks, and stores them in the log or the Redis stream."""

import time
from typing import Any

from pydantic_core import from_json, to_json

from trenches.features.schema.schema import PROPENSITY, Column
from trenches.jobs.policy import amounts
from trenches.keys.column_names import normal_name
from trenches.serve import bodies
from trenches.serve.bodies import Clicks, Impression, Impressions, Receipt, RefusalError, Row
from trenches.serve.online.log import BacklogError, Log, StorageError
from trenches.serve.online.stream import EventStream
from trenches.serve.served import BadRowError, Served, blaming_context, merged

IMPRESSIONS, CLICKS = "impressions", "clicks"
_SECONDS_LISTED = 60


def events_in(kind: str, body: bytes, served: Served, by: Column | None = None) -> list[Any]:
    """Return the ids of clicks, or the ids and rows of impressions, with the context in each row."""
    if kind == CLICKS:
        return [str(each.id) for each in bodies.parsed(body, Clicks).clicks]
    request = bodies.parsed(body, Impressions)
    rows, context = [each.row for each in request.impressions], request.context
    try:
        served.check_context(rows, context)
        _check_propensities(request, served)
        rows = [_with_propensity(n, each, served) for n, each in enumerate(request.impressions)]
        texts = [to_json(row, inf_nan_mode="strings") for row in merged(rows, context)]
        with blaming_context(context):
            # Check them as the learner will read them, with NaN and infinity as text.
            served.check([from_json(text) for text in texts], by)
    except BadRowError as bad:
        raise bodies.refusal_of(bad, IMPRESSIONS, "row") from None
    return [(str(each.id), text) for each, text in zip(request.impressions, texts, strict=True)]


def _check_propensities(request: Impressions, served: Served) -> None:
    """Refuse one in a row or the context that `estimate` would refuse, when it is too late."""
    if served.state.trained_schema.column(PROPENSITY):
        return  # The model was told that this column is a feature.
    rows = [request.context or {}, *(each.row for each in request.impressions)]
    for number, cell in enumerate(amounts.cells_of(rows, PROPENSITY), -1):
        if cell not in (None, "") and not _is_propensity(cell):
            place: list[str | int] = [IMPRESSIONS, number, "row"] if number >= 0 else ["context"]
            raise bodies.refusal([*place, PROPENSITY], "It must be above 0 and at most 1.")


def _is_propensity(cell: Any) -> bool:
    try:
        return not isinstance(cell, bool) and 0 < float(cell) <= 1
    except (TypeError, ValueError, OverflowError):
        return False


def _with_propensity(number: int, impression: Impression, served: Served) -> Row:
    if impression.propensity is None:
        return impression.row
    place: list[str | int] = [IMPRESSIONS, number, PROPENSITY]
    if served.state.trained_schema.sparse:
        raise bodies.refusal(place, "Rows of sparse text have no place to keep it.")
    if PROPENSITY in map(normal_name, impression.row):
        raise bodies.refusal(place, "It is also in the row. Give it in one place only.")
    return impression.row | {PROPENSITY: impression.propensity}


class Intake:
    def __init__(self, sink: Log | EventStream) -> None:
        self._sink, self._failure = sink, (0.0, "")

    @property
    def problems(self) -> list[str]:
        """Return why the last request could not be stored, if that was a short while ago."""
        until, text = self._failure
        return [f"Cannot store events: {text}"] if time.monotonic() < until else []

    def store(self, kind: str, events: list[Any]) -> Receipt:
        add = self._sink.add_clicks if kind == CLICKS else self._sink.add_impressions
        try:
            repeats = add(events)
        except BacklogError as error:
            raise RefusalError(429, str(error)) from None
        except StorageError as error:
            self._failure = time.monotonic() + _SECONDS_LISTED, str(error)
            raise RefusalError(503, str(error)) from None
        if events:
            self._failure = 0.0, ""
        return Receipt(accepted=len(events) - repeats, repeats=repeats)
