"""Each method's own best alpha, by progressive AucLoss."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from paper.log import Log, Score, Settings

Name = TypeVar("Name")

FTRL: Settings = {"rule": "ftrl", "l1": 1.0}
OGD: Settings = {"rule": "ogd"}
_FURTHEST_RUNG = 24  # alpha from 0.00002 to 400


class Tuned(NamedTuple):
    settings: Settings
    score: Score


def tuned(log: Log, methods: Mapping[Name, Settings]) -> dict[Name, Tuned]:
    """From 0.1, alpha doubles or halves while that helps, and then moves by √2.

    All the methods take each step in the same pass.
    """
    rungs = dict.fromkeys(methods, 0)

    def step(stride: int) -> bool:
        tries = [
            (name, near)
            for name, rung in rungs.items()
            for near in (rung, rung - stride, rung + stride)
            if abs(near) <= _FURTHEST_RUNG
        ]
        scores = log.scores([_at(methods[name], rung) for name, rung in tries])
        losses = {tried: score.auc_loss for tried, score in zip(tries, scores, strict=True)}
        before = dict(rungs)
        for name, rung in tries:
            if losses[name, rung] < losses[name, rungs[name]]:
                rungs[name] = rung
        return rungs != before

    while step(2):
        pass
    step(1)
    best = {name: _at(methods[name], rung) for name, rung in rungs.items()}
    return {name: Tuned(settings, *log.scores([settings])) for name, settings in best.items()}


def control(log: Log, method: Settings = FTRL) -> Tuned:
    return tuned(log, {"control": method})["control"]


def _at(method: Settings, rung: int) -> Settings:
    return {**method, "alpha": 0.1 * 2 ** (rung / 2)}
