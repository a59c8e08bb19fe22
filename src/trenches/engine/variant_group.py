"""Variants that learn in one table, sharing each feature's id and counts."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from trenches import draws
from trenches.engine import counts
from trenches.engine.ablations.transform import FeatureTransform
from trenches.engine.factors.machine import FactorMachine
from trenches.engine.family import Family, TrainingBatch
from trenches.engine.family_kinds import family_of, linear_part
from trenches.engine.linear.coefficients import Coefficients
from trenches.engine.linear.linear import Linear
from trenches.engine.retired import Retired
from trenches.engine.scorer import Scorer
from trenches.engine.upkeep import bound
from trenches.engine.upkeep.forgetting import Forgetting
from trenches.engine.vocabulary import tags
from trenches.engine.vocabulary.bloom import Bloom
from trenches.engine.vocabulary.table import Found, Table
from trenches.engine.vocabulary.vocabulary import ALL_WANTED
from trenches.features.cells.numbering import numbered
from trenches.features.cells.rows import ABSENT
from trenches.keys.feature_keys import INTERCEPT
from trenches.settings.rules import RULES

_NAMED = "named"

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
        first, *others = (own for each in dict.fromkeys(self.families) for own in each.layouts)
        layouts = [first, *[counts.layout(settings.precision)] * self._has_counts]
        layouts += [*[counts.SIGHTINGS] * self._has_sightings, *others]
        layouts += [bound.LAYOUT] if settings.max_features else []
        self._has_names = settings.names and not settings.hash_bits
        if self._has_names:
            self.table = Table([*layouts, tags.LAYOUT], expected, unsaved=[[(_NAMED, "?")]])
        else:
            self.table = Table(layouts, expected)
        self.has_untagged = False
        """Whether it was loaded with features that have no tag."""
        most, forgets = settings.max_features, any(each.half_life for each in variants)
        self.bound = bound.Bound(self.table, self.coefficients, most) if most else None
        self.forgetting = Forgetting(self.table, self.coefficients) if forgets else None
        self.removed = 0
        """How many features have left the table since their names were last dropped."""

        method, _, amount = (settings.inclusion or "").partition(":")
        self.bloom = Bloom(int(amount)) if method == "bloom" else None
        self._admitted_share = float(amount) if method == "poisson" else None
        # With inclusion, all signals count: a variant must not depend on what the others use.
        self._skips_signals = all(each.drops_signals for each in transforms) and not (
            method or settings.hash_bits
        )

    def _new_families(self) -> list[Family]:
        firsts = itertools.accumulate((each.settings.bags for each in self.transforms), initial=0)
        return [
            family_of(t.settings, first) for t, first in zip(self.transforms, firsts, strict=False)
        ]

    def retire(self, variant: int) -> None:
        """Drop all that a variant has learned, for good."""
        family = self.families[variant]
        for layout in family.layouts:
            self.table.drop(layout)
        for bag in bags_of(family):
            self.coefficients.remove(bag)
        self.families = [Retired(f.settings) if f is family else f for f in self.families]
        if self.forgetting:
            progress = self.forgetting.progress
            self.forgetting = Forgetting(self.table, self.coefficients)
            self.forgetting.restore(progress)

    @property
    def nbytes(self) -> int:
        return self.table.nbytes + (self.bloom.filters.words.nbytes if self.bloom else 0)

    def learn(self, batch: TrainingBatch, log_odds: np.ndarray, spread: Spread) -> np.ndarray:
        """Add to each variant's `log_odds`, learn, and return the places of features to be named.

        Features leave the table between rows that do not depend on where the batch ends.
        """
        if not (self.forgetting or self.bound):
            return self._learn_whole(batch, log_odds, spread)
        batch = self.forgetting.timed(batch) if self.forgetting else batch
        gained, start, rows = [np.empty(0, np.int64)], 0, len(batch.labels)
        while start < rows:
            if self.bound:
                batch = self.bound.looked_up(batch)
            piece, kept = self._next_piece(batch, start)
            stop = start + len(piece.labels)
            own = log_odds[:, start:stop].copy()
            places = self._learn_whole(piece, own, spread)
            gained.append(
                batch.features.offsets[start] + (places if kept is None else kept[places])
            )
            log_odds[:, start:stop], start = own, stop
            if self.forgetting:
                self.forgetting.move_to(piece.clock[:, -1])
                self.remove(self.forgetting.faded_ids(self.rows))
        return np.concatenate(gained)

    def _next_piece(
        self, batch: TrainingBatch, start: int
    ) -> tuple[TrainingBatch, np.ndarray | None]:
        """Make the table ready for row `start`, and return the rows that it can then learn at once.

        If that is one row with features left out, the second result has the places of the others.
        """
        stop = len(batch.labels)
        if self.forgetting:
            self.forgetting.move_to(batch.clock[:, start])
            stop = self.forgetting.steady_rows(batch, start, stop, self.rows)
        if self.bound:
            stop = self.bound.rows_that_fit(batch, start, stop)
        if not self.bound or stop > start:
            return batch.part(start, stop), None
        self.remove(self.bound.evicted_ids())
        row = batch.part(start, start + 1)
        kept = self.bound.kept_places(row.features)
        features = row.features.only(kept)
        return row._replace(
            features=features, tags=lambda at: row.tags(kept[at]), lookup=None
        ), kept

    def remove(self, is_removed: np.ndarray | None) -> None:
        """Take the marked ids out of the table, with their vectors."""
        if is_removed is None:
            return
        ids = np.flatnonzero(is_removed).astype(np.uint32)
        for each in self.coefficients:
            each.nonzero -= int(np.count_nonzero(each.read(Found(self.table, ABSENT, ids))[0]))
        self.table.remove(is_removed)
        self.removed += len(ids)
        for family in self.families:
            if isinstance(family, FactorMachine) and family.vectors:
                family.vectors.keep(self.table.column(family.column))
        if self.bloom:
            self.bloom.count_removed(len(ids))

    def _learn_whole(
        self, batch: TrainingBatch, log_odds: np.ndarray, spread: Spread
    ) -> np.ndarray:
        """Give the batch's new features their ids, and learn."""
        batch = batch._replace(rows_before=self.rows)
        if self._settings.hash_bits:
            batch = batch._replace(features=self.transforms[0].apply(batch.features, batch.schema))
        keys, lookup, vocabulary = batch.features.keys, batch.lookup, self.table.vocabulary
        if lookup is None or not vocabulary.is_current(lookup):
            lookup = vocabulary.look_up(keys)
        new = self.table.add(keys, lookup, self._wanted(batch, lookup.missed), self.bloom)
        found = Found(self.table, keys, lookup.ids)
        self.mark(found, new, batch.tags)
        gained = self.learn_on(found, batch, log_odds, spread)
        self.rows += int(np.count_nonzero(batch.weights))
        return self._unnamed(found, gained) if self._has_names else gained[:0]

    def _wanted(self, batch: TrainingBatch, places: np.ndarray) -> np.ndarray:
        """Return whether each of some sightings of new features may bring its feature in."""
        if not self._skips_signals and self._admitted_share is None and batch.weights.all():
            return ALL_WANTED
        features = batch.features.only(places)
        wanted = np.repeat(batch.weights > 0, np.diff(features.offsets))
        if self._skips_signals:
            used = np.any([each.used(batch.schema) for each in self.transforms], axis=0)
            wanted &= used[features.signals]
        if self._admitted_share is not None:
            drawn = self._noise("inclusion", batch._replace(features=features))
            wanted &= (drawn < self._admitted_share) | (features.keys == INTERCEPT)
        return wanted

    def mark(
        self, found: Found, new: np.ndarray, tags_at: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        """Note which signal the features at the `new` places are of, and that all have been seen."""
        if self._has_names:
            if self.has_untagged:
                new = np.flatnonzero((found.read(tags.TAG) == tags.UNKNOWN) & (found.ids != 0))
            self.table.column(tags.TAG)[found.ids[new]] = tags_at(new)
        if self.bound:
            self.bound.mark_seen(found.ids)

    def learn_on(
        self, found: Found, batch: TrainingBatch, log_odds: np.ndarray, spread: Spread
    ) -> np.ndarray:
        """Learn rows whose features have their ids. Return the places where one gained a weight."""
        batch = self._counted(found, batch)

        def learn_variant(variant: int) -> np.ndarray:
            own, transform = batch, self.transforms[variant]
            if transform.rescales and not self._settings.hash_bits:
                own = batch._replace(features=transform.rescaled(batch.features, batch.schema))
            return self.families[variant].learn(found, own, log_odds[variant])

        if len(self.families) == 1:
            return learn_variant(0)
        return np.concatenate(list(spread(learn_variant, range(len(self.families)))))

    def _unnamed(self, found: Found, gained: np.ndarray) -> np.ndarray:
        """Return one of the places for each feature that still has a weight and has no name yet."""
        is_named = self.table.column(_NAMED)
        gained = gained[~is_named[found.ids[gained]]]
        if not len(gained):
            return gained
        gained = gained[numbered(found.keys[gained])[2][1:]]
        own = found.at(gained)
        columns = [c for each in dict.fromkeys(self.families) for c in each.serving_columns(own)]
        gained = gained[np.any(columns, axis=0)]
        is_named[found.ids[gained]] = True
        return gained

    def _noise(self, purpose: str, batch: TrainingBatch) -> np.ndarray:
        salt = draws.salt_of(self._settings.seed, purpose)
        return draws.for_features(salt, batch.numbers, batch.features.offsets, batch.features.keys)

    def _counted(self, found: Found, batch: TrainingBatch) -> TrainingBatch:
        """Return the batch with the counts and the noise that all variants share."""
        offsets = batch.features.offsets
        if self._has_counts:
            noise = self._noise("counts", batch) if self._is_compact else ABSENT
            before, after = counts.count_labels(found, offsets, batch.labels, batch.weights, noise)
            batch = batch._replace(n_before=before, n_after=after)
        if self._has_sightings:
            batch = batch._replace(sightings=counts.count_sightings(found, offsets, batch.weights))
        return batch._replace(noise=self._noise("rounding", batch)) if self._is_compact else batch

    def nonzero(self, variant: int) -> int:
        bags = bags_of(self.families[variant])
        if len(bags) <= 1 and not any(each.half_life for each in bags):
            return sum(each.nonzero for each in bags)
        weights = self.families[variant].weights  # A weight can fade to 0 without being learned.
        return int(np.count_nonzero(self.table.by_id(lambda found: weights(found) != 0)))

    @property
    def tallies(self) -> list[int]:
        """The counts of non-zero weights that it keeps up as it learns."""
        return [0 if each.half_life else each.nonzero for each in self.coefficients]

    def restore_tallies(self, tallies: list[int]) -> None:
        for each, count in zip(self.coefficients, tallies, strict=True):
            each.nonzero = count

    def recount(self) -> None:
        """Count the non-zero weights again, after the state has been written from outside."""
        for each in self.coefficients:
            weights = self.table.by_id(lambda found, own=each: own.read(found)[0] != 0)  # type: ignore[misc]
            each.nonzero = int(np.count_nonzero(weights))

    def copy_variant(self, variant: int, alone: "VariantGroup") -> None:
        """Fill an empty group that has just that variant."""
        names = {name: name for name in alone.table.record_type.names or ()}
        ours, theirs = self.families[variant], alone.families[0]
        for old, new in zip(ours.layouts, theirs.layouts, strict=True):
            names |= {a: b for (a, _), (b, _) in zip(new, old, strict=True)}
        alone.restore_tallies([bag.nonzero for bag in bags_of(ours)])
        for _, found in self.table.ranges():
            columns = found.columns()
            alone.table.insert({new: columns[old] for new, old in names.items()})
        alone.continue_from(self)

    def continue_from(self, other: "VariantGroup") -> None:
        """Take over all that another group holds besides its table."""
        self.rows, self.has_untagged = other.rows, other.has_untagged
        if self._settings.inclusion == other._settings.inclusion:
            self.bloom = other.bloom
        if self.bound and other.bound:
            self.bound.evictions = other.bound.evictions
        if self.forgetting and other.forgetting:
            self.forgetting.restore(dataclasses.replace(other.forgetting.progress))


def bags_of(family: Family) -> list[Coefficients]:
    linear = linear_part(family)
    return linear.bags if isinstance(linear, Linear) else []
