"""Estimates of a policy's click rate from another's log, with intervals, in constant memory.

A row shows an action with propensity q. The new policy would show it with chance π, and w = π / q.
"""

import dataclasses
import math
import textwrap
from typing import Any, NamedTuple

import numpy as np

from trenches.output.terminal import aligned, counted

BETTER, WORSE, UNKNOWN = "better", "worse", "cannot tell"
_ONE, _CLICK, _WEIGHTED_CLICK, _WEIGHT, _DOUBLY_ROBUST = range(5)
_RATIOS = {
    "logged": (_CLICK, _ONE),
    "ips": (_WEIGHTED_CLICK, _ONE),
    "snips": (_WEIGHTED_CLICK, _WEIGHT),
    "doubly_robust": (_DOUBLY_ROBUST, _ONE),
}
_Z = 1.96
_FEWEST_ROWS, _FEWEST_CLICKS, _MOST_UNSEEN = 100, 10, 0.05


@dataclasses.dataclass(frozen=True)
class Estimate:
    """Click rates, each with its 95% interval. Its fields are those of `estimate --json`."""

    rows: int
    skipped_rows: int
    candidates: int
    explore: float
    logged: float | None
    logged_low: float
    logged_high: float
    ips: float | None
    ips_low: float
    ips_high: float
    snips: float | None
    snips_low: float
    snips_high: float
    doubly_robust: float | None
    doubly_robust_low: float
    doubly_robust_high: float
    effective_rows: float
    unseen_share: float
    """The share of the policy's choices that are of candidates which the log never shows."""
    mean_weight: float
    """The mean of w. It is near 1 if the propensities are right and the log covers the policy."""
    verdict: str
    reason: str

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def __str__(self) -> str:
        table = [["", "Click rate", "95% interval"]]
        for name in _RATIOS:
            rate, low, high = (getattr(self, name + end) for end in ("", "_low", "_high"))
            table.append(
                [name, "undefined" if rate is None else f"{rate:.3%}", f"{low:.3%} to {high:.3%}"]
            )
        policy = (
            f"The policy with explore {self.explore:g}" if self.explore else "The greedy policy"
        )
        facts = (
            f"{policy} chose among {counted(self.candidates, 'candidate')}. The estimates rest on "
            f"{self.effective_rows:,.0f} effective rows of {self.rows:,}. The log shows "
            f"{1 - self.unseen_share:.1%} of what the policy would choose. logged is what was earned. "
            "The others estimate what the policy would have earned, and snips gives the verdict."
        )
        verdict = f"Verdict: {self.verdict}. {self.reason}"
        return "\n\n".join(
            [textwrap.fill(verdict, 100), aligned(table, right=[1]), textwrap.fill(facts, 100)]
        )


class _Ratio(NamedTuple):
    value: float
    slopes: np.ndarray
    """Of the value, by each of the sums."""


class Estimators:
    def __init__(self) -> None:
        self._sums, self._products = np.zeros(5), np.zeros((5, 5))

    def add(
        self,
        labels: np.ndarray,
        weights: np.ndarray,
        impressions: np.ndarray | float,
        w: np.ndarray,
        predicted: np.ndarray,
        expected: np.ndarray,
    ) -> None:
        """The model has `predicted` the logged action's clicks, and `expected` the policy's."""
        robust = expected + w * (labels - predicted)
        terms = weights * np.array([np.ones(len(w)), labels, w * labels, w, robust])
        self._sums += terms.sum(axis=1)
        self._products += np.einsum("ar,br->ab", terms / impressions, terms)

    def _ratio(self, above: int, below: int) -> _Ratio:
        slopes, total = np.zeros(5), self._sums[below]
        if not total:
            return _Ratio(math.nan, slopes)
        value = float(self._sums[above] / total)
        slopes[above], slopes[below] = 1 / total, -value / total
        return _Ratio(value, slopes)

    def _error(self, slopes: np.ndarray) -> float:
        return math.sqrt(max(0, slopes @ self._products @ slopes))

    def _effective(self, term: int) -> float:
        squares = self._products[term, term]
        return float(self._sums[term] ** 2 / squares) if squares else 0.0

    def _interval(self, name: str) -> dict[str, Any]:
        """A few heavy clicks skew an estimate. So the upper end allows for one more of them."""
        value, slopes = self._ratio(*_RATIOS[name])
        rows = self._effective(_ONE if name == "logged" else _WEIGHT)
        low, high = 0.0, 1.0
        if rows:
            error = self._error(slopes)
            low, high = value - _Z * error, value + 1 / rows + _Z * math.hypot(error, 1 / rows)
        # Noise can take ips and doubly_robust beyond what a click rate can be.
        value, low, high = np.clip([value, low, high], 0, 1).tolist()
        return {
            name: None if math.isnan(value) else value,
            f"{name}_low": low,
            f"{name}_high": high,
        }

    def finish(self, unseen_share: float, **facts: Any) -> Estimate:
        for name in _RATIOS:
            facts |= self._interval(name)
        verdict, reason = self._verdict(unseen_share)
        return Estimate(
            effective_rows=self._effective(_WEIGHT),
            unseen_share=unseen_share,
            mean_weight=self._ratio(_WEIGHT, _ONE).value,
            verdict=verdict,
            reason=reason,
            **facts,
        )

    def _verdict(self, unseen_share: float) -> tuple[str, str]:
        logged, rows = self._ratio(*_RATIOS["logged"]), self._effective(_WEIGHT)
        if unseen_share > _MOST_UNSEEN:
            return UNKNOWN, "The policy chooses candidates that the log never shows."
        if rows < _FEWEST_ROWS or rows * min(logged.value, 1 - logged.value) < _FEWEST_CLICKS:
            return (
                UNKNOWN,
                f"Too few rows show what the policy would choose: it takes {_FEWEST_ROWS} effective "
                f"rows, with {_FEWEST_CLICKS} clicks' worth, and there are {rows:,.0f}, with "
                f"{rows * logged.value:,.0f}. Log more rows, or explore more while logging.",
            )
        weight = self._ratio(_WEIGHT, _ONE)
        if abs(weight.value - 1) > max(_MOST_UNSEEN, 4 * self._error(weight.slopes)):
            return UNKNOWN, (
                f"The weights average {weight.value:.2f} and not 1. So the propensities are wrong, or "
                "the policy chooses candidates where the logged one never did."
            )
        snips, robust = (self._ratio(*_RATIOS[name]) for name in ("snips", "doubly_robust"))
        margin = _Z * self._error(snips.slopes - logged.slopes)
        if snips.value > logged.value + margin and robust.value > logged.value:
            return (
                BETTER,
                "The policy would have earned more clicks than the logged one, beyond noise.",
            )
        if snips.value < logged.value - margin and robust.value < logged.value:
            return (
                WORSE,
                "The policy would have earned fewer clicks than the logged one, beyond noise.",
            )
        return UNKNOWN, "The policy is within noise of the logged one."
