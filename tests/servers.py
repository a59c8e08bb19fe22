"""Starts `trenches serve` on loopback, for tests to call."""

import os
import re
import subprocess
import time
from pathlib import Path

import httpx
import pytest
from helpers import COMMAND


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


class Server:
    def __init__(self, arguments, environment, port):
        self._command = [*COMMAND, "serve", *map(str, arguments)]
        self._environment, self.port = os.environ | environment, port
        self.start()
        self.client = httpx.Client(
            base_url=f"http://127.0.0.1:{self.port}", trust_env=False, timeout=60
        )

    def start(self):
        self._said = Path(f"server-{time.monotonic_ns()}.txt").resolve()
        with self._said.open("w") as said:
            command = [*self._command, f"--port={self.port}"]
            self.process = subprocess.Popen(command, stderr=said, env=self._environment)
        until(lambda: "Serving on" in self.said or self.process.poll() is not None)
        assert self.process.poll() is None, self.said
        self.port = int(re.search(r"Serving on .*:(\d+)", self.said)[1])

    @property
    def said(self):
        return self._said.read_text()

    def post(self, route, status=None, **body):
        answer = self.client.post(f"/v1/{route}", json=body)
        assert answer.status_code == (status or (200 if route == "predict" else 202)), answer.text
        return answer.json()

    def show(self, *ids, status=None, **row):
        return self.post(
            "impressions", status, impressions=[{"id": each, "row": row} for each in ids]
        )

    def click(self, *ids, status=None):
        return self.post("clicks", status, clicks=[{"id": each} for each in ids])

    def status(self):
        return self.client.get("/v1/status").json()

    def gauges(self):
        lines = re.findall(r"^trenches_(.*) (\S+)$", self.client.get("/metrics").text, re.MULTILINE)
        return {name: float(value) for name, value in lines}

    def drained(self):
        until(lambda: self.status()["pending"] == 0)
        return self.status()

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def serve():
    started = []

    def start(*arguments, **environment):
        started.append(Server(arguments, environment, 0))
        return started[-1]

    yield start
    for server in started:
        server.stop()
        server.client.close()
