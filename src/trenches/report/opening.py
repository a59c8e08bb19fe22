"""The plain sentences that a summary and a report open with, for a reader new to the metrics."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from trenches.metrics.losses import Metrics
from trenches.report.importance import Importance
from trenches.report.wording import shortened

_FEWEST_CLICKS, _MOST_COLUMNS = 10, 4
_RANKS = ((0.8, "very well"), (0.7, "well"), (0.6, "moderately well"), (0.0, "weakly"))
_NEAR_LEVEL, _ROUGH_LEVEL = 0.03, 0.1
_REMEDY = "Learning recent rows, or calibrating on them, mends that."


class _Finding(NamedTuple):
    is_good: bool
    brief: str
    sentence: str


def opening(
    subject: str,
    metrics: Metrics,
    baseline: float | None,
    rows: float,
    clicks: float,
    importance: Sequence[Importance] | None,
) -> list[str]:
    """Return a headline, then sentences on the ranking, the level and what drives the model."""
    if not rows:
        return ["No rows were scored."]
    rarer = min(clicks, rows - clicks)
    if rarer < _FEWEST_CLICKS or metrics.auc_loss is None or metrics.click_ratio is None:
        lacking = "clicks" if clicks < rows / 2 else "rows without a click"
        return [f"{subject} cannot be judged: there are too few {lacking}."]
    ranking = _ranking(1 - metrics.auc_loss, rarer)
    level = _level(metrics.click_ratio, math.sqrt((1 - clicks / rows) / clicks))
    joint = "and" if ranking.is_good == level.is_good else "but"
    return [
        f"{subject} {ranking.brief}, {joint} {level.brief}.",
        ranking.sentence + _error(metrics.log_loss, baseline),
        level.sentence,
        *([] if importance is None else [_drivers(importance)]),
    ]


def _ranking(auc: float, rarer: float) -> _Finding:
    sentence = (
        "Ranking: of a row that was clicked and one that was not, it scores the clicked one higher "
        f"{auc:.0%} of the time, where guessing gets 50%."
    )
    # Van Dantzig's bound on the variance of an AUC.
    if auc - 2 * math.sqrt(auc * (1 - auc) / rarer) <= 0.5:
        return _Finding(False, "ranks no better than guessing", sentence)
    how = next(words for least, words in _RANKS if auc >= least)
    return _Finding(how != "weakly", f"ranks {how}", sentence)


def _error(loss: float | None, baseline: float | None) -> str:
    if loss is None or not baseline:
        return ""
    how = "better" if loss < baseline else "worse"
    gain = abs(1 - loss / baseline)
    return (
        f" Its error, the LogLoss, is {gain:.2%} {how} than giving every row the mean click rate."
    )


def _level(ratio: float, noise: float) -> _Finding:
    """`noise` is the standard error of the observed clicks, as a share of them."""
    said = f"Level: it predicts {100 * ratio:,.0f} clicks for every 100 that came"
    if abs(ratio - 1) <= _NEAR_LEVEL and 2 * noise <= _ROUGH_LEVEL:
        return _Finding(True, "its level is right", f"{said}.")
    if abs(ratio - 1) <= 2 * noise:
        doubt = f"{said}. With so few, that may be off by {200 * noise:.0f} by chance."
        return _Finding(True, "its level may be right", doubt)
    many, high = ("many", "high") if ratio > 1 else ("few", "low")
    brief = f"predicts {abs(ratio - 1):,.0%} too {many} clicks"
    return _Finding(False, brief, f"{said}, so bids made from it would be too {high}. {_REMEDY}")


def _drivers(importance: Sequence[Importance]) -> str:
    needed = [shortened(each.column) for each in importance if (each.log_loss_change_low or 0) > 0]
    if not needed:
        return "Drivers: no single column matters beyond noise."
    first, *others = needed[:_MOST_COLUMNS]
    then = f", then on {', '.join(others)}" if others else ""
    return f"Drivers: it relies most on the column {first}{then}."
