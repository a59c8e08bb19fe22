"""§3: what sparsity costs under each rule."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from paper.experiment import Experiment, change
from paper.log import Log, Score
from paper.tuning import control, tuned

SWEEPS = {
    "FTRL": ("ftrl", "l1", (0.1, 0.5, 1.0, 2.0, 4.0, 10.0)),
    "RDA": ("rda", "l1", (0.1, 0.5, 1.0, 2.0, 4.0, 10.0)),
    "FOBOS": ("fobos", "l1", (0.0001, 0.001, 0.003, 0.01, 0.03, 0.1)),
    "OGD-Count": ("ogd-count", "min_count", (0, 1, 3, 10, 30, 100)),
}


def frontier(scores: Iterable[Score]) -> list[Score]:
    """The models that no smaller one matches, from the smallest."""
    kept: list[Score] = []
    for score in sorted(scores, key=lambda score: (score.nonzero, score.auc_loss)):
        if score.nonzero and (not kept or score.auc_loss < kept[-1].auc_loss):
            kept.append(score)
    return kept


def size_at_equal_loss(curve: Sequence[Score], target: Score) -> str:
    if not curve or curve[-1].auc_loss > target.auc_loss:
        return "never as good"
    losses, sizes = [s.auc_loss for s in curve[::-1]], [s.nonzero for s in curve[::-1]]
    size = np.exp(np.interp(target.auc_loss, losses, np.log(sizes)))
    return "under " * (curve[0].auc_loss < target.auc_loss) + change(size, target.nonzero, 0)


def loss_at_equal_size(curve: Sequence[Score], target: Score) -> str:
    if not curve or curve[0].nonzero > target.nonzero:
        return "never as small"
    losses, sizes = [s.auc_loss for s in curve], [s.nonzero for s in curve]
    return change(float(np.interp(np.log(target.nonzero), np.log(sizes), losses)), target.auc_loss)


def curves(log: Log) -> dict[str, list[Score]]:
    methods = {
        (name, strength): {"rule": rule, setting: strength}
        for name, (rule, setting, strengths) in SWEEPS.items()
        for strength in strengths
    }
    best = tuned(log, methods)
    return {
        name: frontier(best[name, strength].score for strength in strengths)
        for name, (_, _, strengths) in SWEEPS.items()
    }


def run(log: Log) -> dict[str, str]:
    rivals = {name: curve for name, curve in curves(log).items() if name != "FTRL"}
    target, cells = control(log).score, {}
    for name, curve in rivals.items():
        cells[f"{name}: non-zero weights at equal AucLoss"] = size_at_equal_loss(curve, target)
        cells[f"{name}: AucLoss at equal size"] = loss_at_equal_size(curve, target)
    return cells


def plot(logs: Sequence[Log], path: Path) -> None:
    from paper.sparsity_plot import draw  # Only plots need matplotlib.

    draw({log.name: (control(log).score, curves(log)) for log in logs}, path)


EXPERIMENT = Experiment(
    "FTRL against other rules (§3)",
    "Change against the control, read off each rule's curve.",
    {
        "RDA: AucLoss at equal size": "+0.6%, at 3% larger",
        "FOBOS: non-zero weights at equal AucLoss": "+38%",
        "OGD-Count: non-zero weights at equal AucLoss": "+216%",
    },
    run,
    plot,
)
