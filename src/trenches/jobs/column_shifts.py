"""Warns of columns whose share of missing or of unseen values is far from what it was in training."""

import math

import numpy as np

from trenches.errors import listed, quoted
from trenches.features.batch import Batch
from trenches.features.cells.numbering import numbered
from trenches.features.cells.rows import FeatureRows
from trenches.features.schema.schema import DEFAULT_NAMESPACE, OTHERS_TITLE, Schema
from trenches.features.schema.signals import used_signals
from trenches.jit import kernel
from trenches.keys.column_names import normal_name
from trenches.notices import Notices
from trenches.readers.sources.source import Source
from trenches.settings import Settings
from trenches.state.state import State

# What is counted for each column. The first four are what a model remembers. Its values are those
# of each batch's later half, and the new ones had not been seen before that half.
ROWS, EMPTY, LATER_VALUES, NEW, VALUES, UNSEEN = range(6)

# Each input's first rows are looked at, and after those one batch in so many. In the batches between,
# one row in so many is looked at for missing values.
_FIRST_ROWS, _BATCHES_APART, _ROWS_APART = 20_000, 32, 61
_FIRST_FEATURES = 2**22
_LONG_INPUT, _SPARSER = 1_000_000, 7
"""Past so many rows of an input, empty cells are counted in so many times fewer rows."""
_REMEMBERED_ROWS = 50_000
_SHARP_IN_MISSING, _SHARP_IN_UNSEEN, _NEARLY_ALL = 0.25, 0.4, 0.95
_FEWEST_VALUES = 20
_LEAST_SURPRISE = 7
"""In nats. By chance, about one input in 5,000 is this far off."""
_MOST_WARNINGS = 5
_MOST_NAMESPACES = 1000

Titles = tuple[str | None, ...]
"""By signal: its column's title, or None if it is no column that the model uses."""


