import json
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest
from helpers import ADS, may_warn
from redis import Redis as Client
from requirements import unavailable
from servers import until

import trenches


class Redis:
    def __init__(self):
        self._program = shutil.which("redis-server") or shutil.which("valkey-server")
        if not self._program:
            unavailable("neither redis-server nor valkey-server is on PATH")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.start()

    def start(self):
        durable = "--appendonly", "yes", "--appendfsync", "always"
        command = [self._program, "--bind", "127.0.0.1", "--port", str(self.port), *durable]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert any("Ready to accept" in line for line in self.process.stdout)

    def do(self, *command):
        with Client("127.0.0.1", self.port) as client:
            return client.execute_command(*command)

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def redis():
    server = Redis()
    yield server
    server.kill()


@pytest.mark.long
@may_warn("No row has a value of 'hour'")
def test_two_replicas_and_a_learner_that_is_killed(redis, serve, cli, ads):
    model = trenches.Model(**ADS)
    model.learn(ads[:3000])
    model.save("m")
    events = f"--events=redis://127.0.0.1:{redis.port}"
    flags = "--learn", "--state=s", "--wait=3s", "--publish=p", "--joined=j.jsonl", "--save-every=0"
    learner = serve("m", events, *flags)
    replicas, rows = (
        [serve("p", events), serve("p", events)],
        ads.drop_columns("time")[:600].to_pylist(),
    )
    for n, row in enumerate(rows):
        if n == 300:
            until(lambda: learner.status()["pending"])
            learner.kill()
        if n == 450:
            redis.kill()
            replicas[0].show("lost", status=503)
            redis.start()
            learner.start()
        for _ in range(1 + (n % 7 == 0)):
            replicas[n % 2].show(n, **row, n=n)
        if n % 3 == 0:
            replicas[1 - n % 2].click(n)
    replicas[0].show("bad", status=422, bid="many")
    until(lambda: learner.status()["rows_learned"] == len(rows))
    assert (
        "another state"
        in cli("serve", "m", events, "--learn", "--state=t", "--port=0", status=1).err
    )
    assert learner.stop() == 0
    joined = [json.loads(line) for line in Path("j.jsonl").read_text().splitlines()]
    assert [(row["n"], row["click"]) for row in joined] == [
        (n, n % 3 == 0) for n in range(len(rows))
    ]
    digest = cli("inspect", "p", "--json").json["digest"]
    model.learn("j.jsonl")
    for replica in replicas:
        until(lambda replica=replica: replica.status()["model"] == digest)
        assert replica.post("predict", rows=rows)["probabilities"] == model.predict(rows).tolist()


@pytest.fixture
def events(redis, ads):
    model = trenches.Model(**ADS)
    model.learn(ads[:3000])
    model.save("m")
    return f"--events=redis://127.0.0.1:{redis.port}"


@pytest.mark.long
def test_no_window_closes_while_redis_refuses_writes(redis, serve, events):
    learner, replica = serve("m", events, "--learn", "--state=s", "--wait=1s"), serve("m", events)
    for number, setting in enumerate(["maxmemory", "min-replicas-to-write"], 1):
        replica.show(number, ad="a")
        until(lambda: learner.status()["pending"])
        redis.do("CONFIG", "SET", setting, 1)
        replica.click(number, status=503)
        time.sleep(1.5)
        assert "refuses writes" in str(learner.status()["problems"])
        assert "Cannot store events" in str(replica.status()["problems"])
        redis.do("CONFIG", "SET", setting, 0)
        replica.click(number)
        assert learner.drained()["clicks_learned"] == number


def test_a_learner_drains_a_full_redis_and_stops_when_it_loses_its_claim(redis, serve, events):
    replica = serve("m", events)
    for number in range(40):
        replica.show(number, ad="a" * 50_000)
    redis.do("CONFIG", "SET", "maxmemory", redis.do("INFO", "memory")["used_memory"] - 10**6)
    replica.show("refused", status=503)
    learner = serve("m", events, "--learn", "--state=s", "--wait=0")
    until(lambda: learner.status()["rows_learned"] == 40)
    redis.do("SET", "trenches:learner", "another")
    until(lambda: learner.client.get("/healthz").status_code == 503)
    replica.show("for the other")
    assert "another state" in learner.status()["problems"][0]
    assert learner.stop() == 1
    assert redis.do("XLEN", "trenches:events") == 1
