import re
import subprocess
import sys
import threading
from importlib.metadata import version
from pathlib import Path

import pytest
from helpers import ADS, may_warn, write
from servers import until

import trenches
from trenches import limits


@pytest.fixture
def model(ads):
    model = trenches.Model(**ADS, l1=0.1, calibrate="isotonic", calibrate_by="country")
    model.learn(ads)
    model.save("m")
    return model


def rows_of(ads, count):
    return ads.drop_columns("time")[:count].to_pylist()


@pytest.mark.parametrize("processes", [1, 2])
def test_it_predicts_as_the_model_does_however_rows_are_split(serve, model, ads, processes):
    rows = [
        *rows_of(ads, 200),
        {},
        {"COUNTRY": "FR", "bid": "0.5", "query": ["red", "shoes"], "new": 1},
    ]
    server = serve("m", f"--processes={processes}")
    for step in 1, 7, 500:
        answers = [
            server.post("predict", rows=rows[start : start + step], uncertainty=True)
            for start in range(0, len(rows), step)
        ]
        assert [p for each in answers for p in each["probabilities"]] == model.predict(
            rows
        ).tolist()
        assert [u for each in answers for u in each["uncertainties"]] == model.uncertainty(
            rows
        ).tolist()
    assert server.post("predict", rows=[])["probabilities"] == []
    assert "trenches_rows_predicted_total 606.0" in server.client.get("/metrics").text
    assert 0 < until(lambda: server.gauges().get("mean_prediction")) < 1
    server.click("a", status=409)
    assert server.stop() == 0


@pytest.mark.long
@pytest.mark.parametrize("processes", [1, 2])
@may_warn("Times are out of order")
def test_it_takes_up_a_replaced_model_but_not_a_damaged_one(serve, model, ads, processes):
    server, row = serve("m", f"--processes={processes}"), rows_of(ads, 1)[0]
    expected, answers, done = [model.predict_one(row)], [], threading.Event()

    def call():
        while not done.is_set():
            answers.append(server.client.post("/v1/predict", json={"rows": [row]}).json())

    caller = threading.Thread(target=call, daemon=True)
    caller.start()
    Path("m").write_bytes(Path("m").read_bytes()[:-1])
    until(lambda: "damaged" in server.said)
    until(lambda: server.status()["problems"])
    model.learn(ads[:500])
    model.export("m")
    expected.append(model.predict_one(row))
    until(lambda: answers[-1]["probabilities"] == expected[1:])
    until(lambda: not server.status()["problems"])
    assert caller.is_alive()
    done.set()
    caller.join()
    assert {each["probabilities"][0] for each in answers} == set(expected)
    assert "--uncertainty" in str(server.post("predict", 422, rows=[row], uncertainty=True))


def test_bad_requests_name_the_field_and_store_nothing(serve, model):
    server = serve("m", "--learn", "--state=s", "--max-pending=3")
    for column, value in (
        ("bid", "many"),
        ("bid", 1e200),
        ("ad", {"a": 1}),
        ("query", [["a"]]),
        ("ad", [1]),
    ):
        rows = [{"country": "FR"}, {column: value}]
        (fault,) = server.post("predict", 422, rows=rows)["detail"]
        assert fault["loc"] == ["body", "rows", 1, column]
        events = [{"id": str(number), "row": row} for number, row in enumerate(rows)]
        (fault,) = server.post("impressions", 422, impressions=events)["detail"]
        assert fault["loc"] == ["body", "impressions", 1, "row", column]
    assert server.post("clicks", 422, clicks=[{"ID": "a"}])["detail"][0]["loc"][:3] == [
        "body",
        "clicks",
        0,
    ]
    server.post("predict", 422, rows=[{}] * (limits.ROWS_IN_REQUEST + 1))
    post, large = server.client.post, b" " * (limits.REQUEST_BYTES + 1)
    for body in b"[" * 100_000, b"\xff", b'{"rows": [{"bid": Infinity}]}':
        assert post("/v1/predict", content=body).status_code == 422
    assert post("/v1/predict", content=large).status_code == 413
    assert post("/v1/predict", content=iter([large])).status_code == 413
    server.show("a", "b", "c", "d", status=429)
    assert server.status()["pending"] == 0
    assert server.show("a", "b", "a") == {"accepted": 2, "repeats": 1}


def test_the_token_and_web_pages(serve, cli, model, monkeypatch):
    server = serve("m", "--learn", "--state=s", TRENCHES_TOKEN="secret")
    client, click = server.client, '{"clicks": [{"id": "a"}]}'
    assert client.get("/healthz").status_code == 200
    for route in "/v1/status", "/metrics", "/openapi.json":
        assert client.get(route, headers={"Authorization": "Bearer wrong"}).status_code == 401
    server.post("predict", 401, rows=[])
    client.headers["Authorization"] = "Bearer secret"
    from_page = {"Origin": "http://localhost:3000", "Content-Type": "application/json"}
    assert client.post("/v1/clicks", content=click, headers=from_page).status_code == 403
    assert client.post("/v1/clicks", content=click).status_code == 415
    assert server.click("a")["accepted"] == 1
    monkeypatch.delenv("TRENCHES_TOKEN", raising=False)
    # It is refused before it binds.
    assert (
        "TRENCHES_TOKEN"
        in cli("serve", "m", "--learn", "--state=t", "--host=0.0.0.0", status=2).err
    )
    assert "another learner" in cli("serve", "m", "--learn", "--state=s", "--port=0", status=1).err


def test_a_model_of_sparse_text(serve, cli):
    cli("train", write("a.vw", "1 |u a:2 |v b\n-1 |u c\n" * 9), "--l1=0", "-o", "m")
    server = serve("m", "--learn", "--state=s", "--wait=0", "--joined=j.vw")
    row = {"u": {"a": 2}, "v": ["b"]}
    assert server.post("predict", rows=[row])["probabilities"] == [
        trenches.load("m").predict_one(row)
    ]
    server.show("bad", status=422, u="a:1x")
    server.show("good", **row)
    server.drained()
    server.stop()
    cli("train", "j.vw", "--resume=m")
    assert trenches.load("m").weights() == trenches.load("s/checkpoint.model").weights()


@pytest.mark.long
@pytest.mark.skipif(
    version("schemathesis").startswith("3."), reason="this FastAPI allows only an old Schemathesis"
)
def test_schemathesis_finds_no_fault(serve, model):
    server = serve("m", "--learn", "--state=s", "--wait=0")
    program = Path(sys.executable).with_name("schemathesis")
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    url = f"http://127.0.0.1:{server.port}/openapi.json"
    ran = subprocess.run(
        [program, "run", url, "--seed=1", "--max-examples=40", f"--checks={checks}"],
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stdout[-3000:]
    assert int(re.search(r"(\d+) generated", ran.stdout)[1]) > 100
    assert not server.drained()["problems"]
