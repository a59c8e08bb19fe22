"""Variants that learn in one table, sharing each feature's look-up, key and counts."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from trenches import draws
from trenches.cells.coded_rows import ABSENT
from trenches.engine import counts
from trenches.engine.ablations.transform import FeatureTransform
from trenches.engine.families.factors.machine import FactorMachine
from trenches.engine.families.family import Family, TrainingBatch
from trenches.engine.families.kinds import family_of, linear_part
from trenches.engine.families.linear.coefficients import Coefficients
from trenches.engine.families.linear.linear import Linear
from trenches.engine.families.linear.side_by_side import eights_of, learn_eight
from trenches.engine.scorer import Scorer
from trenches.engine.table import tags
from trenches.engine.table.admission import admitted_codes
from trenches.engine.table.bloom import Bloom
from trenches.engine.table.table import Table, WorkingSet
from trenches.engine.upkeep import bound
from trenches.engine.upkeep.forgetting import Forgetting
from trenches.jit.lanes import WIDTH
from trenches.keys.feature_keys import INTERCEPT, MISSING
from trenches.settings.rules import RULES

_REMOVED_AT_ONCE = 2**16

Spread = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
"""`map`, perhaps over threads."""


class VariantGroup(Scorer):
    def __init__(self, transforms: Sequence[FeatureTransform], expected: int = 0) -> None:
        self.transforms, self._settings, self.rows = transforms, transforms[0].settings, 0
        self.families = self._new_families()
        self.coefficients = [bag for each in dict.fromkeys(self.families) for bag in bags_of(each)]
        settings, variants = self._settings, [each.settings for each in transforms]
        self._has_counts = any(each.rate == "counts" for each in variants)
        self._has_sightings = any("min_count" in RULES[each.rule].settings for each in variants)
        self._is_compact = settings.precision == "q2.13"
        first, *others = (
            layout for each in dict.fromkeys(self.families) for layout in each.layouts
        )
        shared = [
            *(counts.layout(settings.precision) if self._has_counts else ()),
            *(counts.SIGHTINGS if self._has_sightings else ()),
        ]
        self._has_tags = settings.names and not settings.hash_bits
        layout = [*first, *shared, *(each for own in others for each in own)]
        layout += bound.LAYOUT if settings.max_features else []
        self.table = Table([*layout, *(tags.LAYOUT if self._has_tags else [])], expected)
        most, forgets = settings.max_features, any(each.half_life for each in variants)
        self.bound = bound.Bound(self.table, self.coefficients, most) if most else None
        self.forgetting = Forgetting(self.table, self.coefficients) if forgets else None
        self.removed = 0
        """How many features have left the table since their names were last dropped."""
        self._eights = {} if shared else eights_of(self.families, transforms)

        method, _, amount = (settings.inclusion or "").partition(":")
        self.bloom = Bloom(int(amount)) if method == "bloom" else None
        self._admitted_share = float(amount) if method == "poisson" else None
        # With inclusion, all signals count: a variant must not depend on what the others use.
        self._skips_signals = all(each.drops_signals for each in transforms) and not (
            method or settings.hash_bits
        )
        self._admits_all = not (method or self._skips_signals)

    def _new_families(self) -> list[Family]:
        firsts = itertools.accumulate((each.settings.bags for each in self.transforms), initial=0)
        return [
            family_of(t.settings, first) for t, first in zip(self.transforms, firsts, strict=False)
        ]

    @property
    def nbytes(self) -> int:
        return self.table.nbytes + (self.bloom.filters.words.nbytes if self.bloom else 0)

    def learn(self, batch: TrainingBatch, log_odds: np.ndarray, spread: Spread) -> np.ndarray:
        """Add to each variant's `log_odds`, learn, and return the codes that have gained a weight.

        Features leave the table between rows that do not depend on where the batch ends.
        """
        if not (self.forgetting or self.bound):
            return self._learn_whole(batch, log_odds, spread)
        batch = self.forgetting.timed(batch) if self.forgetting else batch
        gained, start, rows = [np.empty(0, np.uint32)], 0, len(batch.labels)
        while start < rows:
            piece, codes = self._next_piece(batch, start)
            own = log_odds[:, start : start + len(piece.labels)].copy()
            gained.append(codes[self._learn_whole(piece, own, spread)])
            log_odds[:, start : (start := start + len(piece.labels))] = own
            if self.forgetting:
                self.forgetting.move_to(piece.clock[:, -1])
                self.remove(self.forgetting.faded_slots(self.rows))
        return np.concatenate(gained)

    def _next_piece(self, batch: TrainingBatch, start: int) -> tuple[TrainingBatch, np.ndarray]:
        """Make the table ready for row `start`, and return the rows that it can then learn at once."""
        stop = len(batch.labels)
        if self.forgetting:
            self.forgetting.move_to(batch.clock[:, start])
            stop = self.forgetting.steady_rows(batch, start, stop, self.rows)
        if not self.bound:
            return batch.part(start, stop)
        if (end := self.bound.rows_that_fit(batch, start, stop)) > start:
            return batch.part(start, end)
        self.remove(self.bound.evicted_slots())
        row, codes = batch.take(np.array([start]))
        return self.bound.trimmed(row), codes

    def remove(self, is_removed: np.ndarray | None) -> None:
        """Take the features in the marked slots out of the table, with their vectors."""
        if is_removed is None:
            return
        slots = np.flatnonzero(is_removed).astype(np.uint32)
        for some in np.split(slots, range(_REMOVED_AT_ONCE, len(slots), _REMOVED_AT_ONCE)):
            working = self.table.at(some)
            for each in self.coefficients:
                each.nonzero -= int(np.count_nonzero(each.read(working)[0]))
        self.table.remove(is_removed)
        self.removed += len(slots)
        for family in self.families:
            if isinstance(family, FactorMachine) and family.vectors:
                family.vectors.keep(self.table.column(family.column))
        if self.bloom:
            self.bloom.count_removed(len(slots))

    def _learn_whole(
        self, batch: TrainingBatch, log_odds: np.ndarray, spread: Spread
    ) -> np.ndarray:
        """Gather the batch's working set, learn on it, and write it back."""
        batch = batch._replace(rows_before=self.rows)
        is_folded = bool(self._settings.hash_bits)
        if is_folded:
            batch = batch._replace(features=self.transforms[0].apply(batch.features, batch.schema))
        keys, learned = batch.features.keys, np.count_nonzero(batch.weights)
        if not self._admits_all or learned < len(batch.weights):
            batch, keys = self._admitted(batch)
        working = self.table.gather(keys, admits=True)
        gained = self.learn_on(working, batch, log_odds, spread)
        self.table.write_back(working)
        self.rows += int(learned)
        return gained[:0] if is_folded else gained

    def learn_on(
        self, working: WorkingSet, batch: TrainingBatch, log_odds: np.ndarray, spread: Spread
    ) -> np.ndarray:
        """Do the learning of `learn`, on a working set from anywhere."""
        self.mark(working, batch.tags)
        eights = {} if len(batch.impression_weights) else self._eights
        if self._has_counts or self._has_sightings or self._is_compact:
            batch = self._counted(working.records, batch)

        def learn_variant(variant: int) -> np.ndarray:
            if eight := eights.get(variant):
                return learn_eight(eight, working, batch, log_odds[variant : variant + WIDTH])
            own, transform = batch, self.transforms[variant]
            if transform.rescales and not self._settings.hash_bits:
                own = batch._replace(features=transform.rescaled(batch.features, batch.schema))
            return self.families[variant].learn(working, own, log_odds[variant])

        firsts = [
            n for n in range(len(self.families)) if not n % WIDTH or n - n % WIDTH not in eights
        ]
        if len(firsts) == 1:
            return learn_variant(0)
        return np.unique(np.concatenate(list(spread(learn_variant, firsts))))

    def mark(self, working: WorkingSet, own_tags: np.ndarray) -> None:
        """Note in the records which signal each feature is of, and that it has now been seen."""
        if self._has_tags:
            working.records[tags.TAG] = own_tags
        if self.bound:
            working.records[bound.SEEN] = self.bound.evictions.stamp

    def _admitted(self, batch: TrainingBatch) -> tuple[TrainingBatch, np.ndarray]:
        """Return the batch without the features that have not entered by their row, and their keys."""
        features = batch.features
        wanted = np.repeat(batch.weights > 0, np.diff(features.offsets))
        if self._skips_signals:
            used = np.any([each.used(batch.schema) for each in self.transforms], axis=0)
            wanted &= used[features.signals][features.codes]
        if self._admitted_share is not None:
            is_drawn = self._noise("inclusion", batch) < self._admitted_share
            wanted &= is_drawn | (features.keys == INTERCEPT)[features.codes]
        is_in = self.table.find(features.keys) != 0
        codes = admitted_codes(features.codes, features.keys, is_in, wanted, self.bloom)
        return batch._replace(admitted=codes), np.where(is_in, features.keys, MISSING)

    def _noise(self, purpose: str, batch: TrainingBatch) -> np.ndarray:
        offsets, codes, _, keys, _ = batch.features
        salt = draws.salt_of(self._settings.seed, purpose)
        return draws.for_features(salt, batch.numbers, offsets, codes, keys)

    def _counted(self, records: np.ndarray, batch: TrainingBatch) -> TrainingBatch:
        """Return the batch with the counts and the noise that all variants share."""
        features = batch.admitted_features
        if self._has_counts:
            before = counts.n_of(records)
            noise = self._noise("counts", batch) if self._is_compact else ABSENT
            after = counts.count_labels(records, features, batch.labels, batch.weights, noise)
            batch = batch._replace(n_before=before, n_after=after)
        if self._has_sightings:
            batch = batch._replace(
                sightings=counts.count_sightings(records, features, batch.weights)
            )
        return batch._replace(noise=self._noise("rounding", batch)) if self._is_compact else batch

    def nonzero(self, variant: int) -> int:
        first, *others = bags_of(self.families[variant])
        if not others and not first.half_life:
            return first.nonzero
        weights = self.families[variant].weights  # A weight can fade to 0 without being learned.
        return int(np.count_nonzero(self.table.by_slots(lambda working: weights(working) != 0)))

    @property
    def tallies(self) -> list[int]:
        """The counts of non-zero weights that it keeps up as it learns."""
        return [0 if each.half_life else each.nonzero for each in self.coefficients]

    def restore_tallies(self, tallies: list[int]) -> None:
        for each, count in zip(self.coefficients, tallies, strict=True):
            each.nonzero = count

    def recount(self) -> None:
        """Count the non-zero weights again, after the records have been written from outside."""
        for each in self.coefficients:
            weights = self.table.by_slots(lambda working, own=each: own.read(working)[0] != 0)  # type: ignore[misc]
            each.nonzero = int(np.count_nonzero(weights))

    def copy_variant(self, variant: int, alone: "VariantGroup") -> None:
        """Fill an empty group that has just that variant."""
        names = {name: name for name in alone.table.record_type.names or ()}
        ours, theirs = self.families[variant], alone.families[0]
        for old, new in zip(ours.layouts, theirs.layouts, strict=True):
            names |= {a: b for (a, _), (b, _) in zip(new, old, strict=True)}
        alone.restore_tallies([bag.nonzero for bag in bags_of(ours)])
        for _, working in self.table.ranges():
            alone.table.insert({new: working.records[old] for new, old in names.items()})
        alone.continue_from(self)

    def continue_from(self, other: "VariantGroup") -> None:
        """Take over all that another group holds besides its table."""
        self.rows = other.rows
        if self._settings.inclusion == other._settings.inclusion:
            self.bloom = other.bloom
        if self.bound and other.bound:
            self.bound.evictions = other.bound.evictions
        if self.forgetting and other.forgetting:
            self.forgetting.restore(dataclasses.replace(other.forgetting.progress))


def bags_of(family: Family) -> list[Coefficients]:
    linear = linear_part(family)
    assert isinstance(linear, Linear)
    return linear.bags
