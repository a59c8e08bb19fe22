"""A short way to the engine's kernels, for one row and a model that is one plain linear variant.

For one row, passing through `Engine`, a group and a family takes longer than the kernels do.
"""

from typing import Self

import numpy as np

from trenches.cells.coded_rows import ABSENT, CodedRows
from trenches.engine.families.linear import loop
from trenches.engine.families.linear.storage import Stored
from trenches.engine.rules import rule_of
from trenches.engine.table.table import WorkingSet
from trenches.engine.table.tags import TAG
from trenches.engine.variants import Engine
from trenches.jit.fixed_types import FixedTypes
from trenches.jit.lanes import WIDTH
from trenches.schema.schema import Schema
from trenches.settings import Settings
from trenches.settings.declared import DECLARED, is_stored

MOST_KEYS = 2**12
# Any other stored setting must have its default, so a new one takes the general way.
_FREE_SETTINGS = {
    "label", "weight", "time", "time_format", "query", "slice", "ignore", "categorical", "bucket",
    "buckets_per_octave", "numeric", "text", "cross", "alpha", "beta", "l1", "l2", "intercept",
    "names", "impressions", "subsample", "negative_rate", "seed", "prior",
}  # fmt: skip
_PLAIN_RECORDS = ("key", "z", "n"), ("key", "z", "n", TAG), ("key", "weight")


class PlainLinear:
    """Hold the state's lock, since it reuses its buffers. A row has at most MOST_KEYS keys."""

    def __init__(self, engine: Engine, settings: Settings) -> None:
        self._groups, self._table = engine.groups, engine.parts[0].table
        self._engine, self._tags = engine, engine.members.tags
        self._prior = engine.members.prior if settings.prior else None
        self._rule, self._power = rule_of(settings), settings.rate_power
        self._read, self._learn = FixedTypes(loop.read_weights), FixedTypes(loop.learn_rows)
        self._data = np.empty((MOST_KEYS, self._table.record_type.itemsize), np.uint8)
        self._slots = np.empty(MOST_KEYS, np.uint32)
        self._views: dict[int, tuple[WorkingSet, Stored]] = {}
        self._numbers = np.empty(4 * (MOST_KEYS + WIDTH))
        self._scratch = np.empty(2 * MOST_KEYS + WIDTH, np.uint32)
        self._label, self._weight, self._log_odds = np.empty((3, 1))

    @classmethod
    def of(cls, engine: Engine, settings: Settings) -> Self | None:
        """Return None unless the model is of that kind."""
        others = filter(is_stored, DECLARED.keys() - _FREE_SETTINGS)
        is_plain = all(getattr(settings, name) == DECLARED[name].default for name in others)
        has_plain_records = engine.parts[0].table.record_type.names in _PLAIN_RECORDS
        return cls(engine, settings) if is_plain and has_plain_records else None

    def score(self, row: CodedRows) -> float:
        """Return the log-odds that `Engine.score` would."""
        working, stored = self._views.get(len(row.keys)) or self._buffers_for(len(row.keys))
        self._table.gather_into(row.keys, False, working.data, working.slots)
        if self._groups:
            self._read.call(self._rule, self._power, stored, self._numbers)
        else:
            self._numbers[: len(row.keys)] = working.records["weight"]
        self._log_odds[0] = self._prior.log_odds if self._prior else 0
        loop.add_products(row, self._numbers, self._log_odds)
        return loop.clipped(self._log_odds.item()) + self._engine.shifts.item()

    def learn(self, row: CodedRows, schema: Schema, label: float, weight: float) -> np.ndarray:
        """Learn as `Engine.learn` would, with a weight above 0. Return the keys that gained one.

        The caller must also have the engine `follow` the row.
        """
        working, stored = self._views.get(len(row.keys)) or self._buffers_for(len(row.keys))
        self._table.gather_into(row.keys, True, working.data, working.slots)
        self._label[0], self._weight[0] = label, weight
        self._log_odds[0] = self._prior.learn_one(label, weight) if self._prior else 0
        rows = loop.RowArrays(
            row.offsets, row.codes, self._label, self._weight, row.values,
            ABSENT, ABSENT, ABSENT, ABSENT,
        )  # fmt: skip
        gained, lost = self._learn.call(
            self._rule, self._power, stored, self._numbers, self._scratch, rows, self._log_odds
        )
        self._groups[0].mark(working, self._tags.of_signals(schema).take(row.signals))
        self._table.write_back(working)
        self._groups[0].coefficients[0].nonzero += gained - lost
        self._groups[0].rows += 1
        return row.keys.take(self._scratch[:gained]) if gained else ABSENT

    def _buffers_for(self, keys: int) -> tuple[WorkingSet, Stored]:
        """Return views of the buffers for so many keys. The working set's own `keys` are unused."""
        data = self._data[:keys]
        working = WorkingSet(ABSENT, data, self._slots[:keys], self._table.record_type)
        self._views[keys] = (
            working,
            Stored(data, working.record_type[0].itemsize, True, False, ABSENT),
        )
        return self._views[keys]