class ColumnShifts:
    def __init__(
        self, state: State, notices: Notices, learns: bool = False, variant: int = 0
    ) -> None:
        self._state, self._notices, self._learns, self._variant = state, notices, learns, variant
        self._remembered = dict(state.history.column_counts)
        self._source: Source | None = None
        self._counts: dict[Titles, np.ndarray] = {}
        self._titles: tuple[Schema | None, Titles] = None, ()
        self._unseen_keys = np.empty(0, np.uint64)
        """Those that the model has learned since the input began."""
        self._rows = self._batches = self._features = 0
        self._warned: set[str] = set()

    def see(self, source: Source, batch: Batch) -> None:
        """Count a batch. Call this before the batch is learned."""
        if source is not self._source:
            self.report()
            self._source = source
            self._rows = self._batches = self._features = 0
            self._unseen_keys = self._unseen_keys[:0]
        is_among_first = self._rows < _FIRST_ROWS and self._features < _FIRST_FEATURES
        if batch.rows:
            features, titles = self._by_title(batch)
            counts = np.zeros((len(titles), 6))
            is_sampled = is_among_first or self._batches % _BATCHES_APART == 0
            step = 1 if is_sampled else _ROWS_APART
            step *= _SPARSER if self._rows > _LONG_INPUT and batch.rows > _ROWS_APART**2 else 1
            _count_empty(features, step, np.full(len(counts), -1), counts)
            if is_sampled:
                self._count_values(features, is_among_first, counts)
            if is_sampled and self._learns:
                self._remember(self._summed({titles: counts}))
            self._counts[titles] = self._counts.get(titles, 0) + counts
        self._rows, self._batches = self._rows + batch.rows, self._batches + 1
        self._features += len(batch.features.keys)

    def _by_title(self, batch: Batch) -> tuple[FeatureRows, Titles]:
        """Return the features with a signal for each namespace too, and the signals' titles."""
        schema, features, others = batch.schema, batch.features, batch.others
        if self._titles[0] is not schema:
            self._titles = schema, titles_of(schema, self._state.settings_of(self._variant))
        titles = self._titles[1]
        if not others or not 0 < len(others.names) <= _MOST_NAMESPACES:
            return features, titles
        numbers = others.numbers
        signals = np.where(numbers, numbers + np.uint16(len(titles) - 1), features.signals)
        named = (None if title == OTHERS_TITLE else title for title in titles)
        return features._replace(signals=signals), (
            *named,
            *(name or DEFAULT_NAMESPACE for name in others.names),
        )

    def _summed(self, counts: dict[Titles, np.ndarray]) -> dict[str, np.ndarray]:
        """Return each column's counts. A namespace is empty in the batches that do not have it."""
        found: dict[str, np.ndarray] = {}
        for titles, table in counts.items():
            for title, own in zip(titles, table, strict=True):
                if title is not None:
                    found[title] = found[title] + own if title in found else own
        if counts and (schema := self._titles[0]) and schema.sparse:
            rows = sum(table[0, ROWS] for table in counts.values())
            unnamed = self._remembered.keys() - {column.title for column in schema.columns}
            for title in sorted(unnamed | found.keys()):
                own = found[title] = found.get(title, np.zeros(6)).copy()
                own[[ROWS, EMPTY]] += rows - own[ROWS]
        return found

    def _count_values(
        self, features: FeatureRows, is_among_first: bool, counts: np.ndarray
    ) -> None:
        keys = features.keys
        is_unseen = is_new = _is_not_held(self._state, self._variant, keys)
        # With nothing remembered, there is nothing to compare the unseen values with.
        if self._learns and is_among_first and self._remembered:
            self._unseen_keys = known = np.union1d(self._unseen_keys, keys[is_new])
            numbers, distinct, _ = numbered(keys)
            is_unseen = (
                np.searchsorted(known, distinct, "right") > np.searchsorted(known, distinct)
            )[numbers]
        _count_values(features, _new_in_later_half(features, is_new), is_unseen, counts)
        if self._learns and not is_among_first:
            counts[:, VALUES:] = 0  # By now the model has learned the input's own values.

    def _remember(self, counts: dict[str, np.ndarray]) -> None:
        remembered, nothing = self._state.history.column_counts, [0] * VALUES
        new = np.reshape(list(counts.values()), (-1, 6))[:, :VALUES]
        older = np.reshape([remembered.get(name, nothing) for name in counts], new.shape)
        kept = 0.5 ** (new[:, ROWS, None] / _REMEMBERED_ROWS)
        remembered.update(zip(counts, (older * kept + new).round(2).tolist(), strict=True))

    def report(self) -> None:
        """Warn of the input that was seen last."""
        summed, self._counts = self._summed(self._counts), {}
        counts = {name: own.tolist() for name, own in summed.items()}
        source = f"{self._source.name}: " if self._source else ""
        is_empty = all(each[EMPTY] == each[ROWS] for each in counts.values())
        shifts, nearly_all = [], []
        shared = self._source.shared_columns if self._source else ()
        for name, own in counts.items():
            if name in self._warned or normal_name(name) in shared:
                continue
            if self._is_nearly_all_unseen(name, own):
                nearly_all.append(name)
            elif shift := self._in_missing(name, own, is_empty) or self._in_unseen(name, own):
                shifts.append((name, shift))
        self._warned.update(nearly_all, (name for name, _ in shifts))
        for name, shift in shifts[:_MOST_WARNINGS]:
            self._notices.warn(f"{source}column {quoted(name)} {shift}")
        if more := [name for name, _ in shifts[_MOST_WARNINGS:]]:
            self._notices.warn(f"{source}these columns have shifted too: {listed(more)}.")
        self._warn_of_nearly_all_unseen(nearly_all)
        if self._learns and not self._remembered:
            self._remembered = dict(self._state.history.column_counts)

    def _warn_of_nearly_all_unseen(self, names: list[str]) -> None:
        like_ids = [n for n in names if (self._usual_unseen(n) or 0) > 1 - _SHARP_IN_UNSEEN]
        others = [name for name in names if name not in like_ids]
        effect = "" if self._learns else ", and so add nothing,"
        for own, advice in (
            (others, "Are they spelled as they were in training?"),
            (like_ids, "Most were new in training too. Leave ids and dates out with --ignore."),
        ):
            if own:
                self._notices.warn(
                    f"Nearly all values are new to the model{effect} in {listed(own)}. {advice}"
                )

    def _in_missing(self, name: str, now: list[float], is_all_empty: bool) -> str | None:
        if not (then := self._remembered.get(name)):
            return None
        share, usual = now[EMPTY] / now[ROWS], then[EMPTY] / then[ROWS]
        if abs(share - usual) < _SHARP_IN_MISSING:
            return None
        if not (is_all_empty or _is_beyond_chance(now[EMPTY], now[ROWS], then[EMPTY], then[ROWS])):
            return None
        return (
            f"is missing in {share:.0%} of the rows, against {usual:.0%} in training. "
            "Predictions may be well off: check how the column is filled."
        )

    def _usual_unseen(self, name: str) -> float | None:
        then = self._remembered.get(name)
        return then[NEW] / then[LATER_VALUES] if then and then[LATER_VALUES] else None

    def _held_share(self, name: str) -> float:
        """Return the share of seen values to expect in the table. Some models hold only a part."""
        state = self._state
        if not (state.is_serving or state.settings.inclusion or state.settings.max_features):
            return 1.0
        share = state.history.weighted_shares.get(name, 0.0)
        return share if share >= 0.2 else 0.0

    def _is_nearly_all_unseen(self, name: str, now: list[float]) -> bool:
        usual = self._usual_unseen(name)
        if self._learns and (usual is None or usual > 1 - _SHARP_IN_UNSEEN):
            return False
        least = (1 - _NEARLY_ALL) * now[VALUES] * self._held_share(name)
        return bool(now[VALUES] >= _FEWEST_VALUES and now[VALUES] - now[UNSEEN] < least)

    def _in_unseen(self, name: str, now: list[float]) -> str | None:
        usual = self._usual_unseen(name)
        if usual is None or now[VALUES] < _FEWEST_VALUES:
            return None
        share, usual = now[UNSEEN] / now[VALUES], 1 - (1 - usual) * self._held_share(name)
        values = self._remembered[name][LATER_VALUES]
        if share - usual < _SHARP_IN_UNSEEN:
            return None
        if not _is_beyond_chance(now[UNSEEN], now[VALUES], usual * values, values):
            return None
        return (
            f"has values that are new to the model: {share:.0%}, against {usual:.0%} in training. "
            "Are they spelled as they were then?"
        )


