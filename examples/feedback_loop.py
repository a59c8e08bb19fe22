"""Run the loop of choosing and learning against simulated users. Halfway, a better ad arrives.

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

ADS, RATES = ["boots", "sandals", "umbrellas"], np.array([0.12, 0.05, 0.22])  # The last is new.
USERS_IN_ROUND = 100
TRENCHES = [sys.executable, "-m", "trenches"]

Call = Callable[..., Any]


def train_first_model(folder: Path, rng: np.random.Generator) -> Path:
    log, model = folder / "clicks.csv", folder / "first.model"
    lines = [f"{int(rng.random() < RATES[ad])},{ADS[ad]}" for ad in rng.integers(2, size=3000)]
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


def play_round(call: Call, number: int, live: int, rng: np.random.Generator) -> np.ndarray:
    """Returns the share of the users who saw each ad."""
    rows = [{"ad": ad} for ad in ADS[:live]]
    chosen = [call("choose", rows=rows)["choices"][0] for _ in range(USERS_IN_ROUND)]
    impressions = [
        {"id": f"{number}-{user}", "row": rows[each["row"]], "propensity": each["propensity"]}
        for user, each in enumerate(chosen)
    ]
    call("impressions", impressions=impressions)
    shown = np.array([each["row"] for each in chosen])
    clickers = np.flatnonzero(rng.random(USERS_IN_ROUND) < RATES[shown])
    call("clicks", clicks=[{"id": impressions[user]["id"]} for user in clickers])
    return np.bincount(shown, minlength=len(ADS)) / USERS_IN_ROUND


def plot(shares: np.ndarray, path: Path) -> None:
    figure, users = Figure((8, 4), layout="constrained"), np.arange(len(shares)) * USERS_IN_ROUND
    axes = figure.subplots()
    for ad, name in enumerate(ADS):
        axes.plot(users, shares[:, ad], label=f"{name}, {RATES[ad]:.0%} clicked")
    axes.axvline(users[len(users) // 2], color="gray", linestyle=":")
    axes.set(
        title="A new ad arrives at the dotted line, and simulated users like it", ylim=(0, 1.2)
    )
    axes.set(xlabel="Impressions", ylabel="Share of the impressions", yticks=[0, 0.5, 1])
    axes.legend(ncols=len(ADS), loc="upper center", frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default="feedback-loop.png")
    parser.add_argument("--rounds", type=int, default=100, help=f"of {USERS_IN_ROUND} users each")
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    shares = []
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(train_first_model(Path(folder), rng), Path(folder, "state")) as call,
    ):
        for number in range(arguments.rounds):
            live = 2 if number < arguments.rounds // 2 else 3
            shares.append(play_round(call, number, live, rng))
            time.sleep(0.05)
    plot(np.array(shares), arguments.output)
    for ad, before, after in zip(ADS, shares[0], shares[-1], strict=True):
        print(f"{ad}: shown to {before:.0%} at first, and to {after:.0%} at last")


if __name__ == "__main__":
    main()
