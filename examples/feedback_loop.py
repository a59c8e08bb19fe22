"""Run the loop of online learning against simulated users whose taste changes halfway.

python examples/feedback_loop.py -o feedback-loop.png
"""

import argparse
import contextlib
import http.client
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

ADS = ["boots", "sandals", "umbrellas"]
TASTES = np.array([[0.30, 0.05, 0.15], [0.05, 0.30, 0.15]])  # click rates before and after
USERS_IN_ROUND, EXPLORATION = 100, 0.2
TRENCHES = [sys.executable, "-m", "trenches"]

Call = Callable[..., Any]


def train_first_model(folder: Path, rng: np.random.Generator) -> Path:
    log, model = folder / "clicks.csv", folder / "first.model"
    lines = [f"{int(rng.random() < TASTES[0, ad])},{ADS[ad]}" for ad in rng.integers(3, size=3000)]
    log.write_text("\n".join(["click,ad", *lines, ""]))
    command = [*TRENCHES, "train", log, "-o", model, "--alpha=0.5"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return model


@contextlib.contextmanager
def serving(model: Path, state: Path) -> Iterator[Call]:
    """Gives a function that calls a route. Real users need a `--wait` of minutes."""
    command = [*TRENCHES, "serve", model, "--learn", "--state", state, "--wait=500ms", "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:

        def call(route: str, **body: Any) -> Any:
            method, text = ("POST", json.dumps(body)) if body else ("GET", None)
            connection.request(method, f"/v1/{route}", text, {"Content-Type": "application/json"})
            answer = connection.getresponse()
            if answer.status >= 300:
                raise RuntimeError(answer.read().decode())
            return json.load(answer)

        try:
            while "Serving on" not in (line := server.stderr.readline()):
                print(line or sys.exit("The server did not start."), end="", file=sys.stderr)
            connection = http.client.HTTPConnection("127.0.0.1", int(line.rpartition(":")[2]))
            yield call
        finally:
            server.terminate()


def play_round(call: Call, number: int, taste: np.ndarray, rng: np.random.Generator) -> list[float]:
    """Returns each ad's prediction, then the share of users who clicked."""
    rows = [{"ad": ad} for ad in ADS]
    predicted = call("predict", rows=rows)["probabilities"]
    # An ad that is never shown is never learned about, so some users see one at random.
    explores = rng.random(USERS_IN_ROUND) < EXPLORATION
    shown = np.where(explores, rng.integers(len(ADS), size=USERS_IN_ROUND), np.argmax(predicted))
    impressions = [{"id": f"{number}-{user}", "row": rows[ad]} for user, ad in enumerate(shown)]
    call("impressions", impressions=impressions)
    clickers = np.flatnonzero(rng.random(USERS_IN_ROUND) < taste[shown])
    call("clicks", clicks=[{"id": impressions[user]["id"]} for user in clickers])
    return [*predicted, len(clickers) / USERS_IN_ROUND]


def plot(tastes: np.ndarray, results: np.ndarray, path: Path) -> None:
    figure, users = Figure((8, 5), layout="constrained"), np.arange(len(tastes)) * USERS_IN_ROUND
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[2, 1])
    for ad, name in enumerate(ADS):
        top.plot(users, results[:, ad], color=f"C{ad}", label=name)
        top.step(users, tastes[:, ad], color=f"C{ad}", linestyle=":", where="post")
    top.set(title="Simulated users change their taste, and the model follows", ylim=(0, 0.42))
    top.set_ylabel("Click rate: predicted, true (dotted)")
    top.legend(ncols=len(ADS), loc="upper center", frameon=False)
    bottom.plot(users, results[:, -1], ".", color="gray", markersize=3)
    bottom.set(xlabel="Impressions", ylabel="Clicks per impression", ylim=(0, 0.42))
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default="feedback-loop.png")
    parser.add_argument("--rounds", type=int, default=200, help=f"of {USERS_IN_ROUND} users each")
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    tastes, results = TASTES[np.arange(arguments.rounds) * 2 // arguments.rounds], []
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(train_first_model(Path(folder), rng), Path(folder, "state")) as call,
    ):
        for number, taste in enumerate(tastes):
            results.append(play_round(call, number, taste, rng))
            time.sleep(0.05)
        while call("status")["pending"]:
            time.sleep(0.1)
        last = call("predict", rows=[{"ad": ad} for ad in ADS])["probabilities"]
    plot(tastes, np.array(results), arguments.output)
    for ad, before, after in zip(ADS, results[0], last, strict=False):
        print(f"{ad}: predicted {before:.3f} at first, and {after:.3f} at last")


if __name__ == "__main__":
    main()
