"""Gives rows' log-odds with each column in turn taken from other rows, the donors.

Only the terms that hold the column change, so all columns together cost a few predictions.
"""

import numpy as np

from trenches.engine.factors.machine import FactorMachine
from trenches.engine.family import Seen
from trenches.engine.history.columns import Cells
from trenches.engine.history.trees import HistoryTrees
from trenches.engine.linear.holding import LARGEST_LOG_ODDS, add_terms
from trenches.features.cells.rows import FeatureRows
from trenches.features.crosses import Crosser
from trenches.features.schema.schema import INTERCEPT_SIGNAL
from trenches.jobs.importance.sample import HeldRows
from trenches.state.state import State


class Swapper:
    def __init__(self, state: State, variant: int, width: int) -> None:
        """Results have `width` columns, numbered as in `HeldRows`. In column 0 nothing is swapped."""
        self._schema, self._members = state.trained_schema, state.engine.members
        self._mix, self._width = state.engine.mix(variant), width
        self._shift = state.engine.shifts[variant]
        self._trees = state.engine.trees_of(variant)
        self._crosser = Crosser.of(self._schema)
        self._crossed = sorted({place + 1 for cross in self._schema.crosses for place in cross})

    def log_odds(self, own: HeldRows, donors: HeldRows) -> np.ndarray:
        """Return them by row and column."""
        total = np.full((own.features.rows, self._width), self._shift)
        for member, share in self._mix:
            by = self._scored_anew if self._members.settings[member].normalize else self._changed
            total += share * np.clip(by(member, own, donors), -LARGEST_LOG_ODDS, LARGEST_LOG_ODDS)
        if self._trees:
            self._add_trees(self._trees, own, donors, total)
        return total

    def _add_trees(
        self, trees: HistoryTrees, own: HeldRows, donors: HeldRows, total: np.ndarray
    ) -> None:
        columns = trees.columns(self._schema)
        cells, others = columns.cells(own.features), columns.cells(donors.features)
        before = trees.forest.score(trees.inputs(cells))
        total += before[:, None]
        for column in trees.used_columns:
            is_swapped = np.arange(len(trees.seeds)) == column
            swapped = Cells(
                *(np.where(is_swapped, *both) for both in zip(others, cells, strict=True))
            )
            total[:, columns.signals[column]] += trees.forest.score(trees.inputs(swapped)) - before

    def _scored_anew(self, member: int, own: HeldRows, donors: HeldRows) -> np.ndarray:
        """A norm ties all of a row's terms together."""
        found = np.zeros((own.features.rows, self._width))
        for column in np.union1d(own.columns, donors.columns):  # The first is 0.
            rows = self._crosser.applied(_swapped(own, donors, column) if column else own.features)
            seen = self._members.see(rows, self._schema, [member])
            scores = self._members.score(seen, self._schema, own.facts["initial"])[0]
            found[:, column if column else slice(None)] = scores if column else scores[:, None]
        return found

    def _changed(self, member: int, own: HeldRows, donors: HeldRows) -> np.ndarray:
        (rows, before), (others, after) = (self._terms(member, each) for each in (own, donors))
        start = before.sum(axis=1) + own.facts["initial"]
        start += self._members.prior.log_odds if rows.family.settings.prior else 0
        changes = np.subtract(after, before, out=after)
        if isinstance(rows.family, FactorMachine):
            rows.family.score_pairs(rows, None, self._schema, start)
            rows.family.add_swapped_pairs(rows, others, self._schema, changes)
        if self._crossed:
            start += self._cross_terms(member, own.features, self._crosser.only_crosses())
        for column in self._crossed:
            crosser = self._crosser.only_crosses(column)
            changes[:, column] += self._cross_terms(member, _swapped(own, donors, column), crosser)
            changes[:, column] -= self._cross_terms(member, own.features, crosser)
        changes[:, INTERCEPT_SIGNAL] = 0
        return np.add(changes, start[:, None], out=changes)

    def _seen(self, member: int, features: FeatureRows) -> Seen:
        """Return rows as a member sees them, with no features merged even under `hash_bits`."""
        part, index = self._members.places[member]
        found = part.table.find(part.transforms[index].folded(features.keys))
        return Seen(
            part.families[index], part.transforms[index].rescaled(features, self._schema), found
        )

    def _terms(self, member: int, held: HeldRows) -> tuple[Seen, np.ndarray]:
        """Return the rows as seen, and the sum of their linear terms by row and column."""
        seen, rows = self._seen(member, held.features), held.features.rows
        terms = seen.family.weights(seen.found) * self._crosser.shown[held.features.signals]
        if len(seen.features.values):
            terms = terms * seen.features.values
        starts = np.repeat(np.arange(rows) * self._width, np.diff(seen.features.offsets))
        sums = np.bincount(starts + held.columns, terms, rows * self._width)
        return seen, sums.astype(float, copy=False).reshape(rows, self._width)

    def _cross_terms(self, member: int, features: FeatureRows, crosser: Crosser) -> np.ndarray:
        seen, out = self._seen(member, crosser.applied(features)), np.zeros(features.rows)
        add_terms(seen.features.offsets, seen.family.weights(seen.found), seen.features.values, out)
        return out


def _swapped(own: HeldRows, donors: HeldRows, column: int) -> FeatureRows:
    """Return the rows with one column's features taken from the donors."""
    both = FeatureRows.joined([own.features, donors.features])
    rows, count = both.rows_of(np.arange(len(both.keys))), own.features.rows
    is_swapped = np.append(own.columns, donors.columns) == column
    places = np.flatnonzero(is_swapped == (rows >= count))
    places = places[np.argsort(rows[places] % count, kind="stable")]
    offsets = np.append(0, np.bincount(rows[places] % count, minlength=count).cumsum())
    return both.at(places, offsets)
