"""The clicks that `choose` earns in a simulation, beside a greedy choice and Vowpal Wabbit's.

Twenty ads are live, with log-odds of spread 0.7 around -3. In each round a new one replaces the oldest.
Each program chooses for a round's auctions, and then learns from them.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import vowpalwabbit

import trenches
from bench import machine
from bench.report import table, targets_table
from bench.target import Target

LIVE, ROUNDS, AUCTIONS, ADS_TIMED = 20, 150, 2000, 500


class Ours:
    def __init__(self, explore: float) -> None:
        self.model = trenches.Model(explore=explore)
        self.model.learn_one({"ad": "none"}, 0)

    def choose(self, ads: list[str], auctions: int, rng: np.random.Generator) -> np.ndarray:
        numbers = np.arange(auctions * len(ads))
        rows = pa.table(
            {"auction": numbers // len(ads), "ad": pa.array(ads).take(numbers % len(ads))}
        )
        chosen = self.model.choose(rows, group="auction", seed=int(rng.integers(2**32)))
        return chosen["row"].to_numpy() % len(ads)

    def learn(self, ads: list[str], shown: np.ndarray, clicks: np.ndarray) -> None:
        log = pa.table({"click": clicks, "ad": pa.array(ads).take(shown)})
        self.model.learn(log, allow=["shift"])  # The first rounds do earn ever more.


class VowpalWabbit:
    def __init__(self, flags: str) -> None:
        self.workspace = vowpalwabbit.Workspace(f"--cb_explore_adf --quiet {flags}")

    def choose(self, ads: list[str], auctions: int, rng: np.random.Generator) -> np.ndarray:
        chances = np.array(self.workspace.predict([f"| {ad}" for ad in ads]))
        self._chances = chances / chances.sum()
        return rng.choice(len(ads), auctions, p=self._chances)

    def learn(self, ads: list[str], shown: np.ndarray, clicks: np.ndarray) -> None:
        for ad, click in zip(shown.tolist(), clicks.tolist(), strict=True):
            lines = [f"| {each}" for each in ads]
            lines[ad] = f"0:{-int(click)}:{self._chances[ad]} {lines[ad]}"
            self.workspace.learn(lines)


def share_earned(player: Ours | VowpalWabbit, seed: int) -> float:
    """Return the expected clicks of its choices, over those of always showing the best ad."""
    rng = np.random.default_rng(seed)
    rates = 1 / (1 + np.exp(-rng.normal(-3, 0.7, LIVE + ROUNDS)))
    earned = best = 0.0
    for first in range(ROUNDS):
        ads, live = [f"ad{n}" for n in range(first, first + LIVE)], rates[first : first + LIVE]
        shown = player.choose(ads, AUCTIONS, rng)
        player.learn(ads, shown, rng.random(AUCTIONS) < live[shown])
        earned, best = earned + live[shown].mean(), best + live.max()
    return earned / best


def milliseconds(player: Ours | VowpalWabbit, call: str) -> float:
    """Return the median time for an auction of 500 ads."""
    ads = [f"ad{n}" for n in range(ADS_TIMED)]
    rows, lines, times = pa.table({"ad": ads}), [f"| {ad}" for ad in ads], []
    for _ in range(300):
        started = time.perf_counter()
        if isinstance(player, Ours):
            getattr(player.model, call)(rows, context={})
        else:
            player.workspace.predict(lines)
        times.append(time.perf_counter() - started)
    return 1000 * float(np.median(times))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.exploring", description=__doc__)
    parser.add_argument("--seeds", type=int, default=8, help="default: %(default)s")
    seeds = range(parser.parse_args().seeds)
    makers: dict[str, Callable[[], Ours | VowpalWabbit]] = {
        "`choose`": lambda: Ours(0.5),
        "`choose --explore 0`": lambda: Ours(0),
        "`vw --cb_explore_adf`": lambda: VowpalWabbit(""),
    }
    earned, times = {}, {}
    for name, make in makers.items():
        players = [make() for _ in seeds]
        earned[name] = float(np.mean([share_earned(players[seed], seed) for seed in seeds]))
        times[name] = milliseconds(players[0], "choose")
        times["predict"] = times.get("predict") or milliseconds(players[0], "predict")
    print(f"{machine.description(['vowpalwabbit'])}. The mean of {len(seeds)} seeds.\n")
    rows = ([name, f"{earned[name]:.3f}", f"{times[name]:.2f}"] for name in makers)
    print(table(["", "Share of the best possible clicks", "ms for 500 ads"], rows), end="\n\n")
    gain = 100 * (earned["`choose`"] - earned["`choose --explore 0`"])
    targets = [
        Target("Points earned over the greedy choice", gain, "at least", 3),
        Target(
            "Choosing: time over predicting", times["`choose`"] / times["predict"], "at most", 2
        ),
    ]
    print(targets_table(targets))


if __name__ == "__main__":
    main()
