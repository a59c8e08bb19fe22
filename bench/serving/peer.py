"""Vowpal Wabbit's Python binding behind FastAPI and uvicorn: the same rows in, probabilities out.

It reads and writes JSON as Trenches does, so that the comparison is not one of JSON libraries.
"""

import gc
import socket
import string
import sys
from typing import Any

import uvicorn
import vowpalwabbit  # type: ignore[import-untyped, unused-ignore]
from fastapi import FastAPI, Request, Response
from pydantic import BaseModel
from pydantic_core import to_json

COLUMNS = [*(f"I{n}" for n in range(1, 14)), *(f"C{n}" for n in range(1, 27))]
LETTERS = dict(zip(COLUMNS, string.ascii_letters, strict=False))  # as in the text it learned


class Rows(BaseModel):
    rows: list[dict[str, Any]]


def main(model: str) -> None:
    app, workspace = FastAPI(), vowpalwabbit.Workspace(arg_list=["-i", model, "-t", "--quiet"])

    @app.post("/v1/predict")
    async def predict(request: Request) -> Response:
        probabilities = [
            workspace.predict("| " + " ".join([f"{LETTERS[k]}{v}" for k, v in row.items()]))
            for row in Rows.model_validate_json(await request.body()).rows
        ]
        return Response(to_json({"probabilities": probabilities}), media_type="application/json")

    config = uvicorn.Config(
        app, log_level="warning", access_log=False, lifespan="off", ws="none", proxy_headers=False
    )
    # Without the protocol's number, asyncio would leave Nagle's delay on.
    with socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        gc.freeze()
        print(f"Serving on http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr)
        uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    main(sys.argv[1])
