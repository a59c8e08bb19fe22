"""A model's variants, in as few tables as they can share."""

import functools
import itertools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Self

import numpy as np

from trenches.engine.ablations.transform import FeatureTransform
from trenches.engine.families.linear import loop
from trenches.engine.scorer import FixedWeights, Scorer
from trenches.engine.uncertainty import CompactRoots, check_has_uncertainty, uncertainties
from trenches.engine.variant_group import Spread, TrainingBatch, VariantGroup
from trenches.errors import SettingsError
from trenches.features.rows import Features
from trenches.schema.schema import Schema
from trenches.settings import Settings

_FEATURES_FOR_THREADS = 2**15


class Learned(NamedTuple):
    log_odds: np.ndarray
    """For each variant and row, from before the row was learned."""
    woken: np.ndarray
    """The places in the batch of features whose weight left zero."""


class Scored(NamedTuple):
    log_odds: np.ndarray
    features: Features
    """As the variant sees them."""
    slots: np.ndarray
    uncertainties: np.ndarray | None


def spread_over(threads: int, features: int) -> Spread:
    return _pool(threads).map if threads > 1 and features >= _FEATURES_FOR_THREADS else map


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)


class Engine:
    """The variants are numbered in the order of the settings."""

    def __init__(self, parts: Sequence[Scorer], members: Sequence[Sequence[int]]) -> None:
        """`members` are the variants in each part."""
        self.parts, self._members = parts, members
        places = {
            variant: (part, index)
            for part, variants in zip(parts, members, strict=True)
            for index, variant in enumerate(variants)
        }
        self._places = [places[variant] for variant in range(len(places))]
        self.groups = [part for part in parts if isinstance(part, VariantGroup)]

    @classmethod
    def learning(cls, settings: Settings, expected: Sequence[int] = ()) -> Self:
        """`expected` are the numbers of features in the tables."""
        views = [
            FeatureTransform(each, settings.has_intercept) for each in settings.of_variants.values()
        ]
        exact = [number for number, view in enumerate(views) if not view.settings.hash_bits]
        members = [exact] * bool(exact) + [[n] for n in range(len(views)) if n not in exact]
        kind = VariantGroup
        if settings.shared_value:
            from trenches.engine.families.linear.shared_value import SharedValue as kind
        sizes = itertools.chain(expected, itertools.repeat(0))
        return cls([kind([views[n] for n in each], next(sizes)) for each in members], members)

    @classmethod
    def serving(cls, settings: Settings, expected: int) -> Self:
        return cls([FixedWeights(settings, expected)], [[0]])

    @property
    def size(self) -> int:
        return sum(part.table.size for part in self.parts)

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.parts)

    def place(self, variant: int) -> tuple[Scorer, int]:
        return self._places[variant]

    def nonzero(self, variant: int) -> int:
        part, index = self._places[variant]
        return part.nonzero(index)

    def learn(
        self,
        features: Features,
        schema: Schema,
        labels: np.ndarray,
        weights: np.ndarray,
        bases: np.ndarray | None = None,
        threads: int = 1,
    ) -> Learned:
        log_odds = np.zeros((len(self._places), len(labels)))
        if bases is not None:
            log_odds += bases
        learned, first = np.count_nonzero(weights), self.groups[0]
        lesson = TrainingBatch(
            features, schema, labels, weights, first.rows, learned == len(labels)
        )
        if len(self.groups) == 1:
            first.rows += int(learned)
            return Learned(
                log_odds, first.learn(lesson, log_odds, spread_over(threads, len(features.keys)))
            )
        woken = []
        for group, variants in zip(self.groups, self._members, strict=True):
            own = log_odds[variants]
            woken.append(group.learn(lesson, own, spread_over(threads, len(features.keys))))
            log_odds[variants], group.rows = own, group.rows + int(learned)
        return Learned(log_odds, np.concatenate(woken))

    def score(
        self,
        features: Features,
        schema: Schema,
        variants: Sequence[int],
        bases: np.ndarray | None,
        uncertain: bool = False,
        favouring: bool = False,
    ) -> list[Scored]:
        scored, found = [], {}
        for variant in variants:
            part, index = self._places[variant]
            seen = part.views[index].apply(features, schema)
            if part not in found:
                if favouring:
                    part.table.favour(seen.keys)
                found[part] = part.table.find(seen.keys)
            log_odds = np.zeros(seen.rows) if bases is None else bases.copy()
            if uncertain:
                weights, roots = part.weights_and_roots(seen.keys, found[part], index)
                doubts = uncertainties(seen, roots, part.views[index].settings)
            else:
                weights, doubts = part.weights(found[part], index), None
            loop.score_rows(seen.offsets, weights, seen.values, log_odds)
            scored.append(Scored(log_odds, seen, found[part], doubts))
        return scored

    def check_has_uncertainty(self, variant: int) -> None:
        part, index = self._places[variant]
        check_has_uncertainty(part.views[index].settings)
        if isinstance(part, FixedWeights) and part.roots is None:
            raise SettingsError(
                "This serving model gives no uncertainty. Export the training model with --uncertainty."
            )

    def weights_of(self, keys: np.ndarray, variant: int) -> np.ndarray:
        part, index = self._places[variant]
        return part.weights(part.table.find(part.views[index].folded(keys)), index)

    def frozen(self, variant: int, uncertain: bool = False) -> "Engine":
        """A copy of one variant's non-zero weights."""
        part, index = self._places[variant]
        settings = part.views[index].settings
        copy = FixedWeights(settings, part.nonzero(index))
        for keys, weights in part.nonzero_weights(index):
            copy.table.insert({"key": keys, "weight": weights})
        if uncertain:
            self.check_has_uncertainty(variant)
            copy.roots = part.roots if isinstance(part, FixedWeights) else _roots_of(part, index)
        return Engine([copy], [[0]])

    def condensed(self, variant: int) -> "Engine":
        """`frozen`, for rows that are still hashed for all the variants."""
        part, index = self._places[variant]
        copy = self.frozen(variant)
        copy.parts[0].views = [part.views[index]]
        return copy

    def only(self, variant: int) -> "Engine":
        """A copy of one variant, which can go on learning in this one's stead."""
        part, index = self._places[variant]
        assert isinstance(part, VariantGroup)
        copy = Engine.learning(part.views[index].settings, [part.table.size])
        part.copy_variant(index, copy.groups[0])
        return copy


def _roots_of(part: Scorer, variant: int) -> CompactRoots:
    roots = CompactRoots(part.views[variant].settings.beta, part.table.size)
    for _, slots in part.table.ranges():
        keys = part.table.column("key")[slots]
        roots.insert(keys, part.weights_and_roots(keys, slots, variant)[1])
    return roots
