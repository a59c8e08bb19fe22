"""Many variants in one pass, and what each memory saver saves."""

import json
from math import nan

from scipy.stats import spearmanr

from bench import ours
from bench.data import Log
from bench.harness import Result, Results
from bench.job import Job
from bench.peers import vw
from bench.target import Target

EIGHT = ("--grid", "alpha=0.1,0.05", "--grid", "l1=1,0.3,3,10")
COLUMNS = [*(f"I{n}" for n in range(1, 7)), *(f"C{n}" for n in range(1, 27))]
ABLATIONS = ("--rule", "ogd", "--no-names", "--grid", f"without={','.join(COLUMNS)}")
BLOOM, COMPACT = ("--inclusion", "bloom:1"), ("--precision", "q2.13", "--rate", "counts")
# The flags of each, and the percent of memory that it should save.
SAVERS = {
    "bloom:1": (BLOOM, 50),
    "q2.13 with counts": (COMPACT, 45),
    "both savers": ((*BLOOM, *COMPACT), 70),
}


def jobs(log: Log) -> list[Job]:
    return [
        vw.train(log),
        ours.train(log),
        ours.train(log, "CSV", *EIGHT, called="8 variants"),
        ours.train(log, "CSV", *ABLATIONS, called="32 variants"),
        ours.train(log, "CSV", *ABLATIONS, "--shared-value", called="32 variants, shared_value"),
        ours.train(log, "CSV", "--no-names", called="no names"),
        *(
            ours.train(log, "CSV", "--no-names", *flags, called=f"no names, {name}")
            for name, (flags, _) in SAVERS.items()
        ),
    ]


def targets(log: Log, results: Results) -> list[Target]:
    by_vw, one, eight, apart, shared, plain, *savers = map(results.of, jobs(log))
    found = [
        Target("8 variants: time over one's", eight.wall / one.wall, "at most", 3.5),
        Target(
            "8 variants: share of Vowpal Wabbit's time for one",
            eight.wall / by_vw.wall,
            "at most",
            0.6,
        ),
    ]
    for (name, (_, wanted)), saver in zip(SAVERS.items(), savers, strict=True):
        found += _savings(name, saver, plain, wanted)
        if wanted < 70:
            worse = 100 * (saver.number("auc_loss") / plain.number("auc_loss") - 1)
            found.append(Target(f"{name}: AucLoss, % worse", worse, "at most", 0.1))
    agreement = _rank_correlation(apart, shared) if apart.runs and shared.runs else nan
    return [
        *found,
        *_savings("shared_value", shared, apart, 90),
        Target("shared_value: rank correlation of LogLoss", agreement, "at least", 0.9),
    ]


def _savings(name: str, small: Result, large: Result, wanted: float) -> list[Target]:
    whole = large.number("table_bytes")
    saved, at_peak = whole - small.number("table_bytes"), large.peak_bytes - small.peak_bytes
    return [
        Target(f"{name}: table memory, % saved", 100 * saved / whole, "at least", wanted),
        Target(f"{name}: fall in peak, % of that table", 100 * at_peak / whole, "at least", wanted),
    ]


def _rank_correlation(*results: Result) -> float:
    summaries = (json.loads(result.runs[-1].stdout)["variants"].values() for result in results)
    losses = [[variant["log_loss"] for variant in summary] for summary in summaries]
    return float(spearmanr(*losses).statistic)
