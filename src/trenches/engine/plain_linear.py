"""A short way to the engine's kernels, for one row and a model that is one plain linear variant.

For one row, passing through `Engine`, a group and a family takes longer than the kernels do.
"""

from typing import Self

import numpy as np

from trenches.engine.linear import holding, loop
from trenches.engine.linear.storage import Stored
from trenches.engine.rules import rule_of
from trenches.engine.variants import Engine
from trenches.engine.vocabulary import probing
from trenches.engine.vocabulary.bloom import NO_FILTERS, Filters
from trenches.engine.vocabulary.tags import TAG
from trenches.engine.vocabulary.vocabulary import NO_CACHE
from trenches.features.cells.rows import ABSENT, FeatureRows
from trenches.features.schema.schema import Schema
from trenches.jit import kernel
from trenches.jit.fixed_types import FixedTypes
from trenches.settings import Settings
from trenches.settings.declared import DECLARED, is_stored

MOST_KEYS = 2**12

# Any other stored setting must have its default, so a new one takes the general way.
_FREE_SETTINGS = {
    "label", "weight", "time", "time_format", "query", "slice", "ignore", "categorical", "bucket",
    "buckets_per_octave", "numeric", "text", "cross", "alpha", "beta", "l1", "l2", "intercept",
    "names", "impressions", "subsample", "negative_rate", "seed", "prior",
}  # fmt: skip
_NO_TAGS = np.empty((0, 2), np.uint8)
_PLAIN_RECORDS = ("key", "z", "n"), ("key", "z", "n", TAG), ("key", "weight")


class PlainLinear:
    """Hold the state's lock, since it reuses its buffers. A row has at most MOST_KEYS keys."""

    def __init__(self, engine: Engine, settings: Settings) -> None:
        self._engine, self._table = engine, engine.parts[0].table
        self._prior = engine.members.prior if settings.prior else None
        self._rule = rule_of(settings), settings.rate_power
        self._find, self._learn = FixedTypes(probing.find), FixedTypes(loop.learn_rows)
        self._score = FixedTypes(holding.score_rows if engine.groups else holding.add_products)
        self._admit, self._has_tags = FixedTypes(_admit_row), TAG in self._table
        self._ids, self._missed, self._gained = np.zeros((3, MOST_KEYS + 1), np.uint32)
        self._held = holding.Held.with_room(MOST_KEYS)
        self._label, self._weight, self._log_odds = np.empty((3, 1))

    @classmethod
    def of(cls, engine: Engine, settings: Settings) -> Self | None:
        """Return None unless the model is of that kind."""
        others = filter(is_stored, DECLARED.keys() - _FREE_SETTINGS)
        is_plain = all(getattr(settings, name) == DECLARED[name].default for name in others)
        has_plain_records = engine.parts[0].table.record_type.names in _PLAIN_RECORDS
        return cls(engine, settings) if is_plain and has_plain_records else None

    def score(self, row: FeatureRows) -> float:
        """Return the log-odds that `Engine.score` would."""
        self._find.call(*self._table.vocabulary.index, NO_CACHE, row.keys, self._ids, self._missed)
        self._log_odds[0] = self._prior.log_odds if self._prior else 0
        arrays = row.offsets, self._ids, row.values, self._log_odds
        if self._engine.groups:
            self._score.call(*self._rule, self._stored(), self._held, *arrays)
        else:
            self._score.call(
                self._table.records("weight").view(float)[:, 0], self._held.places, *arrays
            )
        return loop.clipped(self._log_odds.item()) + self._engine.shifts.item()

    def learn(self, row: FeatureRows, schema: Schema, label: float, weight: float) -> np.ndarray:
        """Learn as `Engine.learn` would, with a weight above 0. Return the keys that gained one.

        The caller must also have the engine `follow` the row.
        """
        group, vocabulary, ids = self._engine.groups[0], self._table.vocabulary, self._ids
        self._table.make_room(vocabulary.size + len(row.keys))
        while True:
            is_done, vocabulary.size = self._admit.call(
                *vocabulary.index, vocabulary.size, vocabulary.room, row, ids, self._missed,
                self._gained, NO_FILTERS, self._engine.members.tags.of_signals(schema),
                self._table.records(TAG) if self._has_tags else _NO_TAGS,
            )  # fmt: skip
            if is_done:
                break
            vocabulary.grow(len(row.keys))
        self._label[0], self._weight[0] = label, weight
        self._log_odds[0] = self._prior.learn_one(label, weight) if self._prior else 0
        rows = loop.RowArrays(
            row.offsets, ids, self._label, self._weight, row.values, ABSENT, ABSENT, ABSENT, ABSENT
        )
        changes = loop.Changes(np.zeros(2, np.int64), self._gained)
        self._learn.call(
            *self._rule, self._stored(), self._held, rows, changes, None, self._log_odds
        )
        gained, lost = changes.counts.tolist()
        group.coefficients[0].nonzero += gained - lost
        group.rows += 1
        return row.keys.take(self._gained[:gained]) if gained else ABSENT

    def _stored(self) -> Stored:
        return Stored(self._table.records("z"), True, False, ABSENT)


@kernel
def _admit_row(
    index: np.ndarray,
    homes: int,
    size: int,
    most: int,
    row: FeatureRows,
    ids: np.ndarray,
    places: np.ndarray,
    new: np.ndarray,
    filters: Filters,
    of_signals: np.ndarray,
    tags: np.ndarray,
) -> tuple[bool, int]:
    """Give a row's features ids and tags. Return whether the index had room, and its new size."""
    count = len(row.keys)
    for place in range(count):
        places[place] = place
    all_wanted = tags[0:0, 0]
    done, size = probing.add(
        index, homes, size, most, row.keys, ids, places[:count], all_wanted, filters, new
    )
    for place in range(done if len(tags) else 0):
        tag = of_signals[row.signals[place]]
        tags[ids[place], 0], tags[ids[place], 1] = tag, tag >> 8
    return done == count, size
