"""The measurements of plain requests. Each gives its Markdown and its targets."""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from bench.data import FOLDER
from bench.ours import TRENCHES
from bench.report import table
from bench.serving import models
from bench.serving.server import Server, running
from bench.serving.traffic import Load, Traffic
from bench.target import Target

Outcome = tuple[str, list[Target]]
REPEATS, SOAK_SAMPLES = 3, 10
_LOAD_HEADER = ["Requests/s", "p50 (ms)", "p99 (ms)"]


def beside_peer(traffic: Traffic, seconds: int) -> Outcome:
    with (
        running(TRENCHES, "serve", models.small(), "--port=0") as ours,
        running(sys.executable, "-m", "bench.serving.peer", models.of_peer()) as peer,
    ):
        servers = {"trenches serve": ours, "FastAPI and Vowpal Wabbit": peer}
        losses = {name: traffic.log_loss(server) for name, server in servers.items()}
        runs: dict[tuple[str, int], list[Load]] = {(n, s): [] for s in (1, 100) for n in servers}
        for _ in range(REPEATS):
            for (name, size), loads in runs.items():
                loads.append(traffic.load(servers[name], size, seconds))
    medians = {key: Load(*map(median, zip(*loads, strict=True))) for key, loads in runs.items()}
    rows = [
        [name, str(size), f"{load.rate * size:,.0f}", *_cells(load), f"{losses[name]:.5f}"]
        for (name, size), load in medians.items()
    ]

    def ratio(size: int) -> float:
        own, other = (medians[name, size].rate for name in servers)
        return own / other

    header = ["Server", "Rows a request", "Rows/s", *_LOAD_HEADER, "LogLoss, held out"]
    caption = f"Models of {models.SMALL.rows:,} rows. Median of {REPEATS} runs of {seconds} s."
    return f"{caption}\n\n{table(header, rows)}", [
        Target("Single-row requests a second, over Vowpal Wabbit's", ratio(1), "at least", 1),
        Target("Rows a second at 100 a request, over Vowpal Wabbit's", ratio(100), "at least", 3),
    ]


def while_learning(traffic: Traffic, seconds: int) -> Outcome:
    """It saves as often as it will, so that saves fall within the run."""
    model, seconds = models.large(), 12 * seconds
    facts = json.loads(subprocess.check_output([TRENCHES, "inspect", model, "--json"]))
    with _learner(model, "--save-every=1s") as server, ThreadPoolExecutor(1) as pool:
        loss, idle = traffic.log_loss(server), traffic.load(server, 1, seconds // 2)
        with traffic.events(server):
            run, digests = pool.submit(traffic.load, server, 1, seconds), set()
            while not run.done():
                status = server.call("status")
                digests.add(status["model"].partition("+")[0])
                time.sleep(0.5)
    busy, saves = run.result(), len(digests) - 1
    rows = [
        ["Idle", *_cells(idle), "0", "0"],
        ["Learning and saving", *_cells(busy), f"{status['rows_learned']:,}", str(saves)],
    ]
    caption = (
        f"Single rows for {seconds} s, on a model of {facts['features']:,} features "
        f"with a held-out LogLoss of {loss:.5f}."
    )
    ratio = busy.p99 / idle.p99 if saves else float("nan")
    return f"{caption}\n\n{table(['Learner', *_LOAD_HEADER, 'Rows learned', 'Saves'], rows)}", [
        Target("p99 while learning and saving, over idle", ratio, "at most", 2)
    ]


def soak(traffic: Traffic, seconds: int) -> Outcome:
    rows, memory, step = [], [], max(1, seconds // SOAK_SAMPLES)
    with _learner(models.small()) as server, traffic.events(server):
        for sample in range(1, SOAK_SAMPLES + 1):
            load, learned = traffic.load(server, 1, step), server.call("status")["rows_learned"]
            memory.append(server.resident_megabytes())
            rows.append([str(sample * step), f"{memory[-1]:.0f}", f"{learned:,}", *_cells(load)])
    # Medians, since a sample may fall within a save. The first two see the features arrive.
    growth = median(memory[-3:]) / median(memory[2:5])
    return table(["Soak (s)", "Resident memory (MB)", "Rows learned", *_LOAD_HEADER], rows), [
        Target("Resident memory late in the soak, over early", growth, "at most", 1.05)
    ]


@contextlib.contextmanager
def _learner(model: Path, *flags: str) -> Iterator[Server]:
    with tempfile.TemporaryDirectory(dir=FOLDER) as state:
        own = "--port=0", "--learn", f"--state={state}", "--wait=1s", "--remember=10s"
        with running(TRENCHES, "serve", model, *own, *flags) as server:
            yield server


def _cells(load: Load) -> list[str]:
    return [f"{load.rate:,.0f}", f"{load.p50:.2f}", f"{load.p99:.2f}"]
