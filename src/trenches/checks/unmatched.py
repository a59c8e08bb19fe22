"""The check `unmatched`: a join whose labels would be 0 only because clicks are missing."""

import math
from typing import NamedTuple

import numpy as np

from trenches.checks.stopping import Guard

_FEWEST_ROWS = 1000
_MANY_CLICKS = 50
"""So many do not all fail to come by chance, even in hours with a third of the usual click rate."""
_SHARE_OF_ROWS = 0.01
_COMPARE_LOGS = (
    "Check that the logs have the same ids, time zone and period, and that the impressions come "
    "first in the command."
)


class Span(NamedTuple):
    """A log's size, and its first and last time in seconds."""

    name: str
    rows: int
    first: float
    last: float


class Minutes(NamedTuple):
    """The minutes that have impressions, in order."""

    starts: np.ndarray
    impressions: np.ndarray
    clicked: np.ndarray

    def select(self, chosen: np.ndarray) -> "Minutes":
        return Minutes(*(each[chosen] for each in self))


def as_time(seconds: float) -> str:
    return f"{np.datetime64(math.floor(seconds), 's')}Z"


def check_without_matches(guard: Guard, shown: Span, clicks: Span, clicks_in_period: int) -> None:
    """Stop a join in which no click found its impression, unless that time was only quiet."""
    if not clicks.rows:
        seen = f"{clicks.name} has no rows, so every label would be 0."
        guard.fail("unmatched", seen, "Give the log that has these impressions' clicks.")
        return
    is_covered = clicks.first <= shown.first and shown.last <= clicks.last
    expected = clicks.rows * (shown.last - shown.first) / max(1, clicks.last - clicks.first)
    if clicks_in_period or not is_covered or expected >= _MANY_CLICKS:
        seen = f"No click found its impression, so every label would be 0. {_spans(shown, clicks)}"
        guard.fail("unmatched", seen, _COMPARE_LOGS)


def check_share(guard: Guard, shown: Span, clicks: Span, matched: int, due: int) -> None:
    """Stop if most clicks found no impression, of the `due` ones whose time says that they should."""
    if clicks.first > shown.last:  # It holds only the last few of these impressions' clicks.
        due = clicks.rows
    is_beyond_chance = due - 2 * matched > 4 * math.sqrt(due)
    if is_beyond_chance and shown.rows + clicks.rows >= _FEWEST_ROWS:
        seen = f"Most clicks found no impression: {matched:,} of {due:,} did."
        guard.fail("unmatched", f"{seen} {_spans(shown, clicks)}", _COMPARE_LOGS)


def check_gaps(guard: Guard, minutes: Minutes) -> None:
    """Stop at a long run of minutes without a click, as when a part of the click log is lost."""
    if not minutes.clicked.any():
        return
    quiet = np.flatnonzero(minutes.clicked == 0)
    runs = np.cumsum(minutes.clicked > 0)[quiet]
    sizes = np.bincount(runs, minutes.impressions[quiet], minlength=1)
    rows, total = int(sizes.max()), minutes.impressions.sum()
    expected = rows * minutes.clicked.sum() / (total - rows)
    log_chance = minutes.clicked.sum() * math.log1p(-rows / total)
    if log_chance <= -_MANY_CLICKS and rows >= max(_FEWEST_ROWS, _SHARE_OF_ROWS * total):
        starts = minutes.starts[quiet[runs == sizes.argmax()]]
        guard.fail(
            "unmatched",
            f"None of the {rows:,} impressions from {as_time(starts[0])} to "
            f"{as_time(starts[-1] + 60)} has a click, where about {expected:,.0f} would be usual.",
            "Add the clicks of that time, or take its impressions out.",
        )


def starts_late(before: Minutes, after: Minutes) -> bool:
    """Return whether the impressions `before` the first click lack clicks, beyond chance."""
    rows, clicks = before.impressions.sum(), before.clicked.sum()
    later_rows, later_clicks = after.impressions.sum(), after.clicked.sum()
    share = rows / max(1, rows + later_rows)
    expected = share * (clicks + later_clicks)
    is_beyond_chance = expected >= 10 and expected - clicks > 4 * math.sqrt(expected * (1 - share))
    return bool(is_beyond_chance and clicks * later_rows < 0.75 * later_clicks * rows)


def _spans(shown: Span, clicks: Span) -> str:
    return (
        f"The impressions run from {as_time(shown.first)} to {as_time(shown.last)}, and the clicks "
        f"from {as_time(clicks.first)} to {as_time(clicks.last)}."
    )
