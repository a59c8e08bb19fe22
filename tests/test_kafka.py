"""Kafka topics, through the real client, on librdkafka's mock cluster."""

import json
import pickle
import random
import signal
import socket
import subprocess
import threading
import time
from pathlib import Path

import pytest
from helpers import COMMAND, learned, weights_of, write
from servers import until

import trenches
from trenches import limits
from trenches.state.file import model_file


def messages(start, stop):
    return [json.dumps({"click": n % 2, "id": f"m{n}"}) for n in range(start, stop)]


def history(path="m"):
    return model_file.load(Path(path), with_tables=False)[0].history


@pytest.mark.long
def test_twenty_kills_lose_and_repeat_no_message(cli, kafka):
    # With an even number of partitions each would hold one label, and so look sorted.
    topic, chance = kafka.create("clicks", 5), random.Random(0)
    kafka.send("clicks", messages(0, 10), 5)
    cli("train", topic, "-o", "m", "--until-end", "--no-intercept", "--l1=0")
    stops = set()
    for turn in range(20):
        kafka.send("clicks", messages(10 + 1500 * turn, 1510 + 1500 * turn), 5, batch=50)
        before = history().rows
        command = [
            *COMMAND,
            "train",
            topic,
            "--resume=m",
            f"--checkpoint-every={chance.randrange(20, 90)}",
        ]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as run:
            until(lambda before=before: history().rows > before)
            time.sleep(chance.random() / 20)
            run.kill()
        stops.add(history().rows)
    cli("train", topic, "--resume=m", "--until-end")
    weights = weights_of("m")
    # Each message has a feature of its own, so a second step would change that weight.
    assert len(weights) == history().rows == 30_010 and len(stops) == 20
    assert len({abs(weight) for weight in weights.values()}) == 1


@pytest.mark.long
def test_a_live_topic_is_learned_as_it_comes_and_saved_on_a_signal(cli, kafka):
    topic = kafka.create("clicks", 2)
    command = [*COMMAND, "train", topic, "-o", "m", "--checkpoint-every=10"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as run:
        try:
            kafka.send("clicks", messages(0, 10), 2)
            until(Path("m").exists)
            kafka.set_up(False), time.sleep(0.3), kafka.set_up(True)
            kafka.send("clicks", messages(10, 20), 2)
            until(lambda: history().rows == 20)
        finally:
            run.terminate()
    assert run.returncode == 128 + signal.SIGTERM
    assert "no new messages" in cli("train", topic, "--resume=m", "--until-end").err
    assert (
        cli("train", topic, "--resume=m", "--until-end", "--relearn", "--json").json["rows"] == 20
    )


def test_until_end_leaves_what_comes_later(kafka, monkeypatch):
    topic, model = kafka.create("clicks", 3), trenches.Model()
    kafka.send("clicks", messages(0, 100), 2)
    run = trenches.jobs.training.Training.run

    def send_first(training):
        kafka.send("clicks", messages(100, 150), 3)
        return run(training)

    with monkeypatch.context() as patch:
        patch.setattr(trenches.jobs.training.Training, "run", send_first)
        assert model.learn(topic, until_end=True).rows == 100
    assert model.learn(topic, until_end=True).rows == 50
    assert len(model.predict(topic, until_end=True)) == 150


def test_vw_messages_are_learned_as_a_file_is(kafka):
    lines = [f"{n % 2 * 2 - 1} |ad a{n % 7} |bid x:{n % 5}.5\n" for n in range(300)]
    topic, model = kafka.create("clicks"), trenches.Model(l1=0)
    kafka.send("clicks", lines)
    model.learn(topic, until_end=True)
    assert weights_of(model) == learned(write("log.vw", "".join(lines)))


def test_json_is_read_however_it_was_serialised(kafka):
    rows = [{"click": n % 2, "ad": f"é{n}"} for n in range(5)]
    texts = [json.dumps(rows[0], indent=2), json.dumps(rows[1]) + "\r\n", None, b""]
    texts += [b"\0\0\0\0\x0a" + json.dumps(rows[2]).encode(), "\ufeff" + json.dumps(rows[3])]
    topic, model = kafka.create("clicks"), trenches.Model(l1=0)
    kafka.send("clicks", [*texts, json.dumps(rows[4], ensure_ascii=False), None])
    model.learn(topic, until_end=True)
    assert weights_of(model) == learned(rows)


BAD = [
    b"{oops}",
    b"\xff\xfe",
    b"[1]",
    b'{"click": 7}',
    b'{"other": 1}',
    b'{"click": 1}\n{"click": 0}',
    b"\0\0\0\0\1\2",
]


@pytest.mark.long
@pytest.mark.parametrize("bad", BAD)
def test_a_bad_message_is_named_and_can_be_passed(cli, kafka, bad):
    topic = kafka.create("clicks", 2)
    kafka.send("clicks", messages(0, 6), 2)
    cli("train", topic, "-o", "m", "--until-end")
    kafka.send("clicks", [None, bad], 2)
    resume = "train", topic, "--resume=m", "--until-end", "--json"
    assert "clicks, partition 1, offset 3" in cli(*resume, status=1).err
    assert cli(*resume, "--skip-bad-rows").json["skipped_rows"] == 1
    kafka.send("clicks", messages(6, 10), 2)
    assert cli(*resume).json["rows"] == 4
    fresh = cli("train", topic, "--until-end", "--skip-bad-rows", "--json").json
    assert (fresh["rows"], fresh["skipped_rows"]) == (10, 1)


def test_a_topic_of_another_format_is_named(cli, kafka):
    topic = kafka.create("clicks")
    kafka.send("clicks", ["1,a", "0,b"])
    for flags in [], ["--skip-bad-rows"]:
        said = cli("train", topic, "--until-end", *flags, status=1).err
        assert "offset 0" in said and "one JSON object" in said


def test_retention_past_the_saved_offset_is_said_and_the_advice_works(cli, kafka):
    topic = kafka.create("clicks", 2)
    kafka.send("clicks", messages(0, 20), 2)
    cli("train", topic, "-o", "m", "--until-end")
    kafka.send("clicks", messages(20, 40), 2), kafka.send("clicks", messages(40, 50), 2)
    kafka.delete_before("clicks", 1, 20)
    said = cli("train", topic, "--resume=m", "--until-end", status=1).err
    assert "partition 1: the model stopped at offset 10" in said and "10 were never learned" in said
    write("client.properties", "\ufeff# Ours\r\nAuto.Offset.Reset = earliest\r\n")
    done = cli(
        "train", topic, "--resume=m", "--until-end", "--kafka-config=client.properties", "--json"
    )
    assert done.json["rows"] == 20 and "never learned" in done.err


def test_what_cannot_be_reached_gives_one_line_and_no_secret(cli, kafka, monkeypatch):
    monkeypatch.setattr(limits, "KAFKA_SECONDS", 1)
    topic = kafka.create("clicks")
    assert "no messages" in cli("train", topic, "--until-end", status=1).err
    sasl = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.username=u\nsasl.password=hunter2"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for url, settings, status, said in [
            (f"kafka://127.0.0.1:{closed.getsockname()[1]}/clicks", "", 1, "no broker answers"),
            (topic, sasl, 1, "refuses the client"),
            (topic, "sasl.pasword=hunter2", 2, "sasl.pasword"),
            (topic, "sasl.password hunter2", 2, "line 1"),
            (topic.replace("//", "//u:hunter2@"), "", 2, "--kafka-config"),
        ]:
            err = cli("train", url, "--kafka-config", write("c", settings), status=status).err
            assert said in err and err.count("\n") == 1 and "hunter2" not in err


