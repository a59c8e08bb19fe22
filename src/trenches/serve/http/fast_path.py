"""Answers simple prediction requests without FastAPI, whose routing is slower than predicting."""

from collections.abc import Callable

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from trenches import limits


class FastPath:
    """Tries `answer` first. If that returns None, `app` gets the request unchanged."""

    def __init__(self, app: ASGIApp, answer: Callable[[bytes], bytes | None]) -> None:
        self._app, self._answer = app, answer

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_ours = scope["path"] == "/v1/predict" and scope["method"] == "POST"
        if not is_ours or not 0 < _declared_bytes(scope) <= limits.REQUEST_BYTES:
            return await self._app(scope, receive, send)
        pieces = [await receive()]
        while pieces[-1].get("more_body"):
            pieces.append(await receive())
        body = b"".join([piece.get("body", b"") for piece in pieces])
        if answer := self._answer(body):
            headers = [(b"content-type", b"application/json")]
            headers.append((b"content-length", b"%d" % len(answer)))
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            return await send({"type": "http.response.body", "body": answer})
        unread = [{**pieces[-1], "body": body}]

        async def again() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, again, send)


def _declared_bytes(scope: Scope) -> int:
    return int(dict(scope["headers"]).get(b"content-length", 0))
