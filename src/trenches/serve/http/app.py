"""The routes."""

import asyncio
from collections.abc import Callable
from typing import Any, Protocol

from fastapi import FastAPI, HTTPException, Request, Response
from pydantic_core import from_json, to_json
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from trenches import __version__
from trenches.errors import SettingsError
from trenches.serve.http import bodies
from trenches.serve.http.bodies import Clicks, Impressions, Predictions, Receipt, Rows
from trenches.serve.http.fast_path import FastPath
from trenches.serve.http.guard import Guard
from trenches.serve.http.monitoring import Monitor
from trenches.serve.online.learner import OnlineLearner
from trenches.serve.online.log import BacklogError, Log, StorageError
from trenches.serve.online.stream import EventStream
from trenches.serve.served import BadRowError, Served
from trenches.serve.status import Status

_REFUSALS = {
    401: "The token is missing or wrong.",
    413: "The body is too large.",
    422: "A field is wrong. Nothing of the request was stored.",
}
_EVENT_REFUSALS = _REFUSALS | {
    403: "It came from a web page.",
    409: "This server does not learn.",
    415: "It is not JSON.",
    429: "Too many impressions are pending.",
    503: "The log cannot be written. Send it again later.",
}


class ModelProvider(Protocol):
    """Where the model comes from."""

    served: Served

    def status(self) -> Status: ...


def build_app(source: ModelProvider, token: str | None, sink: Log | EventStream | None) -> ASGIApp:
    # The documentation pages are off, since they would load their scripts from another site.
    app = FastAPI(title="Trenches", version=__version__, docs_url=None, redoc_url=None)
    app.add_exception_handler(ClientDisconnect, lambda *_: Response(status_code=400))
    monitor = Monitor(source.status)
    _add_predictions(app, source, monitor)
    _add_events(app, source, sink)

    @app.get("/v1/status", responses=_described({401: _REFUSALS[401]}))
    def status() -> Status:
        return source.status()

    @app.get("/healthz", responses=_described({503: "The learner has stopped."}))
    async def health() -> dict[str, str]:
        if isinstance(source, OnlineLearner) and source.has_failed:
            raise HTTPException(503, "The learner has stopped.")
        return {"status": "ok"}

    @app.get("/metrics", response_class=Response, responses=_described({401: _REFUSALS[401]}))
    def metrics() -> Response:
        return monitor.exposition()

    def answer_plain(body: bytes) -> bytes | None:
        served = source.served
        if (probabilities := served.predict_plain_json(body)) is None:
            return None
        monitor.rows.inc(len(probabilities))
        return to_json({"model": served.digest, "probabilities": probabilities})

    paths = {getattr(route, "path", "") for route in app.routes}
    return monitor.around(Guard(FastPath(app, answer_plain), token), paths)


def _described(refusals: dict[int, str]) -> dict[int | str, dict[str, Any]]:
    return {status: {"description": text} for status, text in refusals.items()}


def _add_predictions(app: FastAPI, source: ModelProvider, monitor: Monitor) -> None:
    @app.post(
        "/v1/predict",
        response_model=Predictions,
        responses=_described(_REFUSALS),
        openapi_extra=bodies.described(Rows),
    )
    async def predict(request: Request) -> Response:
        """The click probability of each row. Nothing is stored."""
        body, served = await bodies.read(request, Rows), source.served
        try:
            parts = served.predict(body.rows, body.uncertainty)
        except BadRowError as bad:
            raise _refusal(bad, "rows") from None
        except SettingsError as error:
            raise bodies.refusal(["uncertainty"], str(error)) from None
        answer: dict[str, Any] = {"model": served.digest}
        answer["probabilities"] = [p for part in parts for p in part.probabilities[0].tolist()]
        if body.uncertainty:
            answer["uncertainties"] = [u for part in parts for u in part.uncertainties.tolist()]
        monitor.rows.inc(len(body.rows))
        return Response(to_json(answer), media_type="application/json")


def _add_events(app: FastAPI, source: ModelProvider, sink: Log | EventStream | None) -> None:
    options: dict[str, Any] = {"status_code": 202, "responses": _described(_EVENT_REFUSALS)}

    def event_sink() -> Log | EventStream:
        if sink is None:
            raise HTTPException(
                409, "This server takes no events: start it with --learn or --events."
            )
        return sink

    @app.post("/v1/impressions", openapi_extra=bodies.described(Impressions), **options)
    async def impressions(request: Request) -> Receipt:
        """Rows that were shown. They are on disk when this answers, and safe to send again."""
        log, shown = event_sink(), (await bodies.read(request, Impressions)).impressions
        events = [(str(each.id), to_json(each.row, inf_nan_mode="strings")) for each in shown]
        try:
            # Check them as the learner will read them, with NaN and infinity as text.
            check = source.check if isinstance(source, OnlineLearner) else source.served.check
            check([from_json(row) for _, row in events])
        except BadRowError as bad:
            raise _refusal(bad, "impressions", "row") from None
        return await _stored(log.add_impressions, events)

    @app.post("/v1/clicks", openapi_extra=bodies.described(Clicks), **options)
    async def clicks(request: Request) -> Receipt:
        """The ids of impressions that were clicked, which need not have arrived yet."""
        log, clicked = event_sink(), (await bodies.read(request, Clicks)).clicks
        return await _stored(log.add_clicks, [str(each.id) for each in clicked])


async def _stored(add: Callable[[Any], int], events: list[Any]) -> Receipt:
    try:
        repeats = await asyncio.to_thread(add, events)
    except (BacklogError, StorageError) as error:
        status = 429 if isinstance(error, BacklogError) else 503
        raise HTTPException(status, str(error), {"Retry-After": "1"}) from None
    return Receipt(accepted=len(events) - repeats, repeats=repeats)


def _refusal(bad: BadRowError, field: str, *within: str) -> HTTPException:
    place: list[Any] = [field, *([] if bad.row is None else [bad.row, *within]), bad.column]
    return bodies.refusal([part for part in place if part is not None], bad.message)
