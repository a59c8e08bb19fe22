"""Finds the impressions whose labels the click log can tell, and checks that the logs fit together."""

import math
from typing import NamedTuple

from trenches.checks import unmatched
from trenches.checks.stopping import Guard
from trenches.checks.unmatched import Minutes, Span, as_time
from trenches.join.database import Database
from trenches.join.logs import Log
from trenches.join.rules import NEVER, TICKS_IN_SECOND

_DELAYS = """
    SELECT count(*), count(*) FILTER (delay > {wait}), coalesce(quantile_disc(delay, 0.95), 0)
    FROM decisions WHERE is_kept
"""
_CLICKS_BETWEEN = "SELECT count(DISTINCT id) FROM clicks WHERE tick BETWEEN {first} AND {last}"
_MINUTES = """
    SELECT floor(tick / {ticks_in_minute}) * 60 AS start, count(*), count(*) FILTER (delay <= {wait}),
        tick < {first_click} AS is_early, tick > {last} AS is_open
    FROM impressions LEFT JOIN decisions USING (place) WHERE is_kept IS NOT false
    GROUP BY start, is_early, is_open ORDER BY start, is_early DESC
"""
_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}


class Coverage(NamedTuple):
    """The click log covers the windows of the impressions from tick `first` to tick `last`."""

    first: int
    last: int
    before: Minutes
    covered: Minutes
    after: Minutes


def coverage(
    database: Database, impressions: Log, clicks: Log, wait: int, end: int, guard: Guard
) -> Coverage:
    """Check the labels in `decisions`, given that the click log is complete up to tick `end`."""
    _check_matches(database, impressions, clicks, wait, guard)
    query = _MINUTES.format(
        ticks_in_minute=60 * TICKS_IN_SECOND,
        wait=wait,
        first_click=clicks.first_tick,
        last=end - wait,
    )
    *columns, is_early, is_open = database.columns(query)
    minutes = Minutes(*columns)
    is_early = is_early & ~is_open
    is_cut = unmatched.starts_late(minutes.select(is_early), minutes.select(~is_early & ~is_open))
    is_before = is_early & is_cut
    covered = minutes.select(~is_before & ~is_open)
    unmatched.check_gaps(guard, covered)
    first = clicks.first_tick if is_cut else NEVER
    return Coverage(first, end - wait, minutes.select(is_before), covered, minutes.select(is_open))


def _check_matches(
    database: Database, impressions: Log, clicks: Log, wait: int, guard: Guard
) -> None:
    def clicks_between(first: int, last: int) -> int:
        return int(database.columns(_CLICKS_BETWEEN.format(first=first, last=last))[0][0])

    matched, late, delay = (int(each[0]) for each in database.columns(_DELAYS.format(wait=wait)))
    first, last = impressions.first_tick, impressions.last_tick
    spans = _span(impressions), _span(clicks)
    if not matched:
        unmatched.check_without_matches(guard, *spans, clicks_between(first, last + wait))
        return
    # Clicks that come sooner may be those of earlier impressions.
    due_from = first + max(wait, delay)
    if due_from <= max(last, clicks.first_tick):
        unmatched.check_share(guard, *spans, matched, clicks_between(due_from, last))
    if delay > wait:
        seen = f"{late:,} of {matched:,} clicks came later than --wait, and count as non-clicks."
        remedy = f"--wait {_duration(delay)} would hold 95% of the clicks."
        if late == matched:
            guard.fail("unmatched", seen, f"{remedy} Or do the logs' time zones differ?")
        elif 2 * late > matched:
            guard.notices.warn(f"Most clicks are late: {seen} {remedy}")
        else:
            guard.notices.note(f"{seen} {remedy}")


def _span(log: Log) -> Span:
    first, last = log.first_tick / TICKS_IN_SECOND, log.last_tick / TICKS_IN_SECOND
    return Span(log.name, log.rows, first, last)


def _duration(ticks: int) -> str:
    """Return a length of time as --wait takes it, rounded up."""
    seconds = ticks / TICKS_IN_SECOND
    unit = next((unit for unit, size in _UNITS.items() if seconds >= 5 * size), "s")
    return f"{math.ceil(seconds / _UNITS[unit])}{unit}"


def time_of(tick: int) -> str:
    return as_time(tick / TICKS_IN_SECOND)
