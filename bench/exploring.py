"""The clicks that `choose` earns in a simulation, beside a greedy choice and Vowpal Wabbit's.

Twenty ads are live, with log-odds of spread 0.7 around -3. In each round a new one replaces the oldest.
Each program chooses for a round's auctions, and then learns from them.
"""

import argparse
import timeit
import warnings
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import vowpalwabbit

import trenches
from bench import machine
from bench.report import table, targets_table
from bench.target import Target
from trenches.simulate import simulate

LIVE, ROUNDS, AUCTIONS, ADS_TIMED = 20, 150, 2000, 500


class Ours:
    def __init__(self, **settings: float) -> None:
        self.model = trenches.Model(**settings)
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
    def __init__(self) -> None:
        self.workspace = vowpalwabbit.Workspace("--cb_explore_adf --quiet")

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
        numbers = first + rng.permutation(LIVE)  # So that a tie is not always the oldest ad's.
        ads, live = [f"ad{n}" for n in numbers], rates[numbers]
        shown = player.choose(ads, AUCTIONS, rng)
        player.learn(ads, shown, rng.random(AUCTIONS) < live[shown])
        earned, best = earned + live[shown].mean(), best + live.max()
    return earned / best


def milliseconds(call: Callable[[], object]) -> float:
    return 1000 * float(np.median(timeit.repeat(call, number=1, repeat=500)))


def auction_times() -> dict[str, float]:
    """Return the times for 500 simulated ads of four columns, in a context of five."""
    log = pa.Table.from_batches([each.log for each in simulate("ads", 200_000, 0)])
    log, of_ads = log.drop_columns(["time", "query_id"]), ["advertiser", "ad", "position", "bid"]
    model, ads = trenches.Model(), log.select(of_ads)[:ADS_TIMED]
    model.learn(log)
    context = log.drop_columns(["click", *of_ads]).to_pylist()[0]
    workspace = VowpalWabbit().workspace

    def line(row: dict[str, object]) -> str:
        return "| " + " ".join(f"{name}={value}" for name, value in row.items())

    lines = [f"shared {line(context)}", *map(line, ads.to_pylist())]
    return {
        "`predict`": milliseconds(lambda: model.predict(ads, context=context)),
        "`choose`": milliseconds(lambda: model.choose(ads, context=context, value="bid")),
        "`vw --cb_explore_adf`": milliseconds(lambda: workspace.predict(lines)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.exploring", description=__doc__)
    parser.add_argument("--seeds", type=int, default=8, help="default: %(default)s")
    seeds = range(parser.parse_args().seeds)
    warnings.simplefilter("ignore", trenches.TrenchesWarning)  # They tell of the new ads.
    makers: dict[str, Callable[[], Ours | VowpalWabbit]] = {
        "`choose`": Ours,
        "`choose --explore 0`": lambda: Ours(explore=0),
        "The same with `--no-prior`": lambda: Ours(explore=0, prior=False),
        "`vw --cb_explore_adf`": VowpalWabbit,
    }
    earned = {
        name: float(np.mean([share_earned(make(), seed) for seed in seeds]))
        for name, make in makers.items()
    }
    times = auction_times()
    print(f"{machine.description(['vowpalwabbit'])}. The mean of {len(seeds)} seeds.\n")
    shares = ([name, f"{share:.3f}"] for name, share in earned.items())
    print(table(["", "Share of the best possible clicks"], shares), end="\n\n")
    print(
        table(["", "ms for 500 ads"], ([name, f"{ms:.2f}"] for name, ms in times.items())),
        end="\n\n",
    )
    greedy = max(earned["`choose --explore 0`"], earned["The same with `--no-prior`"])
    gain = 100 * (earned["`choose`"] - greedy)
    targets = [
        Target("Points earned over the better greedy choice", gain, "at least", 3),
        Target(
            "Choosing: time over predicting", times["`choose`"] / times["`predict`"], "at most", 2
        ),
    ]
    print(targets_table(targets))


if __name__ == "__main__":
    main()
