"""Outcomes that come late: `join --stages`, the role `stage`, and `serve --learn --stages`."""

import contextlib
import json
import random
import re
import threading
import time
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import may_warn, write
from test_online_learning import clock, show  # noqa: F401
from test_onnx import run

import trenches
from trenches.cli import run as command
from trenches.serve.online.log import Log

HOUR, DAY = 3600, 86_400
START = 1_736_121_600
JOIN = "--on=id", "--time=time", "--wait=7d", "--label=bought"
STAGES = "--stages=1h,6h,1d,3d"


def clicks_and_purchases(rows, seed):
    """Thirty simulated days. Two ads start each day. Those for food convert fast."""
    chance = np.random.default_rng(seed)
    seconds = np.sort(chance.integers(0, 30 * DAY, rows))
    ad, country = 2 * (seconds // DAY) + chance.integers(0, 40, rows), chance.integers(0, 5, rows)
    log_odds = -2.2 + chance.normal(0, 0.7, 200)[ad] + 0.1 * country
    ever, mean = 1 / (1 + np.exp(-log_odds)), np.where(ad % 2, 3 * DAY, 3 * HOUR)
    delay = np.where(chance.random(rows) < ever, chance.exponential(mean), np.inf)
    clicks = pd.DataFrame({"id": np.arange(rows), "time": START + seconds, "country": country})
    clicks["ad"] = np.char.add("ad", ad.astype(str))
    clicks["topic"] = np.where(ad % 2, "travel", "food")
    purchases = pd.DataFrame(
        {"id": clicks.id, "time": np.floor(clicks.time + delay), "value": ad + 0.5}
    )
    purchases = purchases[purchases.time < START + 30 * DAY].astype({"time": int})
    facts = {"truth": ever * -np.expm1(-7 * DAY / mean), "number": ad, "bought": delay <= 7 * DAY}
    return clicks, purchases, clicks.assign(**facts)


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stages")
    clicks, purchases, facts = clicks_and_purchases(300_000, 0)
    clicks.to_csv(folder / "clicks.csv", index=False)
    purchases.to_csv(folder / "purchases.csv", index=False)
    inputs = [str(folder / "clicks.csv"), str(folder / "purchases.csv")]
    for name, flags in {"staged": [STAGES], "ripe": [], "raw": ["--no-closed-only"]}.items():
        assert command(["join", *inputs, *JOIN, *flags, "-o", str(folder / f"{name}.parquet")]) == 0
    return folder, facts[-5000:]


def trained(data, **settings):
    model = trenches.Model(**{"label": "bought", "time": "time", "stage": "stage"} | settings)
    model.learn(data)
    return model


@pytest.fixture(scope="module")
def small(logs):
    return pq.read_table(logs[0] / "staged.parquet")[-30_000:]


def candidates(facts):
    return facts[["ad", "topic", "country"]]


@pytest.mark.long
@pytest.mark.parametrize("auto", [False, True])
def test_fast_and_slow_ads_get_their_true_rates_and_new_ads_are_learned_early(logs, auto):
    folder, facts = logs
    model = trained(folder / "staged.parquet", auto=auto)
    assert "id" in model._state.schema.ignored
    waited = trained(folder / "ripe.parquet", stage=None, auto=auto)
    predicted, late = (each.predict(candidates(facts)) for each in (model, waited))
    for is_slow in 0, 1:
        rows = facts.number % 2 == is_slow
        assert 0.9 < predicted[rows].sum() / facts.truth[rows].sum() < 1.1

    def excess(found):
        rows = facts.number.between(92, 93)  # Those that started three to four days before the end.
        p, q = facts.truth[rows], found[rows]
        return np.mean(p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q)))

    assert excess(predicted) < 0.5 * excess(late)


def test_labels_that_thin_out_are_told_of_stages(cli, logs):
    said = cli("train", logs[0] / "raw.parquet", "--label=bought").err
    assert "have not all arrived yet" in said and "--stages" in said and "shuffle" not in said
    for name, flags in ("ripe", []), ("staged", ["--stage=stage"]):
        assert (
            "warning" not in cli("train", logs[0] / f"{name}.parquet", "--label=bought", *flags).err
        )


