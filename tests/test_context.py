"""A context gives what the merged rows give, in Python and from the server."""

import http.client
import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import ADS, may_warn, write

import trenches
from trenches import limits
from trenches.jobs import scoring
from trenches.notices import Notices
from trenches.serve.served import Served
from trenches.serve.traffic import Traffic

SHARED = ["country", "device", "query"]
CROSSES = ["country:ad", "country:device", "query:ad:position", "query:query", "ad:bid"]
FAMILIES = {
    "linear": {"cross": CROSSES, "numeric": ["bid"], "negative_rate": 0.5},
    "fm": {"interactions": "fm", "factors": 12, "numeric": ["bid"]},
    "fwfm": {"interactions": "fwfm", "prior": True},
    "ffm": {"interactions": "ffm", "factors": 6, "without": ["device"]},
    "auto": {"auto": True},
    "normalised": {"normalize": "l2", "numeric": ["bid"]},
    "folded": {"hash_bits": 6},
    "by the context": {"calibrate": "isotonic", "calibrate_by": "country"},
    "by the rows": {"calibrate": "power", "calibrate_by": "position", "ignore": ["position"]},
    "calendar": {"calendar": ["hour"]},
}


def trained(ads, family):
    model = trenches.Model(**ADS | ({} if family == "auto" else {"l1": 0.01}) | FAMILIES[family])
    model.learn(ads[:12_000])
    return model


def auction(ads, at):
    rows = ads.drop_columns([*SHARED, "click", "time"])[at : at + 40]
    context = ads.select([*SHARED, "time"])[at : at + 1].to_pylist()[0]
    context["time"] = str(context["time"])
    return rows, context | ({"device": None, "country": "É"} if at == 2 else {})


@pytest.mark.parametrize("family", FAMILIES)
@may_warn("is missing in|have shifted too", "new to the model")
def test_a_context_gives_what_the_merged_rows_give(ads, family, monkeypatch):
    model = trained(ads, family)
    served = Served(model._state, "", None, True, Notices())
    for at in range(4):
        table, context = auction(ads, at)
        rows = table.to_pylist()
        merged = [context | row for row in rows]
        expected = pytest.approx(model.predict(merged), rel=0, abs=1e-12)
        assert np.ptp(expected.expected) > 1e-4
        with monkeypatch.context() as patch:
            if at and family != "calendar":  # Only the first auction is a job.
                patch.setattr(scoring, "predict", None)
                body = json.dumps({"context": context, "rows": rows}).encode()
                assert served.answer_plain(body, Traffic())["probabilities"] == expected
            for data in rows, table, table.to_pandas(), pl.from_arrow(table):
                assert model.predict(data, context=context) == expected
        assert served.predict(rows, context, False, Traffic())["probabilities"] == expected
    assert model.predict(write("rows.csv", table), context=context) == expected
    assert model.predict_one(rows[0], context=context) == pytest.approx(expected.expected[0])
    assert model.explain(table, context=context) == model.explain(merged)


def test_uncertainty_and_frames_of_other_types(ads):
    model, (table, context) = trained(ads, "linear"), auction(ads, 0)
    frame = table.to_pandas().astype({"ad": "category", "position": float})
    frame.loc[3, ["ad", "position", "bid"]] = None
    merged = frame.assign(**context)
    for _ in range(2):
        assert model.uncertainty(frame, context=context) == pytest.approx(model.uncertainty(merged))
        assert model.predict(frame, context=context) == pytest.approx(model.predict(merged), 1e-12)


def test_mistakes_are_refused_in_every_auction(ads):
    model, (table, context) = trained(ads, "linear"), auction(ads, 0)
    for _ in range(2):
        for data in table, table.to_pylist():
            with pytest.raises(trenches.DataError, match=r"(?i)'ad'.*also in the context"):
                model.predict(data, context=context | {"AD": "a"})
            with pytest.raises(trenches.DataError, match="a dict of columns, not list"):
                model.predict(data, context=[1])
            model.predict(data, context=context)
        with pytest.raises(trenches.DataError, match="no column 'ad'"):
            model.predict(table.drop_columns("ad"), context=context)
        with pytest.raises(trenches.DataError, match="row 1, column 'bid'"):
            model.predict(table.to_pandas().assign(bid=pd.Series(["many"] * 40)), context=context)


def test_a_model_of_sparse_text_takes_a_context():
    model = trenches.Model(l1=0)
    model.learn(write("a.vw", "1 |u a |v b\n-1 |u c |v d\n" * 9))
    found = model.predict([{"v": "b"}, {"v": "d"}], context={"u": "a"})
    assert found.tolist() == model.predict([{"u": "a", "v": "b"}, {"u": "a", "v": "d"}]).tolist()


def test_the_server_scores_logs_and_refuses(serve, ads):
    trained(ads, "by the context").save("m")
    server = serve("m", "--learn", "--state=s", "--wait=0", "--joined=j.jsonl")
    context, rows = {"country": "FR"}, [{"ad": "a"}, {"ad": "b"}]
    expected = server.post("predict", rows=[context | row for row in rows], uncertainty=True)
    found = server.post("predict", context=context, rows=rows, uncertainty=True)
    for name in "probabilities", "uncertainties":
        assert found[name] == pytest.approx(expected[name], abs=1e-12)
    for route, events, inner in (
        ("predict", {"rows": rows}, ["rows", 0]),
        ("impressions", {"impressions": [{"id": 1, "row": rows[0]}]}, ["impressions", 0, "row"]),
    ):
        for wrong, place in (
            ({"AD": "c"}, [*inner, "ad"]),
            ([1], ["context"]),
            ("FR", ["context"]),
            ({"bid": "many"}, ["context", "bid"]),
            ({"country": ["FR"]}, ["context", "country"]),
        ):
            (fault,) = server.post(route, 422, context=wrong, **events)["detail"]
            assert fault["loc"] == ["body", *place]
    many = rows[:1] * limits.ROWS_IN_REQUEST
    server.post("predict", 422, context=context, rows=many + rows)
    assert "limit of a context" in str(
        server.post("predict", 422, context={"country": "x" * 30_000}, rows=many)
    )
    server.post("impressions", context=context, impressions=[{"id": 1, "row": rows[0]}])
    assert server.drained()["rows_learned"] == 1
    assert json.loads(Path("j.jsonl").read_text()).items() >= (context | rows[0]).items()

    # What Java's HttpClient sends, twice on one connection.
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAM"}
    body = json.dumps({"rows": rows}).encode()
    for sent in body, iter([body[:9], body[9:]]):
        connection.request("POST", "/v1/predict", sent, offer)
        assert json.load(connection.getresponse()) == server.post("predict", rows=rows)
