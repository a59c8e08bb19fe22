"""The blend's weights, fitted on what the members scored while they were frozen.

Progressive scores reward a member for following the last few minutes, which a saved model cannot do.
So life is cut into stretches. At the start of each, the members are copied. The copy scores a sample
of the stretch's rows, and at its end the weights are fitted on the last two stretches' scores.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trenches.engine.blend.fitting import Fit, fit
from trenches.engine.family import TrainingBatch
from trenches.engine.members import Members

FIRST_STRETCH, _LONGEST_STRETCH = 256, 2_000_000
_SHARE_OF_LIFE = 0.2
_ROWS_OF_A_LABEL = 12_000
"""About how many clicks of a stretch are scored at the most, and how many other rows."""


class FrozenScores(NamedTuple):
    """Some of a batch's rows, as the blend of the frozen members scored them."""

    rows: np.ndarray
    numbers: np.ndarray
    """Among all the rows learned."""
    weights: np.ndarray
    """They make up for the labels being sampled at different rates."""
    log_odds: np.ndarray
    end: int
    """The number of the stretch's last row."""


@dataclasses.dataclass
class Blend:
    weights: np.ndarray
    active: list[int]
    """The members that may have a weight."""
    rows: int = 0
    clicks: int = 0
    end: int = FIRST_STRETCH
    """The row with which this stretch ends."""
    steps: tuple[int, int] = (1, 1)
    """Every so many non-clicks, and clicks, one is scored."""
    frozen: Members | None = None
    older: np.ndarray = dataclasses.field(default_factory=lambda: np.empty((0, 0)))
    newer: list[np.ndarray] = dataclasses.field(default_factory=list)
    """Each scored row has its label, its weight, and each active member's log-odds."""

    @classmethod
    def of(cls, members: int) -> "Blend":
        return cls(np.full(members, 1 / members), list(range(members)))

    def score_frozen(self, batch: TrainingBatch, initial: np.ndarray | None) -> FrozenScores | None:
        """Count rows of this stretch that are about to be learned, and score some of them."""
        is_learned = batch.weights > 0
        is_click = is_learned & (batch.labels > 0)
        clicks, rows = self.clicks + is_click.cumsum(), self.rows + is_learned.cumsum()
        self.clicks, self.rows = (
            self.clicks + int(is_click.sum()),
            self.rows + int(is_learned.sum()),
        )
        steps = np.where(is_click, self.steps[1], self.steps[0])
        chosen = np.flatnonzero(
            is_learned & (np.where(is_click, clicks, rows - clicks) % steps == 0)
        )
        if not self.frozen or not len(chosen):
            return None
        is_all = len(chosen) == len(steps)
        features = batch.features if is_all else batch.features.take(chosen)[0]
        seen = self.frozen.see(features, batch.schema, range(len(self.active)))
        scores = self.frozen.score(seen, batch.schema, None if initial is None else initial[chosen])
        weights = (batch.weights * steps)[chosen]
        self.newer.append(np.vstack([batch.labels[chosen], weights, scores]).T)
        blended = functools.reduce(np.add, self.weights[self.active, None] * scores)
        return FrozenScores(chosen, rows[chosen], weights / min(self.steps), blended, self.end)

    def scored(self) -> np.ndarray:
        """Return the rows of this stretch that were scored."""
        self.newer = [np.concatenate([np.empty((0, 2 + len(self.active))), *self.newer])]
        return self.newer[0]

    def refit(self, favours_first: bool = False) -> Fit | None:
        """Fit the weights of the active members, if any row has been scored.

        With few rows they stay near equal ones, or near ones that give the first member half.
        """
        rows = np.concatenate(
            [self.older.reshape(-1, 2 + len(self.active)), self.scored()]
        ).T.copy()
        if not rows.shape[1]:
            return None
        usual = np.ones(len(self.active))
        if favours_first and self.active[0] == 0:
            usual[0] = max(1, len(self.active) - 1)
        found = fit(rows[2:], rows[0], rows[1], usual / usual.sum())
        self.weights = np.zeros(len(self.weights))
        self.weights[self.active] = found.weights
        return found

    def deactivate(self, member: int) -> None:
        column, rows = 2 + self.active.index(member), self.scored()
        self.older = np.delete(self.older.reshape(-1, rows.shape[1]), column, axis=1)
        self.newer, self.active = (
            [np.delete(rows, column, axis=1)],
            [m for m in self.active if m != member],
        )
        self.weights = np.bincount(self.active, minlength=len(self.weights)) / len(self.active)
        self.refit()

    def with_members(self, active: list[int], sources: Sequence[int | None]) -> "Blend":
        """Return it for other active members, each with the scores of the old one that it copies.

        One that starts from nothing would have scored a log-odds of 0. Without the scores, the next
        fit would have few rows, and would fall back to equal weights.
        """
        nothing = len(self.active)
        places = [self.active.index(each) if each in self.active else nothing for each in sources]
        older, newer = (
            np.pad(rows.reshape(-1, 2 + nothing), [(0, 0), (0, 1)]).take(
                [0, 1, *(2 + place for place in places)], axis=1
            )
            for rows in (self.older, self.scored())
        )
        return dataclasses.replace(self, active=active, older=older, newer=[newer])

    def start_stretch(self, members: Members, has_history: bool) -> None:
        length = min(max(FIRST_STRETCH, int(self.rows * _SHARE_OF_LIFE)), _LONGEST_STRETCH)
        others, clicks = (length * n / self.rows for n in (self.rows - self.clicks, self.clicks))
        self.steps = (
            math.ceil((others + 1) / _ROWS_OF_A_LABEL),
            math.ceil((clicks + 1) / _ROWS_OF_A_LABEL),
        )
        self.end, self.older, self.newer = self.rows + length, self.scored(), []
        self.frozen = None  # So that two copies never take memory at once.
        if len(self.active) > 1 or has_history:
            self.frozen = members.frozen(self.active)
