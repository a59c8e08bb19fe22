"""A row gets one score, or is refused, however it arrives and whatever stands beside it."""

import csv
import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from helpers import may_warn, write
from hypothesis import example, given, settings
from hypothesis import strategies as st

import trenches
from trenches.errors import DataError
from trenches.notices import Notices
from trenches.serve import bodies
from trenches.serve.served import BadRowError, Served
from trenches.serve.traffic import Traffic

TEXTS = [
    "a",
    " a ",
    "a b",
    "a^b",
    "é",
    "e\u0301",
    "",
    "\\N",
    "NA",
    "?",
    "7",
    "7.0",
    "true",
    "1e+20",
]
NUMBERS = [0, 7, -1, 2**53 + 1, 2**70, 7.0, 0.5, 1 / 3, 1e-7, 1e15, 1e20, float("nan"), True, False]
SINGLES = st.sampled_from([None, *TEXTS, *NUMBERS])
CELLS = dict.fromkeys(["name", "id", "price", "size"], SINGLES) | {
    "words": SINGLES | st.lists(SINGLES, max_size=2),
    "user": st.none() | st.fixed_dictionaries({"city": SINGLES}),
}
ROWS = st.lists(st.sampled_from(list(CELLS)), min_size=1, max_size=2).flatmap(
    lambda keys: st.fixed_dictionaries({key: CELLS[key] for key in keys})
)
BLANK = dict.fromkeys(["name", "id", "price", "size", "words"])
REFUSED = "refused"


@pytest.fixture(
    scope="module", params=[{}, {"missing": "?,-1", "separator": "^"}], ids=["usual", "set"]
)
def model(request):
    """It has a weight for nearly every value, so that a misread one changes the score."""
    model = trenches.Model(
        text="words",
        numeric="size",
        bucket="price",
        categorical="name,id,user.city",
        l1=0,
        **request.param,
    )
    values = [*TEXTS[:-1], *(str(each) for each in NUMBERS if each != 1e20), "b"]
    rows = [
        {"name": each, "words": [each], "user.city": values[n - 1]}
        | {"click": n % 3 == 0, "id": n - 1, "price": n / 3, "size": n / 20}
        for n, each in enumerate(values)
    ]
    model.learn(rows)
    return model


def last_score(score, *given):
    try:
        return pytest.approx(float(score(*given)[-1]), rel=1e-9)
    except (DataError, BadRowError):
        return REFUSED


def whole(row):
    return BLANK | row | {"user": row.get("user") or {"city": None}}


def scores(model, served, rows):
    """Return the last row's score by each way that can hold the rows."""
    body = json.dumps({"rows": rows}).encode()
    full = list(map(whole, rows))

    def asked():
        answer = served.answer_plain(body, Traffic())
        answer = answer or served.predict(
            bodies.parsed(body, bodies.Rows).rows, None, False, Traffic()
        )
        return answer["probabilities"]

    found = {
        "request": last_score(asked),
        "dicts": last_score(model.predict, rows),
        "dict": last_score(lambda: [model.predict_one(rows[-1])]),
        "jsonl": last_score(model.predict, write("a.jsonl", "\n".join(map(json.dumps, rows)))),
        "frame": last_score(model.predict, pd.DataFrame(full, dtype=object)),
    }
    if len(rows) > 1 or "1180591620717411303424" in body.decode():
        return found
    cells = BLANK | rows[0] | {"user.city": full[0]["user"]["city"]}
    cells.pop("user", None)
    words = cells["words"]
    if not isinstance(words, list) or len(set(map(type, words))) < 2:
        found["parquet"] = last_score(model.predict, write("a.parquet", pa.Table.from_pylist(full)))
    # Delimited text cannot tell a float that lost its digits from an id that looks like one.
    if not isinstance(words, list) and 1e20 not in cells.values():
        with Path("a.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([[*cells, "click"], [*cells.values(), 0]])
        found["csv"] = last_score(model.predict, "a.csv")
    return found


@pytest.mark.long
@may_warn("is missing in|have shifted too", "the first rows have no key")
def test_a_row_has_one_score(model):
    served = Served(model._state, "", None, True, Notices())

    @settings(max_examples=120, report_multiple_bugs=False, deadline=None, derandomize=True)
    @given(ROWS, st.lists(ROWS, max_size=4))
    @example({"words": "\\N"}, [{"words": ["a"]}])
    @example({"words": "a^b"}, [{"words": ["a"]}])
    @example({"words": [1e20]}, [{"words": ["a"]}])
    @example({"words": 1e20}, [{"words": [0.5]}])
    @example({"name": 1e20}, [{"name": "a"}])
    @example({"size": True}, [{"size": 0.5}])
    @example({"user": {"city": 7}}, [{"user": {"city": "a"}}])
    @example({"user": {"city": 1e20}}, [{"user": {"city": "a"}}])
    def check(row, others):
        alone = scores(model, served, [row])
        assert alone == dict.fromkeys(alone, getattr(alone["dict"], "expected", REFUSED)), row
        others = [each for each in others if last_score(model.predict, [each]) != REFUSED]
        beside = scores(model, served, [*others, row])
        assert beside == dict.fromkeys(beside, getattr(alone["dict"], "expected", REFUSED)), (
            row,
            others,
        )

    check()


@pytest.mark.parametrize("row", ['{"id": 1, "id": 2}', '{"id": null, "ID": 2}'])
def test_a_repeated_key_is_refused_in_a_file_and_in_a_request(model, row):
    with pytest.raises(DataError, match="twice"):
        model.predict(write("a.jsonl", row))
    served, body = Served(model._state, "", None, True, Notices()), b'{"rows": [%b]}' % row.encode()
    assert served.answer_plain(body, Traffic()) is None
    with pytest.raises((BadRowError, bodies.RefusalError), match="twice"):
        served.predict(bodies.parsed(body, bodies.Rows).rows, None, False, Traffic())
