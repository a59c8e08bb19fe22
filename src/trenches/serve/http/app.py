"""The routes."""

import asyncio
import contextlib
import time
from typing import Any, Protocol

from fastapi import FastAPI, Request, Response
from pydantic_core import to_json
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from trenches import __version__, limits
from trenches.errors import SettingsError
from trenches.jobs.policy.choosing import Policy
from trenches.serve import bodies
from trenches.serve.bodies import Clicks, Impressions, Predictions, Receipt, RefusalError, Rows
from trenches.serve.http.guard import Guard
from trenches.serve.http.monitoring import Monitor
from trenches.serve.online.intake import CLICKS, IMPRESSIONS, Intake, events_in
from trenches.serve.online.supervisor import LearnerProcess
from trenches.serve.served import Answer, BadRowError, Served
from trenches.serve.status import Status
from trenches.serve.traffic import Traffic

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


def build_app(
    source: ModelProvider,
    token: str | None,
    intake: Intake | None,
    traffic: Traffic,
    explore: float,
) -> ASGIApp:
    """A replica has an `intake`. A learner takes events itself."""
    # The documentation pages are off, since they would load their scripts from another site.
    app = FastAPI(title="Trenches", version=__version__, docs_url=None, redoc_url=None)
    app.add_exception_handler(RefusalError, _refused)

    def status_now() -> Status:
        own = source.status()
        own.problems = own.problems + (intake.problems if intake else [])
        changed_at = source.served.changed_at
        own.model_age_seconds = changed_at and max(0, time.time() - changed_at)
        return own

    monitor = Monitor(status_now, traffic, lambda: source.served.state.history.column_counts)
    _add_events(app, source, intake)

    @app.post(
        "/v1/predict",
        response_model=Predictions,
        responses=_described(_REFUSALS),
        openapi_extra=bodies.described(Rows),
    )
    async def predict(request: Request) -> Response:
        """The click probability of each row. Nothing is stored."""
        body, served = await _body_of(request), source.served
        answer = served.answer_plain(body, traffic) or _answer(
            bodies.parsed(body, Rows), served, traffic
        )
        monitor.rows.inc(len(answer["probabilities"]))
        return Response(to_json(answer), media_type="application/json")

    @app.post(
        "/v1/choose",
        response_model=bodies.Choices,
        responses=_described(_REFUSALS),
        openapi_extra=bodies.described(bodies.Auction),
    )
    async def choose(request: Request) -> Response:
        """The ads to show, each with its propensity. Nothing is stored."""
        answer, rows = _choices(await _body_of(request), source.served, explore, traffic)
        monitor.rows.inc(rows)
        return Response(to_json(answer), media_type="application/json")

    direct = {"/v1/predict": predict, "/v1/choose": choose}

    async def routed(scope: Scope, receive: Receive, send: Send) -> None:
        """Call those two directly, since FastAPI's routing takes longer than predicting."""
        if scope["path"] not in direct or scope["method"] != "POST":
            return await app(scope, receive, send)
        request = Request(scope, receive)
        try:
            response = await direct[scope["path"]](request)
        except RefusalError as error:
            response = await _refused(request, error)
        await response(scope, receive, send)

    @app.get("/v1/status", responses=_described({401: _REFUSALS[401]}))
    def status() -> Status:
        return status_now()

    @app.get("/healthz", responses=_described({503: "The learner has stopped."}))
    async def health() -> dict[str, str]:
        if isinstance(source, LearnerProcess) and source.has_failed:
            raise RefusalError(503, "The learner has stopped.")
        return {"status": "ok"}

    @app.get("/metrics", response_class=Response, responses=_described({401: _REFUSALS[401]}))
    def metrics() -> Response:
        return monitor.exposition()

    paths = {getattr(route, "path", "") for route in app.routes}
    return monitor.around(Guard(routed, token), paths)


def _answer(body: Rows, served: Served, traffic: Traffic) -> Answer:
    try:
        return served.predict(body.rows, body.context, body.uncertainty, traffic)
    except BadRowError as bad:
        raise bodies.refusal_of(bad, "rows") from None
    except SettingsError as error:
        raise bodies.refusal(["uncertainty"], str(error)) from None


def _choices(body: bytes, served: Served, explore: float, traffic: Traffic) -> tuple[Answer, int]:
    """Return the answer, and how many rows were scored."""

    def policy_of(how: bodies.HowToChoose) -> Policy:
        return Policy(explore if how.explore is None else how.explore, how.value, how.top, how.seed)

    with contextlib.suppress(RefusalError, SettingsError):  # The general route says what is wrong.
        read = served.read_plain(body)
        if read and not read[1].uncertain:
            policy = policy_of(bodies.parsed(read[1].options or b"{}", bodies.HowToChoose))
            if answer := served.choose_plain(*read, policy, traffic):
                return answer, read[1].auction.rows
    auction = bodies.parsed(body, bodies.Auction)
    try:
        return served.choose(auction.rows, auction.context, policy_of(auction), traffic), len(
            auction.rows
        )
    except BadRowError as bad:
        raise bodies.refusal_of(bad, "rows") from None
    except SettingsError as error:
        raise bodies.refusal(["explore"], str(error)) from None


def _add_events(app: FastAPI, source: ModelProvider, intake: Intake | None) -> None:
    options: dict[str, Any] = {"status_code": 202, "responses": _described(_EVENT_REFUSALS)}

    async def stored(kind: str, request: Request) -> Receipt:
        if isinstance(source, LearnerProcess):
            return await asyncio.to_thread(
                source.store, kind, await _body_of(request), time.monotonic()
            )
        if intake is None:
            raise RefusalError(
                409, "This server takes no events: start it with --learn or --events."
            )
        events = events_in(kind, await _body_of(request), source.served)
        return await asyncio.to_thread(intake.store, kind, events)

    @app.post("/v1/impressions", openapi_extra=bodies.described(Impressions), **options)
    async def impressions(request: Request) -> Receipt:
        """Rows that were shown. They are on disk when this answers, and safe to send again."""
        return await stored(IMPRESSIONS, request)

    @app.post("/v1/clicks", openapi_extra=bodies.described(Clicks), **options)
    async def clicks(request: Request) -> Receipt:
        """The ids of impressions that were clicked, which need not have arrived yet."""
        return await stored(CLICKS, request)


def _described(refusals: dict[int, str]) -> dict[int | str, dict[str, Any]]:
    return {status: {"description": text} for status, text in refusals.items()}


async def _refused(_: Request, error: Any) -> Response:
    headers = {"Retry-After": "1"} if error.status in (429, 503) else None
    return JSONResponse({"detail": error.detail}, error.status, headers)


async def _body_of(request: Request) -> bytes:
    """FastAPI's own reading has no size limit, and its parsing fails on NaN."""
    declared, body = int(dict(request.scope["headers"]).get(b"content-length", 0)), bytearray()
    has_more = True
    while has_more and max(declared, len(body)) <= limits.REQUEST_BYTES:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise RefusalError(400, "The body was cut short.")
        body += message.get("body", b"")
        has_more = message.get("more_body", False)
    if max(declared, len(body)) > limits.REQUEST_BYTES:
        raise RefusalError(413, f"The limit of a body is {limits.REQUEST_BYTES:,} bytes.")
    return bytes(body)
