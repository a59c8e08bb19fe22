"""What requests and answers hold, and how a wrong one is refused."""

from collections.abc import Sequence
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from trenches import limits
from trenches.readers.formats.json_parser import TOO_DEEP, BadJsonError, parse
from trenches.readers.objects import valid_text
from trenches.serve.served import BadRowError

_MOST_ERRORS = 10
_LEVELS_AROUND_ROW = 3

Row = Annotated[
    dict[str, Any],
    Field(description="Each value is null, a boolean, a number, a text, or a list of those."),
]
Id = Annotated[str, Field(min_length=1, max_length=limits.ID_CHARACTERS)] | int
_LIMITED = Field(max_length=limits.ROWS_IN_REQUEST)


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _WithContext(Body):
    context: Row | None = Field(
        default=None,
        description="The columns that all rows share, such as the user's. Each row counts as if it "
        "also held them. A key in both is an error.",
    )


class Rows(_WithContext):
    rows: Annotated[list[Row], _LIMITED]
    uncertainty: bool = False


class HowToChoose(Body):
    value: str | None = Field(default=None, description="The column to multiply probabilities by.")
    top: int = Field(default=1, ge=1, le=2**53)
    explore: float | None = Field(
        default=None, ge=0, le=100, description="By default, the server's."
    )
    seed: int | None = Field(default=None, ge=0, le=2**53)


class Auction(HowToChoose, _WithContext):
    rows: Annotated[list[Row], _LIMITED]


class Click(Body):
    id: Id


class Impression(Click):
    row: Row
    propensity: float | None = Field(default=None, gt=0, le=1, description="Kept, and no feature.")


class Impressions(_WithContext):
    impressions: Annotated[list[Impression], _LIMITED]


class Clicks(Body):
    clicks: Annotated[list[Click], _LIMITED]


class Predictions(BaseModel):
    probabilities: list[float]
    uncertainties: list[float] = Field(default=[], description="Only if asked for.")
    model: str


class Choice(BaseModel):
    row: int
    rank: int
    probability: float
    propensity: float


class Choices(BaseModel):
    choices: list[Choice]
    model: str


class Receipt(BaseModel):
    accepted: int
    repeats: int


Parsed = TypeVar("Parsed", bound=Body)


class RefusalError(Exception):
    """A request is answered with an error's status, and nothing of it is stored."""

    def __init__(self, status: int, detail: Any) -> None:
        super().__init__(status, detail)
        self.status, self.detail = status, detail


def refusal(place: Sequence[str | int], message: str) -> RefusalError:
    """Return a 422 error in the form of FastAPI's own validation errors."""
    return RefusalError(422, [{"loc": ["body", *place], "msg": message, "type": "value_error"}])


def refusal_of(bad: BadRowError, field: str, *within: str) -> RefusalError:
    place: list[Any] = [field, *([] if bad.row is None else [bad.row, *within])]
    place = [*(["context"] if bad.is_in_context else place), bad.column]
    return refusal([part for part in place if part is not None], bad.message)


def parsed(body: bytes, kind: type[Parsed]) -> Parsed:
    try:
        return kind.model_validate(_with_dicts(parse(body), ()))
    except BadJsonError as error:
        invalid = {"loc": ["body"], "msg": f"Invalid JSON: {error}", "type": "json_invalid"}
        raise RefusalError(422, [invalid]) from None
    except ValidationError as error:
        found = error.errors(include_url=False, include_input=False)[:_MOST_ERRORS]
        detail = [{"loc": ["body", *e["loc"]], "msg": e["msg"], "type": e["type"]} for e in found]
        raise RefusalError(422, detail) from None


def _with_dicts(value: Any, place: tuple[str | int, ...]) -> Any:
    """Return parsed JSON with dicts for its pairs, and valid text. Refuse a repeated key."""
    if type(value) is str:
        return value if value.isascii() else valid_text(value)
    if type(value) not in (list, tuple):
        return value
    if len(place) > limits.JSON_LEVELS + _LEVELS_AROUND_ROW:
        raise BadJsonError(TOO_DEEP)
    if type(value) is list:
        return [_with_dicts(each, (*place, number)) for number, each in enumerate(value)]
    found = {}
    for given, each in value:
        key = given if given.isascii() else valid_text(given)
        if key in found:
            raise refusal([*place, key], "This key is given twice.")
        found[key] = _with_dicts(each, (*place, key))
    return found


def described(kind: type[Body]) -> dict[str, Any]:
    """Return the OpenAPI description of a body that its route parses itself."""
    schema = kind.model_json_schema()
    for part in schema.pop("$defs", {}).values():
        schema["properties"][schema["required"][0]]["items"] = part
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}
