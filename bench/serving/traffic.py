"""What the servers are sent: predictions by wrk, and a steady stream of impressions and clicks."""

import contextlib
import itertools
import json
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.serving.server import Server
from trenches.simulate import simulate

CONNECTIONS = 4
IMPRESSIONS_IN_SECOND, IMPRESSIONS_IN_REQUEST = 1000, 50


class Load(NamedTuple):
    """Requests a second, and milliseconds."""

    rate: float
    p50: float
    p99: float


class Traffic:
    """Simulated rows that no model has learned."""

    def __init__(self, rows: int = 20_000) -> None:
        drawn = [row for batch in simulate("criteo", rows, 1) for row in batch.log.to_pylist()]
        self._clicks = np.array([row.pop("click") for row in drawn])
        self.dicts = drawn
        self._rows = [json.dumps({k: v for k, v in row.items() if v is not None}) for row in drawn]

    def _bodies(self, size: int) -> list[str]:
        starts = range(0, len(self._rows), size)
        return ['{"rows":[' + ",".join(self._rows[at : at + size]) + "]}" for at in starts]

    def log_loss(self, server: Server) -> float:
        answers = [server.call("predict", body)["probabilities"] for body in self._bodies(100)]
        predicted = np.concatenate(answers)
        return float(-np.log(np.where(self._clicks == 1, predicted, 1 - predicted)).mean())

    def load(self, server: Server, rows_in_request: int, seconds: int) -> Load:
        return self.load_with(server, self._bodies(rows_in_request), seconds)

    def load_with(self, server: Server, sent: list[str], seconds: int) -> Load:
        script, url = Path(__file__).with_name("bodies.lua"), f"http://127.0.0.1:{server.port}"
        with tempfile.NamedTemporaryFile("w") as bodies:
            bodies.write("\n".join(sent))
            bodies.flush()
            flags = ["-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout=10s", f"-s{script}"]
            said = subprocess.check_output(["wrk", *flags, f"{url}/v1/predict", "--", bodies.name])
        figures = json.loads(said.splitlines()[-1])
        if errors := figures.pop("errors"):
            raise RuntimeError(f"{errors:,} requests failed.")
        return Load(**figures)

    @contextlib.contextmanager
    def events(self, server: Server) -> Iterator[None]:
        """The same rows go round under new ids, so the set of features is fixed."""
        stop = threading.Event()

        def send() -> None:
            started, size = time.monotonic(), len(self._rows)
            for first in itertools.count(0, IMPRESSIONS_IN_REQUEST):
                if stop.wait(started + first / IMPRESSIONS_IN_SECOND - time.monotonic()):
                    return
                ids = range(first, first + IMPRESSIONS_IN_REQUEST)
                shown = ",".join(f'{{"id":{n},"row":{self._rows[n % size]}}}' for n in ids)
                server.call("impressions", f'{{"impressions":[{shown}]}}')
                clicks = [{"id": n} for n in ids if self._clicks[n % size]]
                server.call("clicks", json.dumps({"clicks": clicks}))

        with ThreadPoolExecutor(1) as pool:
            sender = pool.submit(send)
            try:
                yield
            finally:
                stop.set()
            sender.result()
