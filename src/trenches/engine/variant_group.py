"""Variants that learn in one table, sharing each feature's look-up, key and counts."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from trenches import draws
from trenches.engine.ablations.transform import FeatureTransform
from trenches.engine.families.linear import counts, loop
from trenches.engine.families.linear.learner import Learner
from trenches.engine.scorer import Scorer
from trenches.engine.table.bloom import Bloom
from trenches.engine.table.table import Table
from trenches.features.rows import Features
from trenches.jit.lanes import WIDTH
from trenches.jit.memory import pooled
from trenches.keys.feature_keys import INTERCEPT
from trenches.schema.schema import Schema

Spread = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
"""`map`, perhaps over threads."""


class TrainingBatch(NamedTuple):
    """A batch, as a table takes it."""

    features: Features
    schema: Schema
    labels: np.ndarray
    weights: np.ndarray
    rows_before: int
    """How many rows the model has learned. One of weight 0 is not learned."""
    learns_all: bool

    @property
    def numbers(self) -> np.ndarray:
        """Each row's number in the model's life, from 1."""
        return self.rows_before + np.cumsum(self.weights > 0)


class VariantGroup(Scorer):
    def __init__(self, views: Sequence[FeatureTransform], expected: int = 0) -> None:
        self.views, self._settings = views, views[0].settings
        self.learners, self._of_variant = self._learners(views)
        self.rows = 0
        settings, rates = self._settings, {view.settings.rate for view in views}
        self._has_counts = "counts" in rates
        self._has_sightings = any(learner.needs_sightings for learner in self.learners)
        self._is_compact = settings.precision == "q2.13"
        self._counts = counts.MorrisCounts if self._is_compact else counts.ExactCounts
        first, *others = (list(learner.layout) for learner in self.learners)
        first += counts.layout(settings.precision) if self._has_counts else []
        self.table = Table(
            [first + list(counts.SIGHTINGS) * self._has_sightings, *others], expected
        )

        method, _, amount = (settings.inclusion or "").partition(":")
        self.bloom = Bloom(int(amount)) if method == "bloom" else None
        self._admitted_share = float(amount) if method == "poisson" else None
        # With inclusion, all signals count: a variant must not depend on what the others use.
        self._skips_signals = all(view.drops_signals for view in views) and not (
            method or settings.hash_bits
        )
        self._admits_all = not (
            method or self._skips_signals or self._has_counts or self._has_sightings
        )

    def _learners(
        self, views: Sequence[FeatureTransform]
    ) -> tuple[list[Learner], list[list[Learner]]]:
        learners: list[Learner] = []
        of_variant = []
        for view in views:
            bags = range(view.settings.bags)
            of_variant.append([Learner(view.settings, len(learners) + bag, bag) for bag in bags])
            learners += of_variant[-1]
        return learners, of_variant

    @property
    def nbytes(self) -> int:
        return self.table.nbytes + (self.bloom.filters.words.nbytes if self.bloom else 0)

    def learn(self, lesson: TrainingBatch, log_odds: np.ndarray, spread: Spread) -> np.ndarray:
        """Adds to each variant's `log_odds`. Returns the places of the features that woke."""
        first = self.views[0].apply(lesson.features, lesson.schema)
        self.table.favour(first.keys)
        slots = None if self._admits_all and lesson.learns_all else self._admit(first, lesson)
        shared = self._shared_rows(first, lesson, slots)
        slots, woken = self._learn_variant(0, first, lesson, shared, slots, log_odds)
        if len(self.views) == 1:
            return woken[:0] if self._settings.hash_bits else woken

        def learn_other(variant: int) -> np.ndarray:
            features = self.views[variant].apply(lesson.features, lesson.schema)
            return self._learn_variant(variant, features, lesson, shared, slots, log_odds)[1].copy()

        return np.concatenate([woken, *spread(learn_other, range(1, len(self.views)))])

    def _admit(self, features: Features, lesson: TrainingBatch) -> np.ndarray:
        wanted = (
            [] if lesson.learns_all else [np.repeat(lesson.weights > 0, np.diff(features.offsets))]
        )
        if self._skips_signals:
            used = np.any([view.used(lesson.schema) for view in self.views], axis=0)
            wanted.append(used[features.signals])
        if self._admitted_share is not None:
            is_drawn = self._noise("inclusion", features, lesson) < self._admitted_share
            wanted.append(is_drawn | (features.keys == INTERCEPT))
        mask = functools.reduce(np.logical_and, wanted) if wanted else None
        return self.table.admit(features.keys, mask, self.bloom)

    def _noise(self, purpose: str, features: Features, lesson: TrainingBatch) -> np.ndarray:
        salt = draws.salt_of(self._settings.seed, purpose)
        return draws.for_features(salt, lesson.numbers, features.offsets, features.keys)

    def _shared_rows(self, features: Features, lesson: TrainingBatch, slots: Any) -> loop.Rows:
        """Count the rows, once for all variants."""
        offsets, size = features.offsets, len(features.keys)
        before = after = sightings = None
        if self._has_counts:
            before, after = pooled((2, size), np.float64)
            noise = self._noise("counts", features, lesson) if self._is_compact else None
            field = self.table.field("non_clicks", self._counts)
            counts.count_rows(
                field, offsets, slots, lesson.labels, lesson.weights, noise, before, after
            )
        if self._has_sightings:
            sightings, field = pooled(size, np.float64), self.table.field("sightings")
            counts.count_sightings(field, offsets, slots, lesson.weights, sightings)
        noise = self._noise("rounding", features, lesson) if self._is_compact else None
        return loop.Rows(
            offsets,
            lesson.labels,
            lesson.weights,
            features.values,
            None,
            before,
            after,
            sightings,
            noise,
        )

    def _learn_variant(
        self,
        variant: int,
        features: Features,
        lesson: TrainingBatch,
        rows: loop.Rows,
        slots: Any,
        log_odds: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        learners, settings = self._of_variant[variant], self.views[variant].settings
        if variant:
            rows = rows._replace(values=features.values)
        if self._has_sightings and not learners[0].needs_sightings:
            rows = rows._replace(sightings=None)
        if settings.rate == "global":
            after = np.repeat(lesson.numbers.astype(float), np.diff(rows.offsets))
            rows = rows._replace(n_before=after, n_after=after)  # Only ogd, which reads one.
        elif self._has_counts and settings.rate != "counts":
            rows = rows._replace(n_before=None, n_after=None)
        if len(learners) == 1 and not settings.dropout:
            return learners[0].learn(self.table, rows, features.keys, slots, log_odds[variant])

        of_bags, woken = np.tile(log_odds[variant], (len(learners), 1)), []
        for learner, out in zip(learners, of_bags, strict=True):
            own = learner.own_rows(rows, features.keys, lesson.numbers)
            slots, places = learner.learn(self.table, own, features.keys, slots, out)
            woken.append(places.copy())
        log_odds[variant] = of_bags.mean(axis=0)
        return slots, np.concatenate(woken)

    def weights(
        self, slots: np.ndarray, variant: int, roots: np.ndarray | None = None
    ) -> np.ndarray:
        first, *others = self._of_variant[variant]
        n = self._given_n(slots, variant)
        weights = first.read(self.table, slots, n, roots)
        if others:
            weights = (weights + sum(bag.read(self.table, slots, n) for bag in others)) / (
                1 + len(others)
            )
        if dropout := first.settings.dropout:
            weights *= np.where(self.table.column("key")[slots] == INTERCEPT, 1, 1 - dropout)
        return weights

    def weights_and_roots(
        self, keys: np.ndarray, slots: np.ndarray, variant: int
    ) -> tuple[np.ndarray, np.ndarray]:
        roots = pooled(len(slots) + WIDTH, np.float64)
        weights = self.weights(slots, variant, roots)
        for bag in self._of_variant[variant][1:]:  # Those that lack a feature have its n at 0.
            own = np.zeros_like(roots)
            bag.read(self.table, slots, self._given_n(slots, variant), own)
            np.fmax(roots, own, out=roots)
        return weights, roots[: len(slots)]

    def _given_n(self, slots: np.ndarray, variant: int) -> np.ndarray | None:
        rate = self.views[variant].settings.rate
        if rate != "counts":
            return np.full(len(slots), float(self.rows)) if rate == "global" else None
        n = pooled(len(slots), np.float64)
        counts.read_n(self.table.field("non_clicks", self._counts), slots, n)
        return n

    def nonzero(self, variant: int) -> int:
        first, *others = self._of_variant[variant]
        return (
            sum(len(keys) for keys, _ in self.nonzero_weights(variant)) if others else first.nonzero
        )

    @property
    def tallies(self) -> list[int]:
        """The counts of non-zero weights that it keeps up as it learns."""
        return [learner.nonzero for learner in self.learners]

    def restore_tallies(self, tallies: list[int]) -> None:
        for learner, count in zip(self.learners, tallies, strict=True):
            learner.nonzero = count

    def copy_variant(self, variant: int, alone: "VariantGroup") -> None:
        """Fill an empty group of just that variant."""
        names = {name: name for name in alone.table.column_types}
        for ours, theirs in zip(self._of_variant[variant], alone.learners, strict=True):
            names |= {a: b for (a, _), (b, _) in zip(theirs.layout, ours.layout, strict=True)}
            theirs.nonzero = ours.nonzero
        for _, slots in self.table.ranges():
            alone.table.insert({new: self.table.column(old)[slots] for new, old in names.items()})
        alone.rows, alone.bloom = self.rows, self.bloom
