"""The `leak` check: no column may give the label away.

It looks at a few windows of rows: the first, some ever further apart, and the last. A window has a
sample of the clicks and of the non-clicks, and stays open until it has enough clicks.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from trenches.checks import leak_signs
from trenches.checks.stopping import Guard
from trenches.errors import Place, quoted
from trenches.features.batch import Batch
from trenches.features.cells import parsing
from trenches.features.cells.rows import FeatureRows
from trenches.features.schema import schema
from trenches.features.schema.schema import Column, Schema
from trenches.keys.column_names import normal_name
from trenches.limits import FEWEST_ROWS
from trenches.readers.block import Block
from trenches.state.state import State

_CLICKS_IN_WINDOW, _MOST_NON_CLICKS, _NON_CLICKS_FOR_A_CLICK = 500, 2000, 10
_FEWEST_CLICKS = 10
_GROWTH, _LONGEST_GAP = 8, 4_000_000
_MOST_FEATURES = 500_000
_NAMES_OF_A_CLICK = ("click", "clicked", "is_click", "is_clicked")


class _Sample(NamedTuple):
    """Some rows of one batch."""

    features: FeatureRows
    """Its `signals` are the numbers of the suspects."""
    clicks: np.ndarray
    impressions: np.ndarray
    numbers: dict[int, np.ndarray]
    """The cells of the suspects that hold numbers."""


class Leak:
    def __init__(self, guard: Guard, state: State) -> None:
        self._guard = guard
        self.found: dict[str, str] = {}
        """What was seen of each leaking column, under a guard that cannot stop."""
        kinds = [name for kind in schema.KINDS for name in getattr(state.settings, kind)]
        self._meant = set(map(normal_name, kinds))
        self._is_on = guard.is_watching("leak")
        self._suspects = {"": 0}
        """The number of each column or namespace that is watched. The others share 0."""
        self._schema: Schema | None = None
        self._of_signals = np.empty(0, np.uint32)
        self._last: Batch | None = None
        self._is_last_sampled = False
        self._rows = self._next_window = 0
        self._empty_window()

    def _empty_window(self) -> None:
        self._samples: list[_Sample] = []
        self._clicks = self._clicks_judged = 0
        self._impressions = self._changes = self._changes_by_chance = 0.0

    def see(self, batch: Batch) -> None:
        if not self._is_on or not batch.rows:
            return
        if batch.schema is not self._schema:
            self._watch(batch.schema)
        is_due = self._rows >= self._next_window
        self._rows += batch.rows
        if is_due or batch.rows >= FEWEST_ROWS:
            self._last, self._is_last_sampled = batch, is_due
        if not is_due:
            return
        self._sample(batch)
        size = sum(len(each.features.keys) for each in self._samples)
        is_full = self._clicks >= _CLICKS_IN_WINDOW or size >= _MOST_FEATURES
        if (is_full or self._clicks >= 2 * self._clicks_judged) and self._judge() and is_full:
            self._empty_window()
            self._next_window = min(_GROWTH * self._rows, self._rows + _LONGEST_GAP)

    def finish(self) -> None:
        if self._last and not self._is_last_sampled:
            self._sample(self._last)
            self._is_last_sampled = True
        if self._clicks > self._clicks_judged:
            self._judge()

    def _watch(self, new: Schema) -> None:
        """Number the schema's suspects. A column that has just been filled opens a window."""
        before = len(self._suspects)
        crossed = {place for cross in new.crosses for place in cross}
        self._schema, self._of_signals = new, np.zeros(len(new.signal_names), np.uint32)
        for place, column in enumerate(new.columns):
            is_used = column.holds and (column.is_feature or place in crossed)
            if is_used and column.name != schema.OTHER_NAMESPACES:
                self._of_signals[place + 1] = self._number(column.name)
        if len(self._suspects) > before:
            self._next_window = 0
            if self._clicks_judged:
                self._empty_window()

    def _number(self, name: str) -> int:
        if normal_name(name) in self._meant:
            return 0
        name = name or schema.DEFAULT_NAMESPACE
        return self._suspects.setdefault(name, len(self._suspects))

    def _sample(self, batch: Batch) -> None:
        assert batch.targets is not None
        clicks, impressions = batch.targets.labels, batch.targets.impressions
        is_clicked = clicks > 0
        self._impressions += batch.rows if impressions is None else impressions.sum()
        self._changes += np.count_nonzero(is_clicked[1:] != is_clicked[:-1])
        self._changes_by_chance += 2 * batch.rows * is_clicked.var()
        most = max(100, _MOST_FEATURES * batch.rows // (5 * len(batch.base.features.keys) + 1))
        clicked = _spread(np.flatnonzero(is_clicked), min(most, _CLICKS_IN_WINDOW))
        if not len(clicked):
            return
        wanted = min(_NON_CLICKS_FOR_A_CLICK * len(clicked), _MOST_NON_CLICKS, 4 * most)
        rows = np.union1d(clicked, _spread(np.flatnonzero(~is_clicked), wanted))
        features, places = batch.base.features.take(rows)
        features = features._replace(signals=self._suspects_of(batch, places))
        block = (batch.respelled or batch.block).select(rows)
        numbers = {
            number: _numbers_in(block, column)
            for number, column in zip(
                self._of_signals[1:].tolist(), batch.schema.columns, strict=False
            )
            if number
            and not batch.schema.sparse
            and column.in_numbers
            and column.name in block.header
        }
        shown = np.ones(len(rows)) if impressions is None else impressions[rows]
        self._samples.append(_Sample(features, clicks[rows], shown, numbers))
        self._clicks += len(clicked)

    def _suspects_of(self, batch: Batch, places: np.ndarray) -> np.ndarray:
        signals, others = batch.base.features.signals[places], batch.base.others
        found = self._of_signals[signals]
        if others:
            found += np.array([0, *map(self._number, others.names)], np.uint32)[
                others.numbers[places]
            ]
        elif batch.schema.sparse:  # A matrix.
            found[signals > 0] = self._number("")
        return found

    def _judge(self) -> bool:
        """Stop at the window's first leak. Return whether it had enough rows to judge by."""
        if self._impressions < FEWEST_ROWS or self._clicks < _FEWEST_CLICKS:
            return False
        self._clicks_judged = self._clicks
        # In rows that are sorted by label, any column that moves with the rows looks like a leak.
        is_mixed = self._changes >= 0.2 * self._changes_by_chance
        for suspect, key, how in self._signs(is_mixed):
            name = list(self._suspects)[suspect]
            if suspect and name not in self.found:
                self._fail(name, key, how)
        return True

    def _signs(self, is_mixed: bool) -> Iterator[tuple[int, int, str]]:
        """Yield the suspect, the key of its feature or 0, and the words for each sign of a leak."""
        samples = self._samples
        clicks = np.concatenate([each.clicks for each in samples])
        impressions = np.concatenate([each.impressions for each in samples])
        has_counts = bool((impressions != 1).any())
        if not (has_counts or is_mixed):
            return
        for suspect in sorted({suspect for each in samples for suspect in each.numbers}):
            parts = [each.numbers.get(suspect, each.clicks * np.nan) for each in samples]
            numbers = np.concatenate(parts)
            if has_counts and leak_signs.repeats_the_clicks(numbers, clicks, impressions):
                yield suspect, 0, "it is worked out from the row's own clicks"
            if not has_counts and leak_signs.has_threshold(numbers, clicks > 0):
                yield suspect, 0, leak_signs.BY_THRESHOLD
        if not has_counts:
            features = FeatureRows.joined([each.features for each in samples])
            are_clicks = [normal_name(name) in _NAMES_OF_A_CLICK for name in self._suspects]
            yield from leak_signs.in_features(features, clicks > 0, np.array(are_clicks))

    def _fail(self, name: str, key: int, how: str) -> None:
        assert self._last is not None
        batch, what = self._last, f"column {quoted(name)}"
        remedy = f"leave it out with --ignore {quoted(name)}."
        if batch.schema.sparse:
            what = f"namespace {quoted(name)}"
            places = np.flatnonzero(batch.base.features.keys == np.uint64(key))
            if key and len(places):
                what = f"feature {quoted(batch.base.names(places)[0].as_py())} of {what}"
            is_whole = name == schema.DEFAULT_NAMESPACE
            remedy = "take it out of the rows." if is_whole else remedy
        seen = self.found[name] = f"{what} gives the label away: {how}."
        remedy = f"If it is not known when a row is predicted, {remedy}"
        self._guard.fail("leak", seen, remedy, Place(batch.block.header.source))


def _spread(rows: np.ndarray, most: int) -> np.ndarray:
    """Return at most so many of the rows, drawn in the same way in every run."""
    if len(rows) <= most:
        return rows
    return np.random.default_rng(0).choice(rows, most, replace=False)


def _numbers_in(block: Block, column: Column) -> np.ndarray:
    """Return a column's numbers, or NaN."""
    numbers = parsing.raw_numbers(block, block.header.index(column.name))
    return np.where(np.isinf(numbers), np.nan, numbers)