def test_a_broker_that_goes_away_ends_a_bounded_run(kafka, monkeypatch):
    monkeypatch.setattr(limits, "KAFKA_SECONDS", 1)
    topic, run = kafka.create("clicks"), trenches.jobs.training.Training.run
    kafka.send("clicks", messages(0, 10))
    monkeypatch.setattr(
        trenches.jobs.training.Training, "run", lambda own: kafka.set_up(False) or run(own)
    )
    with pytest.raises(trenches.TrenchesError, match="no broker answers"):
        trenches.Model().learn(topic, until_end=True)
    assert not [each for each in threading.enumerate() if "feed" in each.name]


def test_no_secret_is_stored(kafka):
    topic = kafka.create("clicks")
    kafka.send("clicks", messages(0, 10))
    model = trenches.Model(kafka_config=write("c", "sasl.password=hunter2"), until_end=True)
    model.learn(topic).report("report.html")
    assert b"hunter2" not in pickle.dumps(model) + Path("report.html").read_bytes()


FETCH, FIND_COORDINATOR = 1, 10
TIMED_OUT, NETWORK_EXCEPTION, NOT_ON_TOPIC, NOT_ON_GROUP = 7, 13, 29, 30


def after_rows(monkeypatch, steps):
    """Call each step, with the run, once the model has learned so many rows."""
    take = trenches.jobs.training.Training._take

    def take_and_step(training, *arguments):
        take(training, *arguments)
        steps.pop(training._job.state.history.rows, lambda _: None)(training)

    monkeypatch.setattr(trenches.jobs.training.Training, "_take", take_and_step)


def make_again(kafka, count):
    kafka.delete("clicks"), kafka.create("clicks")
    kafka.send("clicks", messages(1000, 1000 + count))