@pytest.mark.long
@pytest.mark.parametrize(
    "settings",
    [{}, {"auto": True}, {"negative_rate": 0.5, "numeric": ["country"]}, {"calibrate": "isotonic"}],
    ids=str,
)
def test_the_whole_wait_is_predicted_everywhere(logs, small, serve, settings):
    model, rows = trained(small, **settings), candidates(logs[1][:100])
    by_stage = np.array([model.predict(rows.assign(stage=stage)) for stage in range(5)])
    expected, dicts = 1 - (1 - by_stage).prod(axis=0), rows.to_dict("records")
    assert model.predict(rows) == pytest.approx(expected, rel=1e-9)
    assert model.predict_one(dicts[0]) == pytest.approx(expected[0])
    mixed = rows.assign(stage=[None, 2] * 50)
    assert model.predict(mixed) == pytest.approx(
        np.where(np.arange(100) % 2, by_stage[2], expected)
    )
    auction = model.predict(rows.assign(country=3))
    for _ in range(2):
        assert model.predict(rows[["ad", "topic"]], context={"country": 3}) == pytest.approx(
            auction
        )
    model.export("serving")
    server = serve("serving")
    assert server.post("predict", rows=dicts)["probabilities"] == pytest.approx(expected)
    assert "no stage of the model" in str(server.post("predict", 422, rows=[{"stage": 5}]))
    model.export("m.onnx")
    assert run(rows) == pytest.approx(expected, abs=1e-5)
    terms = model.explain(rows)
    sums = np.bincount(terms["row"].to_numpy() - 1, terms["log_odds"].to_numpy())
    assert 1 / (1 + np.exp(-sums)) == pytest.approx(expected)


@pytest.mark.long
@pytest.mark.parametrize("kind", ["staged", "ripe"])
def test_evaluate_and_calibrate_take_staged_rows_or_ripe_ones(logs, kind):
    staged = pq.read_table(logs[0] / "staged.parquet")
    model = trained(staged[:-60_000], negative_rate=0.6)  # So it predicts too few.
    rows = (
        staged[-60_000:]
        if kind == "staged"
        else pa.table(logs[1][["ad", "topic", "country", "time", "bought"]])
    )

    def measured():
        return model.evaluate(rows, negative_rate=1, importance=True)

    assert measured().variants["default"].click_ratio < 0.75
    model.calibrate(rows, by="country", negative_rate=1)
    after = measured()
    assert after.variants["default"].click_ratio == pytest.approx(1, abs=0.12)
    assert {each.column: each.log_loss_change for each in after.importance}["ad"] > 2
    model.export("m.onnx")
    ads = candidates(logs[1])
    assert run(ads) == pytest.approx(model.predict(ads), abs=1e-5)
    assert model.predict(ads).sum() / logs[1].truth.sum() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("output", ["log.csv", "log.parquet"])
def test_a_later_join_only_adds_rows_so_each_stage_is_learned_once(cli, output):
    clicks, purchases, _ = clicks_and_purchases(6000, 1)
    for day in 12, 21, 30:
        for name, log in ("c.csv", clicks), ("p.csv", purchases):
            log[log.time < START + day * DAY].to_csv(name, index=False)
        rows = cli("join", "c.csv", "p.csv", *JOIN, STAGES, "-o", output, "--json").json["rows"]
        flags = "--label=bought", "--stage=stage", "--time=time", "--ignore=id"
        cli("train", output, *flags, "--resume=m" if day > 12 else "-o=m")
    cli("train", output, *flags, "-o=whole")
    resumed, whole = (cli("inspect", name, "--json").json for name in ("m", "whole"))
    assert resumed["rows"] == whole["rows"] == rows
    assert (
        trenches.load("m").predict(clicks).tolist()
        == trenches.load("whole").predict(clicks).tolist()
    )
    shares = [each["share_of_outcomes"] for each in whole["stages"]]
    assert shares == pytest.approx([0.16, 0.35, 0.18, 0.18, 0.14], abs=0.06)


