"""One set of coefficients in a table, with the rule that learns them: a variant, or one of its bags."""

import numpy as np

from trenches import draws
from trenches.engine.families.linear import loop, storage
from trenches.engine.rules import rule_of
from trenches.engine.table.probing import Search
from trenches.engine.table.table import Table
from trenches.jit.lanes import WIDTH
from trenches.jit.memory import aligned, pooled
from trenches.keys.feature_keys import INTERCEPT
from trenches.settings import Settings

_SHARE_IN_BAG = 0.75


class Learner:
    def __init__(self, settings: Settings, number: int, bag: int = 0) -> None:
        """Its `number` among the table's learners tells its columns from theirs."""
        self.settings, self.nonzero = settings, 0
        self._rule, self._bag = rule_of(settings), bag
        self._power = None if settings.rate_power == 0.5 else settings.rate_power
        self.needs_sightings = "min_count" in self._rule._fields
        has_n, suffix = settings.rate == "gradients", f".{number}" * (number > 0)
        self._column = self._rule.coefficient + suffix
        self.layout = storage.layout(settings.precision, self._column, f"n{suffix}" * has_n)
        self._store = storage.store_class(settings.precision, has_n)
        self._scratch = aligned(loop.SCRATCH_ROWS, 256)

    def own_rows(self, rows: loop.Rows, keys: np.ndarray, numbers: np.ndarray) -> loop.Rows:
        """Without the features that are outside its bag, or that dropout takes."""
        settings = self.settings
        is_intercept, values = keys == INTERCEPT, 1.0 if rows.values is None else rows.values
        if settings.bags > 1:
            drawn = draws.for_keys(draws.salt_of(settings.seed, f"bag {self._bag}"), keys)
            values = values * (is_intercept | (drawn < _SHARE_IN_BAG))
        if not settings.dropout:
            return rows._replace(values=values)
        salt = draws.salt_of(settings.seed, "dropout")
        drawn = draws.for_features(salt, numbers, rows.offsets, keys)
        return rows._replace(
            values=values * (is_intercept | (drawn >= settings.dropout)),
            shown=values * np.where(is_intercept, 1, 1 - settings.dropout),
        )

    def learn(
        self,
        table: Table,
        rows: loop.Rows,
        keys: np.ndarray,
        slots: np.ndarray | None,
        log_odds: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the slots and the places of the features whose weight left zero.

        Without `slots`, it admits every key as it goes, which hides the wait for memory.
        """
        if len(keys) + WIDTH > self._scratch.shape[1]:
            longest = np.diff(rows.offsets).max()
            if longest + WIDTH > self._scratch.shape[1]:
                self._scratch = aligned(loop.SCRATCH_ROWS, longest + WIDTH)
        outcome = loop.Outcome(log_odds, pooled(len(keys), np.int32), np.zeros(3, np.int64))

        def run(found: np.ndarray, search: Search | None) -> bool:
            store = table.field(self._column, self._store)
            return loop.learn_rows(
                self._rule, store, self._power, rows, self._scratch, outcome, found, search
            )

        if slots is None:
            slots = table.admit_during(keys, lambda search: run(search.slots, search))
        else:
            run(slots, None)
        _, woke, slept = outcome.tally.tolist()
        self.nonzero += woke - slept
        return slots, outcome.woken[:woke]

    def read(
        self, table: Table, slots: np.ndarray, n: np.ndarray | None, roots: np.ndarray | None = None
    ) -> np.ndarray:
        """The weights. `roots`, with room for WIDTH more, is filled with sqrt(n)."""
        out, store = pooled(len(slots) + WIDTH, np.float64), table.field(self._column, self._store)
        # Its own scratch, since a server reads the table out while it predicts.
        loop.read_state(self._rule, store, self._power, slots, n, np.empty(WIDTH), out, roots)
        return out[: len(slots)]