def test_a_topic_that_was_made_again_is_noticed_and_the_advice_works(cli, kafka):
    topic = kafka.create("clicks")
    kafka.send("clicks", messages(0, 100))
    cli("train", topic, "-o", "m", "--until-end")
    make_again(kafka, 150)
    resume = "train", topic, "--resume=m", "--until-end", "--json"
    assert "made again" in cli(*resume, status=1).err and history().rows == 100
    settings = write("c", "auto.offset.reset=earliest")
    assert cli(*resume, "--kafka-config", settings).json["rows"] == 150
    assert cli(*resume).json["rows"] == 0


def test_a_position_without_a_topic_id_goes_on_and_gains_one(cli, kafka):
    topic, model = kafka.create("clicks"), trenches.Model()
    kafka.send("clicks", messages(0, 10))
    model.learn(topic, until_end=True)
    (position,) = model._state.history.positions.values()
    topic_id = position.pop("topic_id")
    model.save("m")
    kafka.send("clicks", messages(10, 15))
    assert cli("train", topic, "--resume=m", "--until-end", "--json").json["rows"] == 5
    assert topic_id
    assert [*history().positions.values()] == [{"offsets": {"0": 15}, "topic_id": topic_id}]


def test_a_broker_without_topic_ids_is_read(kafka):
    topic, model = kafka.create("clicks"), trenches.Model()
    kafka._ask("set_apiversion", 3, 0, 9)  # Metadata has ids from version 10.
    kafka._ask("set_apiversion", FETCH, 0, 11)
    kafka.send("clicks", messages(0, 10))
    assert [model.learn(topic, until_end=True).rows for _ in range(2)] == [10, 0]


def test_a_followed_topic_that_is_made_again_ends_the_run_saved(cli, kafka, monkeypatch):
    monkeypatch.setattr("trenches.readers.sources.kafka.messages._SECONDS_BETWEEN_LOOKS", 0.2)
    topic = kafka.create("clicks")
    kafka.send("clicks", messages(0, 10))
    after_rows(monkeypatch, {10: lambda _: make_again(kafka, 10)})
    cli("train", topic, "-o", "m", status=1)
    assert history().rows == 10
    assert "made again" in cli("train", topic, "--resume=m", status=1).err


@pytest.mark.parametrize(
    ("request_kind", "errors"),
    [(FETCH, [TIMED_OUT, NETWORK_EXCEPTION]), (FIND_COORDINATOR, [NOT_ON_GROUP] * 1000)],
)
def test_reading_goes_on_after_passing_errors_and_without_a_group(kafka, request_kind, errors):
    topic = kafka.create("clicks")
    kafka.send("clicks", messages(0, 10))
    kafka.fail(request_kind, errors)
    assert trenches.Model().learn(topic, until_end=True).rows == 10


def test_a_bounded_run_does_not_try_for_ever(cli, kafka, monkeypatch):
    monkeypatch.setattr(limits, "KAFKA_SECONDS", 1)
    topic = kafka.create("clicks")
    kafka.send("clicks", messages(0, 10))
    kafka.fail(FETCH, [TIMED_OUT] * 1000)
    assert "timed out" in cli("train", topic, "--until-end", status=1).err.splitlines()[-1]


def test_an_endless_run_outlasts_what_it_can_and_saves_before_it_ends(cli, kafka, monkeypatch):
    topic = kafka.create("clicks")
    kafka.send("clicks", [b"\xff", *messages(0, 10)])

    def stumble(_):
        kafka.fail(FETCH, [TIMED_OUT])
        kafka.send("clicks", [*BAD, *messages(10, 20)])

    after_rows(monkeypatch, {10: stumble, 20: lambda _: kafka.fail(FETCH, [NOT_ON_TOPIC])})
    said = cli("train", topic, "-o", "m", status=1).err
    assert "Skipping bad rows" in said and "authorization failed" in said and history().rows == 20
    kafka.send("clicks", messages(20, 25))
    assert cli("train", topic, "--resume=m", "--until-end", "--json").json["rows"] == 5


def test_a_run_that_is_told_to_stop_at_a_bad_message_saves_first(cli, kafka, monkeypatch):
    topic = kafka.create("clicks")
    kafka.send("clicks", messages(0, 10))
    after_rows(monkeypatch, {10: lambda _: kafka.send("clicks", [b"{oops}"])})
    assert "offset 10" in cli("train", topic, "-o", "m", "--no-skip-bad-rows", status=1).err
    assert [each["offsets"] for each in history().positions.values()] == [{"0": 10}]


def test_a_followed_topic_of_another_format_is_not_skipped_for_ever(cli, kafka):
    topic = kafka.create("clicks")
    kafka.send("clicks", ["1,a"] * 1000)
    assert "one JSON object" in cli("train", topic, status=1).err
    kafka.send("clicks", messages(0, 10))
    assert cli("train", topic, "--until-end", "--skip-bad-rows", "--json").json["rows"] == 10
