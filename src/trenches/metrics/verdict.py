"""Compares each variant with a control: overall, and in the slices where it is worse."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from trenches.metrics.figures import COUNTS, LOG_LOSS, METRICS, Changes, Figures, defined
from trenches.metrics.group_ranking import GROUP_METRICS
from trenches.metrics.scoreboard import Scores

BETTER, WORSE, WITHIN_NOISE, UNKNOWN = "better", "worse", "within noise", "too few clicks"
CONTROL = "control"
_MOST_LISTED = 20


@dataclasses.dataclass(frozen=True)
class WorseSlice:
    slicing: str
    slice: str
    log_loss_change: float
    log_loss_change_low: float
    log_loss_change_high: float


@dataclasses.dataclass(frozen=True)
class Standing:
    """One variant's comparison. Changes are in percent of the control's loss; None for the control."""

    verdict: str = CONTROL
    log_loss_change: float | None = None
    log_loss_change_low: float | None = None
    log_loss_change_high: float | None = None
    squared_error_change: float | None = None
    squared_error_change_low: float | None = None
    squared_error_change_high: float | None = None
    auc_loss_change: float | None = None
    worse_slice_count: int = 0
    worse_slices: list[WorseSlice] = dataclasses.field(default_factory=list)
    """The slices that add the most loss."""
    group_auc_loss_change: float | None = None
    group_auc_loss_change_low: float | None = None
    group_auc_loss_change_high: float | None = None
    ndcg_loss_change: float | None = None
    ndcg_loss_change_low: float | None = None
    ndcg_loss_change_high: float | None = None


def change_columns(changes: Changes, names: Sequence[str] = METRICS) -> dict[str, np.ndarray]:
    """Return the changes by slice and variant, under their names in the JSON and the table."""
    return {
        f"{names[metric]}_change{suffix}": values[metric]
        for metric in range(len(changes.change))
        for suffix, values in zip(("", "_low", "_high"), changes, strict=True)
        if metric < len(values)
    }


def standings(scores: Scores, control: int) -> list[Standing]:
    overall, found = scores.slicings[0], []
    columns = {name: values[0] for name, values in change_columns(overall.against(control)).items()}
    if scores.groups:
        columns |= change_columns(scores.groups.against(control), GROUP_METRICS)
    changes = [each.against(control) for each in scores.slicings]
    for variant, worse in enumerate(worse_slices(scores.slicings, control)):
        own: dict[str, Any] = {name: defined(values[variant]) for name, values in columns.items()}
        listed = [
            WorseSlice(
                scores.slicings[n].slicing,
                scores.slicings[n].names[place],
                *(float(each[LOG_LOSS, place, variant]) for each in changes[n]),
            )
            for n, place in worse[:_MOST_LISTED]
        ]
        verdict = _verdict(own["log_loss_change_low"], own["log_loss_change_high"])
        standing = Standing(verdict, worse_slice_count=len(worse), worse_slices=listed)
        found.append(Standing() if variant == control else dataclasses.replace(standing, **own))
    return found


def _verdict(low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return UNKNOWN
    return BETTER if high < 0 else WORSE if low > 0 else WITHIN_NOISE


def worse_slices(slicings: Sequence[Figures], control: int) -> list[list[tuple[int, int]]]:
    """Return, for each variant, the slicing and place of each slice where it is significantly worse.

    Those that add the most LogLoss come first, and hours last. The first slicing is of all rows.
    """
    # Among many slices some look worse by chance, so apply the Bonferroni correction.
    significance = 0.05 / max(1, sum(len(each.names) for each in slicings[1:]))
    found: list[list[tuple[bool, float, int, int]]] = [[] for _ in slicings[0].metrics[0, 0]]
    for number, figures in enumerate(slicings[1:], 1):
        losses, weights = figures.metrics[LOG_LOSS], figures.counts[COUNTS.index("weight"), :, None]
        added = (losses - losses[:, control, None]) * weights
        for place, v in np.argwhere(
            figures.against(control, significance).low[LOG_LOSS] > 0
        ).tolist():
            found[v].append((figures.is_hours, -added[place, v], number, place))
    return [[each[2:] for each in sorted(own)] for own in found]