def test_join_and_the_server_make_the_same_rows(cli, clock):  # noqa: F811
    chance, log = random.Random(0), Log(Path("log"), [3, 7, 20], 50, 999)
    shown, clicked = [], []
    for second in range(150):
        name = f"i{chance.randrange(second - 30, second + 3)}"
        show(log, [f"i{second}", name])
        shown += [(f"i{second}", second), (name, second)]
        clock.run(log, 0.5)
        log.add_clicks([name := f"i{chance.randrange(second - 25, second + 3)}"])
        clicked.append((name, second + 0.5))
        clock.run(log, 0.5)
    for name, events in ("i.csv", shown), ("c.csv", clicked):
        write(name, "id,time\n" + "".join(f"{id_},{START + at}\n" for id_, at in events))
    windows = "--wait=20s", "--stages=3s,7s", "--remember=50s", f"--until={START + 150}"
    cli(
        "join",
        "i.csv",
        "c.csv",
        "--on=id",
        "--time=time",
        *windows,
        "--allow=unmatched",
        "-o",
        "o.csv",
    )
    joined = list(pd.read_csv("o.csv")[["id", "click", "stage"]].itertuples(index=False, name=None))
    assert joined == [
        (row.decode(), label, stage) for row, label, stage in log.decided_after(0, 9999)
    ]
    assert {stage for _, label, stage in joined if label} == {0, 1, 2}


@pytest.mark.long
@may_warn("new to the model", "to slice by")
def test_a_server_that_is_killed_learns_each_stage_once(serve, small):
    trained(small).save("m")
    stages = "--wait=2s", "--stages=200ms,500ms,1s,1500ms"
    server = serve("m", "--learn", "--state=s", *stages, "--joined=j.jsonl", "--save-every=100ms")
    sent, done = [], threading.Event()

    def retry(route, events):
        while True:
            with contextlib.suppress(httpx.TransportError):
                return server.post(route, **{route: events})
            time.sleep(0.05)

    def send():
        while not done.wait(0.05):
            sent.append(str(number := len(sent)))
            retry(
                "impressions",
                [{"id": sent[-1], "row": {"ad": f"new{number}", "country": 1, "topic": "food"}}],
            )
            if number % 3 == 0:
                retry("clicks", [{"id": sent[number - number % 40]}])

    (sender := threading.Thread(target=send)).start()
    for pause in np.random.default_rng(0).uniform(0.3, 1.5, 4):
        time.sleep(pause)
        server.kill()
        server.start()
    done.set()
    sender.join()
    status = server.drained()
    assert server.stop() == 0
    rows = pd.DataFrame(map(json.loads, Path("j.jsonl").read_text().splitlines()))
    assert (rows.ad.nunique(), status["rows_learned"]) == (len(sent), len(rows))
    for _, own in rows.groupby("ad"):
        assert own.stage.tolist() == list(range(len(own)))
        assert own.bought.tolist() in ([0] * 5, [0] * (len(own) - 1) + [1])
    again = trenches.load("m")
    again.learn("j.jsonl")
    assert again.predict(rows) == pytest.approx(trenches.load("s/checkpoint.model").predict(rows))


def test_joins_chain_from_impression_to_click_to_purchase(cli):
    write("i.csv", "id,time,ad\n1,2025-01-06 10:00,a\n2,2025-01-06 10:01,b\n3,2025-01-06 10:02,c\n")
    write(
        "c.csv", "id,time,Ref\n1,2025-01-06 10:05,x\n3,2025-01-06 10:01,z\n3,2025-01-06 10:09,y\n"
    )
    write("p.csv", "ref,time,value,other\nz,2025-01-06 13:00,9.5,1\n")
    until = "--time=time", "--until=2025-02-01"
    cli("join", "i.csv", "c.csv", "--on=id", *until, "--keep=ref,time", "-o", "clicked.csv")
    clicked = pd.read_csv("clicked.csv").fillna("")
    assert clicked.columns.tolist() == ["id", "time", "ad", "click", "ref", "click_time"]
    assert clicked.ref.tolist() == ["x", "", "z"]
    second = "join", "clicked.csv", "p.csv", "--on=ref", *until, "--wait=1d", "-o", "bought.csv"
    assert "--label" in cli(*second, status=1).err
    assert "--keep" in cli(*second, "--label=bought", "--keep=price", status=1).err
    cli(*second, "--label=bought", "--keep=value", "--stages=1h,6h")
    rows = (
        pd.read_csv("bought.csv").fillna(0)[["ad", "stage", "bought", "value"]].to_numpy().tolist()
    )
    assert rows == [
        ["a", 0, 0, 0],
        ["c", 0, 0, 0],
        ["a", 1, 0, 0],
        ["c", 1, 1, 9.5],
        ["a", 2, 0, 0],
    ]


