"""Refuses requests without the bearer token, and events posted by a web page."""

import hmac

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token and token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = dict(scope["headers"])
        if self._token and scope["path"] != "/healthz":
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(given.strip(), self._token):
                detail = {"detail": "Send the header Authorization: Bearer, with the token."}
                return JSONResponse(detail, 401, {"WWW-Authenticate": "Bearer"})
        if scope["method"] == "POST" and scope["path"] not in ("/v1/predict", "/v1/choose"):
            # Browsers send Origin with every POST, so this also stops DNS rebinding.
            if b"origin" in headers:
                return JSONResponse({"detail": "A web page may not post events."}, 403)
            media_type = headers.get(b"content-type", b"").split(b";")[0]
            if media_type.strip().lower() != b"application/json":
                return JSONResponse({"detail": "Send Content-Type: application/json."}, 415)
        return None
