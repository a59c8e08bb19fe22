"""What the recent requests for predictions held, from a sample that costs little time."""

import contextlib
import json
import os
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trenches import limits
from trenches.features.auctions import Auction
from trenches.features.schema.schema import Schema
from trenches.jobs.column_shifts import EMPTY, ROWS, UNSEEN, VALUES, column_counts, titles_of
from trenches.state.state import State

_HALF_LIFE_SECONDS = 60
_SHARE_OF_TIME, _SECONDS_SAVED_UP = 0.005, 10
_LEAST_ROWS = 0.01
"""When the rows have faded to fewer, there has been no traffic to speak of."""


class Sums(NamedTuple):
    at: float
    rows: float
    predicted: float
    titles: list[str]
    counts: np.ndarray
    """By column: rows with a value, values, and unseen values."""

    def faded(self, now: float) -> "Sums":
        kept = 0.5 ** (max(0, now - self.at) / _HALF_LIFE_SECONDS)
        return Sums(now, kept * self.rows, kept * self.predicted, self.titles, kept * self.counts)


class Shares(NamedTuple):
    mean_prediction: float | None
    missing: dict[str, float]
    unseen: dict[str, float]


class Traffic:
    """One thread counts. Processes that serve side by side share their sums through a `folder`."""

    def __init__(self, folder: Path | None = None) -> None:
        self._file = folder and folder / f"{os.getpid()}.traffic"
        self._sums = self._shared = Sums(0, 0, 0, [], np.zeros((0, 3)))
        self._schema: Schema | None = None
        self._signals: list[int] = []
        self._next_sample = 0.0

    def see(self, state: State, variant: int, auction: Auction, predicted: np.ndarray) -> None:
        started = time.monotonic()
        if started < self._next_sample:
            return
        sums, rows = self._sums_for(state, variant).faded(time.time()), len(predicted)
        counts = column_counts(state, variant, auction.features)
        if auction.context:
            counts += rows * column_counts(state, variant, auction.context)
        counts[:, ROWS] -= counts[:, EMPTY]
        self._sums = sums._replace(
            rows=sums.rows + rows,
            predicted=sums.predicted + float(predicted.sum()),
            counts=sums.counts + counts[self._signals][:, [ROWS, VALUES, UNSEEN]],
        )
        pause = min((time.monotonic() - started) / _SHARE_OF_TIME, 1)
        self._next_sample = max(self._next_sample, started - _SECONDS_SAVED_UP) + pause

    def _sums_for(self, state: State, variant: int) -> Sums:
        """Return the sums so far, or new ones for a model with other columns."""
        if state.schema is not self._schema:
            self._schema = state.trained_schema
            of_signals = titles_of(self._schema, state.settings_of(variant))
            self._signals = [n for n, each in enumerate(of_signals) if each][
                : limits.COLUMNS_IN_GAUGES
            ]
            titles = [str(of_signals[n]) for n in self._signals]
            if titles != self._sums.titles:
                return Sums(0, 0, 0, titles, np.zeros((len(titles), 3)))
        return self._sums

    def share(self) -> None:
        if self._file and (sums := self._sums) is not self._shared:
            with contextlib.suppress(OSError):
                draft = self._file.with_suffix(".draft")
                draft.write_text(json.dumps([*sums[:-1], sums.counts.tolist()]))
                draft.replace(self._file)
                self._shared = sums

    def shares(self) -> Shares:
        found = [self._sums]
        for file in set(self._file.parent.glob("*.traffic")) - {self._file} if self._file else ():
            *fields, counts = json.loads(file.read_text())
            found.append(Sums._make([*fields, np.array(counts)]))
        recent = [each.faded(time.time()) for each in found]
        recent = [each for each in recent if each.rows >= _LEAST_ROWS]
        columns: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(4))
        for each in recent:
            for title, own in zip(each.titles, each.counts, strict=True):
                columns[title] += [each.rows, *own]
        rows = sum(each.rows for each in recent)
        return Shares(
            sum(each.predicted for each in recent) / rows if rows else None,
            {title: max(0, round(1 - c[1] / c[0], 9)) for title, c in columns.items()},
            {title: c[3] / c[2] for title, c in columns.items() if c[2]},
        )
