import contextlib
import json
import os
import random
import resource
import shutil
import signal
import threading
import time
from pathlib import Path

import httpx
import pyarrow as pa
import pytest
from helpers import ADS, may_warn, write
from servers import until

import trenches
from trenches.features.dicts import DictCoder
from trenches.serve.online import log as log_module
from trenches.serve.online.joined import JoinedFile
from trenches.serve.online.log import Log, StorageError
from trenches.state.file import model_file


@pytest.fixture
def model(ads):
    model = trenches.Model(**ADS, weight="w", calibrate="power", calibrate_by="device")
    model.learn(ads[:5000].append_column("w", pa.repeat(1, 5000)))
    model.save("m")


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now

    def run(self, log, seconds):
        for _ in range(int(2 * seconds)):
            self.now += 0.5
            log.close_windows()


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(log_module, "time", Clock())
    return log_module.time


def show(log, names):
    return log.add_impressions([(name, name.encode()) for name in names])


def test_the_rules_of_joining(clock):
    log = Log(Path("log"), stage_ends=[10], remember=30, most_pending=99)
    log.add_clicks("eof")
    show(log, "abce")
    log.add_clicks("bb")
    clock.run(log, 9)
    assert log.decided_after(0, 9) == []
    assert show(log, "a") == 1
    clock.run(log, 2)
    log.add_clicks("cc")
    assert log.decided_after(0, 9) == [(b"a", 0, 0), (b"b", 1, 0), (b"c", 0, 0), (b"e", 1, 0)]
    assert (log.totals.late_clicks, log.totals.orphan_clicks, log.totals.repeats) == (1, 2, 3)
    assert show(log, "fb") == 1
    clock.run(log, 21)
    assert show(log, "bo") == 0
    clock.run(log, 11)
    assert log.decided_after(4, 9) == [(b"f", 1, 0), (b"b", 0, 0), (b"o", 0, 0)]
    assert log.totals.orphan_clicks == 1


def test_the_clock_stands_still_while_the_server_is_down(clock):
    log = Log(Path("log"), [10], 30, 99)
    show(log, "a")
    clock.run(log, 5)
    log.close()
    clock.now += 1000
    log = Log(Path("log"), [10], 30, 99)
    clock.run(log, 4)
    log.add_clicks("a")
    clock.run(log, 1)
    assert log.decided_after(0, 9) == [(b"a", 1, 0)]


def joined_rows():
    return [json.loads(line) for line in Path("j.jsonl").read_text().splitlines()]


@pytest.mark.long
def test_twenty_kills_lose_and_repeat_nothing(serve, cli, model, ads):
    flags = "--learn", "--state=s", "--wait=1500ms", "--joined=j.jsonl", "--publish=p"
    server, rows = serve("m", *flags, "--save-every=200ms"), ads.drop_columns("time").to_pylist()
    sent, done = [], threading.Event()

    def retry(route, events):
        while True:
            with contextlib.suppress(httpx.TransportError):
                return server.post(route, **{route: events})
            time.sleep(0.01)

    def send():
        while not done.wait(0.01):
            numbers = range(len(sent), len(sent) + 10)
            own = {n: rows[n % len(rows)] | {"n": n, "w": 1 + n % 2} for n in numbers}
            # Half the clicks come before their impression.
            retry("clicks", [{"id": n} for n in numbers if n % 6 == 0])
            retry("impressions", [{"id": n, "row": row} for n, row in own.items()])
            retry("clicks", [{"id": n} for n in numbers if n % 3 == 0])
            sent.extend(numbers)

    sender, chance = threading.Thread(target=send, daemon=True), random.Random(0)
    sender.start()
    for _ in range(20):
        time.sleep(chance.uniform(0.05, 0.8))
        if chance.random() < 0.5:
            server.kill()
            server.start()
        else:
            before = server.status()
            os.kill(before["learner_pid"], signal.SIGKILL)
            until(lambda: "started again" in str(server.status()["problems"]))
            assert len(server.post("predict", rows=[{}])["probabilities"]) == 1
            until(lambda: server.status()["learner_pid"])
            after = server.status()
            assert after["learner_restarts"] == before["learner_restarts"] + 1
            assert after["rows_learned"] >= before["rows_learned"]
    assert sender.is_alive()
    done.set()
    sender.join()
    status = server.drained()
    assert server.stop() == 0
    assert [(row["n"], row["click"]) for row in joined_rows()] == [(n, n % 3 == 0) for n in sent]
    assert (status["rows_learned"], status["clicks_learned"]) == (len(sent), len(sent[::3]))
    cli("train", "j.jsonl", "--resume=m", "--allow=shift")
    assert (
        cli("inspect", "m", "--json").json["digest"]
        == cli("inspect", "s/checkpoint.model", "--json").json["digest"]
    )
    assert (trenches.load("p").predict(ads) == trenches.load("m").predict(ads)).all()
    assert Log(Path("s/log.sqlite"), [1], 1, 1).totals.trimmed > 0


@pytest.mark.long
def test_a_full_disk_gives_503_and_predictions_go_on(serve, model):
    server = serve("m", "--learn", "--state=s", "--wait=1s", "--joined=j.jsonl", "--save-every=0")
    server.show("before", country="FR")
    # No file of the server's may grow or be written past its first byte.
    learner = server.status()["learner_pid"]
    limit = resource.prlimit(learner, resource.RLIMIT_FSIZE, (1, -1))
    server.show("during", status=503)
    assert "Cannot store events" in str(server.status()["problems"])
    for _ in range(15):
        server.click("before", status=503)
        time.sleep(0.1)
    assert len(server.post("predict", rows=[{}])["probabilities"]) == 1
    resource.prlimit(learner, resource.RLIMIT_FSIZE, limit)
    server.click("before")
    server.show("after", country="DE")
    server.drained()
    until(lambda: not server.status()["problems"])
    assert [(row["country"], row["click"]) for row in joined_rows()] == [("FR", 1), ("DE", 0)]


