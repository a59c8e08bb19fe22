"""Decides whether a model may replace another. Where it cannot tell, the answer is no."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from trenches.errors import SettingsError, quoted, suggestion
from trenches.metrics.figures import CLICK_RATIO, COUNTS, METRICS, t_quantile
from trenches.metrics.group_ranking import GROUP_METRICS
from trenches.metrics.scoreboard import Scores
from trenches.metrics.verdict import standings

TITLES = {
    "log_loss": "LogLoss",
    "squared_error": "SquaredError",
    "auc_loss": "AucLoss",
    "click_ratio": "Click ratio",
    "group_auc_loss": "GroupAucLoss",
    "ndcg_loss": "NdcgLoss",
}


class _Change(NamedTuple):
    found: float | None
    least: float | None
    """What it is at least, allowing for noise."""


class Check(NamedTuple):
    passes: bool
    text: str


def tolerances(given: Sequence[str], has_groups: bool) -> dict[str, float]:
    """Return the tolerated change of each metric, in percent, from texts such as `log_loss=0.5`."""
    found = {}
    for text in given or ["log_loss"]:
        metric, has_amount, amount = (part.strip() for part in text.partition("="))
        if metric not in TITLES:
            raise SettingsError(
                f"--gate has no metric {quoted(metric)}.{suggestion(metric, TITLES)} "
                f"It takes {', '.join(TITLES)}."
            )
        if metric in GROUP_METRICS and not has_groups:
            raise SettingsError(f"To gate on {metric}, give --group COLUMN.")
        try:
            found[metric] = float(amount.removesuffix("%")) if has_amount else 0.0
        except ValueError:
            found[metric] = math.nan
        if not math.isfinite(found[metric]):
            raise SettingsError(
                f"--gate takes a change in percent, as in {metric}=0.5, not {quoted(text)}."
            )
    return found


def checks(scores: Scores, names: Sequence[str], tolerated: Mapping[str, float]) -> Iterator[Check]:
    """Yield whether the last model may replace each of the others, by each metric, and why."""
    for control, other in enumerate(names[:-1]):
        for metric, tolerance in tolerated.items():
            (found, least), title = _change(scores, control, metric), TITLES[metric]
            if found is None or least is None:
                unknown = f"Cannot tell whether {names[-1]} is worse than {other} in {title}"
                yield Check(False, f"{unknown}: {_lack(scores, metric)}")
                continue
            what = f"{title} {found:+.2f}%"
            if metric == "click_ratio":
                ratios = scores.slicings[0].metrics[CLICK_RATIO, 0]
                what = f"{title} {ratios[-1]:.3f} against {ratios[control]:.3f}"
            what += f", where {tolerance:g}% is tolerated" if tolerance else ""
            if least > tolerance:
                how = "" if metric == "auc_loss" else ", beyond noise"
                yield Check(False, f"{names[-1]} is worse than {other}{how}: {what}.")
            else:
                doubt = " The excess is within noise." if found > tolerance else ""
                yield Check(True, f"{names[-1]} passes against {other}: {what}.{doubt}")


def _change(scores: Scores, control: int, metric: str) -> _Change:
    standing, overall = standings(scores, control)[-1], scores.slicings[0]
    if metric not in ("auc_loss", "click_ratio"):
        return _Change(
            getattr(standing, f"{metric}_change"), getattr(standing, f"{metric}_change_low")
        )
    if standing.log_loss_change_low is None:
        return _Change(None, None)
    if metric == "auc_loss":  # It has no exact interval, so no allowance is made for noise.
        return _Change(standing.auc_loss_change, standing.auc_loss_change)
    # How much further from 1 the ratio is, were the observed clicks at either end of their interval.
    old, new = overall.metrics[METRICS.index(metric), 0, [control, -1]]
    noise = float(t_quantile(overall.freedom)[0]) / math.sqrt(
        overall.counts[COUNTS.index("clicks"), 0]
    )
    changes = [
        100 * (abs(new * f - 1) - abs(old * f - 1)) for f in (1, math.exp(noise), math.exp(-noise))
    ]
    return _Change(changes[0], min(changes)) if math.isfinite(changes[0]) else _Change(None, None)


def _lack(scores: Scores, metric: str) -> str:
    rows, clicks = scores.slicings[0].counts[:2, 0]
    if metric in GROUP_METRICS:
        count = scores.groups.counts[GROUP_METRICS.index(metric)] if scores.groups else 0
        needed = "a click" if metric == "ndcg_loss" else "both a click and a non-click"
        return f"{count:,.0f} groups have {needed}. It takes 10 of them, and a loss above 0."
    return (
        f"too few clicks. There are {clicks:,.0f} in {rows:,.0f} rows. It takes 10 each of clicks, "
        "non-clicks and queries, and a loss above 0."
    )
