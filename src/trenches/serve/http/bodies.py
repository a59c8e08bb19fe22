"""What requests and answers hold, and how a wrong one is refused."""

from collections.abc import Sequence
from typing import Annotated, Any, TypeVar

from fastapi import HTTPException, Request
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from trenches import limits

_MOST_ERRORS = 10

Row = Annotated[
    dict[str, Any],
    Field(description="Each value is null, a boolean, a number, a text, or a list of those."),
]
Id = Annotated[str, Field(min_length=1, max_length=limits.ID_CHARACTERS)] | int
_LIMITED = Field(max_length=limits.ROWS_IN_REQUEST)


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Rows(Body):
    rows: Annotated[list[Row], _LIMITED]
    uncertainty: bool = False


class Click(Body):
    id: Id


class Impression(Click):
    row: Row


class Impressions(Body):
    impressions: Annotated[list[Impression], _LIMITED]


class Clicks(Body):
    clicks: Annotated[list[Click], _LIMITED]


class Predictions(BaseModel):
    probabilities: list[float]
    uncertainties: list[float] = Field(default=[], description="Only if asked for.")
    model: str


class Receipt(BaseModel):
    accepted: int
    repeats: int


Parsed = TypeVar("Parsed", bound=Body)


def refusal(place: Sequence[str | int], message: str) -> HTTPException:
    """Return a 422 error in the form of FastAPI's own validation errors."""
    return HTTPException(422, [{"loc": ["body", *place], "msg": message, "type": "value_error"}])


async def read(request: Request, kind: type[Parsed]) -> Parsed:
    """Return the parsed body. FastAPI's own parsing has no size limit, and fails on NaN."""
    declared, body = int(request.headers.get("content-length", 0)), bytearray()
    if declared <= limits.REQUEST_BYTES:
        async for piece in request.stream():
            body += piece
            if len(body) > limits.REQUEST_BYTES:
                break
    if max(declared, len(body)) > limits.REQUEST_BYTES:
        raise HTTPException(413, f"The limit of a body is {limits.REQUEST_BYTES:,} bytes.")
    try:
        return kind.model_validate_json(body)
    except ValidationError as error:
        found = error.errors(include_url=False, include_input=False)[:_MOST_ERRORS]
        detail = [{"loc": ["body", *e["loc"]], "msg": e["msg"], "type": e["type"]} for e in found]
        raise HTTPException(422, detail) from None


def described(kind: type[Body]) -> dict[str, Any]:
    """Return the OpenAPI description of a body that its route parses itself."""
    schema = kind.model_json_schema()
    for part in schema.pop("$defs", {}).values():
        next(iter(schema["properties"].values()))["items"] = part
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}
