"""Compares each variant with a control: overall, and in the slices where it is worse."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from trenches.metrics.figures import COUNTS, LOG_LOSS, METRICS, Changes, Figures, defined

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


def change_columns(changes: Changes) -> dict[str, np.ndarray]:
    """Return the changes by slice and variant, under their names in the JSON and the table."""
    return {
        f"{METRICS[metric]}_change{suffix}": values[metric]
        for metric in range(len(changes.change))
        for suffix, values in zip(("", "_low", "_high"), changes, strict=True)
        if metric < len(values)
    }


def standings(slicings: Sequence[Figures], control: int) -> list[Standing]:
    overall, *others = slicings
    columns, found = change_columns(overall.against(control)), []
    for variant, worse in enumerate(_worse_slices(others, control, overall.metrics.shape[2])):
        own: dict[str, Any] = {
            name: defined(values[0, variant]) for name, values in columns.items()
        }
        verdict = _verdict(own["log_loss_change_low"], own["log_loss_change_high"])
        standing = Standing(
            verdict, worse_slice_count=len(worse), worse_slices=worse[:_MOST_LISTED]
        )
        found.append(Standing() if variant == control else dataclasses.replace(standing, **own))
    return found


def _verdict(low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return UNKNOWN
    return BETTER if high < 0 else WORSE if low > 0 else WITHIN_NOISE


def _worse_slices(
    slicings: Sequence[Figures], control: int, variants: int
) -> list[list[WorseSlice]]:
    """Return, for each variant, the slices in which its LogLoss is significantly worse."""
    # Among many slices some look worse by chance, so apply the Bonferroni correction.
    significance = 0.05 / max(1, sum(len(each.names) for each in slicings))
    found: list[list[tuple[bool, float, WorseSlice]]] = [[] for _ in range(variants)]
    for figures in slicings:
        changes, losses = figures.against(control), figures.metrics[LOG_LOSS]
        weights = figures.counts[COUNTS.index("weight"), :, None]
        added = (losses - losses[:, control, None]) * weights
        for place, v in np.argwhere(figures.against(control, significance).low[LOG_LOSS] > 0):
            change = (float(each[LOG_LOSS, place, v]) for each in changes)
            worse = WorseSlice(figures.slicing, figures.names[place], *change)
            found[v].append((figures.is_hours, -added[place, v], worse))
    return [[worse for *_, worse in sorted(own, key=lambda each: each[:2])] for own in found]