@pytest.mark.long
def test_rows_that_clash_only_together_are_all_learned(serve, model):
    server = serve("m", "--learn", "--state=s", "--wait=0s")
    twice = server.show("twice", status=422, country="", Country="FR")
    assert twice["detail"][0]["loc"] == ["body", "impressions", 0, "row", "Country"]
    assert server.stop() == 0
    # As three requests leave it: too many keys for one table, and a row that none should hold.
    log = Log(Path("s/log.sqlite"), [0], 99, 99)
    rows = [{f"{side}{n}": 1 for n in range(10_001)} for side in "ab"] + [{"w": -1}]
    log.add_impressions([(str(n), json.dumps(row).encode()) for n, row in enumerate(rows)])
    log.close()
    server.start()
    until(lambda: "passed over" in server.said or server.process.poll() is not None)
    assert server.stop() == 0
    assert model_file.load(Path("s/checkpoint.model"))[0].history.rows == 5002


@pytest.mark.long
@may_warn("is missing in|have shifted too")
def test_the_server_goes_on_when_it_cannot_publish_or_speak(serve, model):
    Path("out").mkdir()
    flags = "--learn", "--state=s", "--wait=0s", "--save-every=0", "--publish=out/p"
    server = serve("m", *flags)
    shutil.rmtree("out")
    server.show("a", country="FR")
    until(lambda: server.status()["problems"])
    assert model_file.load(Path("s/checkpoint.model"))[0].history.served[0] == 1
    limit = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1, -1))
    server.post("predict", rows=[{"unheard of": 1}])  # It draws a note on standard error.
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limit)
    Path("out").mkdir()
    until(lambda: not server.status()["problems"])
    assert trenches.load("out/p").predict([{"country": "FR"}]) == pytest.approx(
        trenches.load("s/checkpoint.model").predict([{"country": "FR"}])
    )


def test_a_joined_file_that_moves_repeats_no_row(model, monkeypatch):
    log, schema = Log(Path("log"), [1], 1, 9), model_file.load(Path("m"))[0].trained_schema
    joined, rows = JoinedFile(Path("old.jsonl"), log, schema), [{"ad": "a"}, {"ad": "b"}]
    joined.append(rows[:1], [0], 0)

    def full():
        raise StorageError

    with monkeypatch.context() as patch, pytest.raises(StorageError):
        patch.setattr(log, "transaction", full)
        joined.append(rows[1:], [0], 1)
    Path("old.jsonl").rename("j.jsonl")
    assert [row["ad"] for row in joined_rows()] == ["a"]
    JoinedFile(Path("j.jsonl"), log, schema).append(rows, [0, 0], 0)
    assert [row["ad"] for row in joined_rows()] == ["a", "b"]


def test_long_keys_are_not_remembered(model):
    state = model_file.load(Path("m"))[0]
    coder, row = DictCoder(state.schema, state.settings), {"x" * 999: 1, "w" + " " * 999: 1}
    coder.accept(row | {"short": 1})
    coder.as_text([dict(reversed(row.items()))], learning=False)
    assert coder._unused == {"short"}


def test_an_impression_spells_its_time_as_the_model_does(cli, serve):
    log = write("log.csv", "click,ad,hour\n1,a,14102100\n0,b,14102101\n")
    cli("train", log, "--time=hour", "--time-format=%y%m%d%H", "-o", "timed")
    server = serve("timed", "--learn", "--state=state")
    server.show("a", ad="a", hour=14102102)
    server.show("b", ad="a")
    assert "Hour" in str(server.show("c", status=422, ad="a", Hour="2024-01-01 10:00"))


def test_predictions_follow_learning_and_gauges_tell_what_is_wrong(serve, model):
    os.utime("m", (time.time() - 3600,) * 2)
    server = serve("m", "--learn", "--state=s", "--wait=200ms")
    rows = [{"ad": "unheard of", "country": "FR"}, {"ad": "unheard of"}]
    before = server.post("predict", context={"device": "phone"}, rows=rows)["probabilities"]
    gauges = server.gauges()
    assert gauges["mean_prediction"] == pytest.approx(sum(before) / 2)
    assert 3600 < gauges["model_age_seconds"] < 3700
    for name, shares in ("missing", [0, 0.5, 0, 1]), ("unseen", [1, 0, 0, None]):
        columns = "ad", "country", "device", "bid"
        assert [gauges.get(f'column_{name}_share{{column="{c}"}}') for c in columns] == shares
    server.click(*range(50))
    server.show(*range(50), **rows[0])
    learner = server.status()["learner_pid"]
    os.kill(learner, signal.SIGSTOP)
    until(lambda: server.gauges()["learner_lag_seconds"] > 0.3)
    assert server.post("predict", context={"device": "phone"}, rows=rows)["probabilities"] == before
    os.kill(learner, signal.SIGCONT)
    server.drained()
    assert server.post("predict", rows=rows)["probabilities"][0] > before[0]
    gauges = server.gauges()
    assert gauges["click_ratio"] < 0.9
    assert gauges["model_age_seconds"] < 60 and gauges["learner_lag_seconds"] == 0
