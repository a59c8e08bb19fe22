"""The rows that the trees are fitted on: those that the frozen blend scored in the last stretches."""

from typing import NamedTuple

import numpy as np

from trenches.engine.level.fitting import balancing_shift

FACTS = np.dtype(
    [
        ("number", "<i8"),
        ("stretch", "<i8"),
        ("label", "<f4"),
        ("weight", "<f4"),
        ("log_odds", "<f4"),
    ]
)
"""A row's `stretch` is the number of rows before that stretch."""

_MOST_STRETCHES, _FEWEST_STRETCHES = 8, 3
_MOST_INPUTS = 2**25


class Rows(NamedTuple):
    inputs: np.ndarray
    """By row: each column's code, then each combination's two levels."""
    facts: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Rows":
        return Rows(self.inputs[rows], self.facts[rows])

    def up_to(self, number: int) -> "Rows":
        return self.take(slice(np.searchsorted(self.facts["number"], number, "right")))

    def centred_log_odds(self) -> np.ndarray:
        """Return the log-odds, shifted to predict each stretch's own clicks.

        Else the trees would learn the level that each stretch had by chance.
        """
        log_odds = self.facts["log_odds"].astype(float)
        labels, weights = self.facts["label"].astype(float), self.facts["weight"].astype(float)
        for stretch in np.unique(self.facts["stretch"]):
            rows = self.facts["stretch"] == stretch
            log_odds[rows] += balancing_shift(log_odds[rows], labels[rows], weights[rows])
        return log_odds


class Sample:
    def __init__(self, rows: Rows | None = None) -> None:
        self._pieces = [rows or Rows(np.empty((0, 0), np.int16), np.empty(0, FACTS))]

    def add(self, rows: Rows) -> None:
        self._pieces.append(rows)

    @property
    def rows(self) -> Rows:
        if len(self._pieces) > 1:
            self._pieces = [Rows(*map(np.concatenate, zip(*self._pieces, strict=True)))]
        return self._pieces[0]

    def drop_old_rows(self) -> None:
        """Make room for one more stretch."""
        rows = self.rows
        starts = np.unique(rows.facts["stretch"], return_index=True)[1][1 - _MOST_STRETCHES :]
        while len(starts) > _FEWEST_STRETCHES and rows.inputs[starts[0] :].size > _MOST_INPUTS:
            starts = starts[1:]
        if len(starts):
            self._pieces = [rows.take(slice(starts[0], None))]

    def rearrange(self, places: list[int]) -> None:
        """Keep the inputs at some places. Each -1 is a new input, which is 0 in the old rows."""
        inputs, facts = self.rows
        self._pieces = [Rows(np.pad(inputs, [(0, 0), (0, 1)]).take(places, axis=1), facts)]