@pytest.mark.parametrize(
    ("stages", "message"),
    [("6h,1h", "rise"), ("1h,1h", "rise"), ("1h,8d", "within --wait"), ("soon", "with its unit")],
)
def test_stages_that_cannot_be_are_refused(cli, stages, message):
    write("a.csv", "id,time\n1,2025-01-06 10:00\n")
    assert (
        message
        in cli("join", "a.csv", "a.csv", *JOIN, f"--stages={stages}", "-o=o.csv", status=2).err
    )
    flags = "--learn", "--state=s", "--wait=7d", f"--stages={stages}"
    assert message in cli("serve", "m", *flags, status=2).err


def test_a_stage_that_the_model_lacks_is_refused_and_nothing_is_lost(cli, small):
    cli("train", write("a.csv", small), "--label=bought", "--stage=stage", "-o=m")
    before = Path("m").read_bytes()
    for cell in "5", "1.5", "-1", "late":
        write(
            "b.csv",
            f"bought,time,ad,topic,country,stage\n0,{START},a,food,1,0\n0,{START},a,food,1,{cell}\n",
        )
        for arguments in ["predict", "m", "b.csv"], ["train", "b.csv", "--resume=m"]:
            assert f"b.csv, line 3, column 'stage': '{cell}'" in cli(*arguments, status=1).err
    write("c.csv", f"bought,time,ad,topic,country,stage\n0,{START},a,food,1,\n")
    assert "needs its 'stage'" in cli("train", "c.csv", "--resume=m", status=1).err
    with pytest.raises(trenches.DataError, match="needs its 'stage'"):
        trenches.load("m").learn_one({"ad": "a"}, 1)
    for flags in [], ["--stages=1m"]:
        assert "has 5 stages" in cli("serve", "m", "--learn", "--state=s", *flags, status=2).err
    assert Path("m").read_bytes() == before
    write("d.csv", f"bought,time,ad,topic,country,stage\n0,{START},a,food,1,5\n")
    cli("train", "d.csv", "--resume=m", "--amend")
    assert len(cli("inspect", "m", "--json").json["stages"]) == 6


def test_a_first_log_that_ends_early_holds_back_the_stages_that_later_rows_would_precede(cli):
    clicks, purchases, _ = clicks_and_purchases(6000, 1)
    purchases.to_csv("p.csv", index=False)

    def joined(days, *flags, status=0):
        clicks[clicks.time < START + days * DAY].to_csv("c.csv", index=False)
        said = cli("join", "c.csv", "p.csv", *JOIN, STAGES, *flags, "-o=o.csv", status=status).err
        return said, status or Path("o.csv").read_text()

    assert joined(30)[1].startswith(joined(12)[1])
    for days, status in (12, 0), (2, 1):
        said = joined(days, status=status)[0]
        assert "one stage after c.csv ends" in said and "--no-closed-only" not in said
        assert "later run" not in joined(days, *re.findall(r"--until \S+Z", said)[0].split())[0]


def test_a_staged_log_is_not_learned_as_a_plain_one(cli, logs, small):
    head = write("a.parquet", pq.read_table(logs[0] / "staged.parquet")[:3000])
    assert "--stage 'stage'" in cli("train", head, "--label=bought", status=1).err
    cli("train", head, "--label=bought", "--bucket=stage")
    assert "say --stage 'stage'" in cli("train", write("b.csv", small[:999]), "--label=bought").err


@pytest.mark.long
def test_a_state_keeps_the_times_of_its_stages(cli, serve, small):
    trained(small).save("m")
    flags = "--learn", "--state=s", "--wait=7d"
    server = serve("m", *flags, STAGES)
    server.post("impressions", impressions=[{"id": "a", "row": {"ad": "a"}}])
    assert server.stop() == 0
    said = cli("serve", "m", *flags, "--stages=1h,6h,1d,4d", status=2).err
    assert serve("m", *flags, *re.findall(r"--wait \S+ --stages \S+s", said)[0].split()).stop() == 0


def test_a_kept_key_that_no_line_has_is_refused(cli):
    write("i.csv", f"id,time\n1,{START}\n")
    write("c.jsonl", json.dumps({"id": 1, "time": START + 9, "amount": 2}) + "\n")
    flags = "--keep=amout", "--no-closed-only", "-o=o.csv"
    assert "'amount'?" in cli("join", "i.csv", "c.jsonl", *JOIN, *flags, status=1).err