def titles_of(schema: Schema, settings: Settings) -> Titles:
    used = used_signals(schema, settings)
    used[[schema.position_signal, schema.stage_signal]] = False
    own = (
        column.title if used[signal] and column.is_feature and column.holds else None
        for signal, column in enumerate(schema.columns, 1)
    )
    return None, *own, *[None] * len(schema.crosses)


def column_counts(state: State, variant: int, features: FeatureRows) -> np.ndarray:
    """Return, by signal, what is counted of some rows that are not learned."""
    counts = np.zeros((len(state.trained_schema.signal_names), 6))
    is_unseen = _is_not_held(state, variant, features.keys)
    _count_empty(features, 1, np.full(len(counts), -1), counts)
    _count_values(features, _new_in_later_half(features, is_unseen), is_unseen, counts)
    return counts


def _new_in_later_half(features: FeatureRows, is_new: np.ndarray) -> np.ndarray:
    """Mark those of the new features that the earlier half of the rows does not have."""
    places, is_later = np.flatnonzero(is_new), np.zeros(len(is_new), bool)
    numbers, _, firsts = numbered(features.keys[places])
    is_later[places] = places[firsts[numbers]] >= features.offsets[features.rows // 2]
    return is_later


def _is_not_held(state: State, variant: int, keys: np.ndarray) -> np.ndarray:
    with state.lock:
        part, index = state.engine.members.places[state.engine.mix(variant)[0][0]]
        return part.table.find(part.transforms[index].folded(keys)).ids == 0


def warn_of_empty_row(state: State, features: FeatureRows, notices: Notices) -> None:
    """Warn if a single row has no feature, where the rows of training had."""
    if features.signals.any():
        return
    shares = [each[EMPTY] / each[ROWS] for each in state.history.column_counts.values()]
    least = min(shares, default=0)
    if least < 0.5:
        then = f", against {least:.0%} for the fullest in training" if shares else ""
        notices.warn(
            f"Every column is missing in this row: 100%{then}. Its prediction may be well off.",
            about="empty row",
        )


def _is_beyond_chance(part: float, whole: float, usual_part: float, usual_whole: float) -> bool:
    share, usual = part / whole, (usual_part + 0.5) / (usual_whole + 1)
    pairs = (share, usual), (1 - share, 1 - usual)
    divergence = sum(now * math.log(now / then) for now, then in pairs if now > 0)
    return min(whole, usual_whole) * divergence > _LEAST_SURPRISE


@kernel
def _count_empty(
    features: FeatureRows, step: int, last_rows: np.ndarray, counts: np.ndarray
) -> None:
    """Count the rows, and estimate from one row in every `step` how many lack each signal."""
    rows = len(features.offsets) - 1
    for row in range(0, rows, step):
        for signal in features.signals[features.offsets[row] : features.offsets[row + 1]]:
            counts[signal, EMPTY] -= min(step, rows - row) * (last_rows[signal] != row)
            last_rows[signal] = row
    for signal in range(len(counts)):
        counts[signal, ROWS] = rows
        counts[signal, EMPTY] += rows


@kernel
def _count_values(
    features: FeatureRows, is_new: np.ndarray, is_unseen: np.ndarray, counts: np.ndarray
) -> None:
    later = features.offsets[(len(features.offsets) - 1) // 2]
    for i, signal in enumerate(features.signals):
        counts[signal, LATER_VALUES] += i >= later
        counts[signal, NEW] += is_new[i]
        counts[signal, VALUES] += 1
        counts[signal, UNSEEN] += is_unseen[i]
