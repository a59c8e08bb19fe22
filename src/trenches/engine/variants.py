"""A model's variants, in as few tables as they can share."""

import functools
import itertools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Self

import numpy as np

from trenches.cells.coded_rows import CodedRows, FeatureNames
from trenches.engine.ablations.transform import FeatureTransform
from trenches.engine.families.family import Family, Terms, TrainingBatch
from trenches.engine.families.linear.loop import LARGEST_LOG_ODDS
from trenches.engine.scorer import Scorer, ServingTable
from trenches.engine.table.compact_roots import CompactRoots
from trenches.engine.table.table import WorkingSet
from trenches.engine.uncertainty import check_has_uncertainty, uncertainties
from trenches.engine.variant_group import Spread, VariantGroup
from trenches.errors import SettingsError
from trenches.schema.schema import Schema
from trenches.settings import Settings

_FEATURES_FOR_THREADS = 2**15


class Learned(NamedTuple):
    log_odds: np.ndarray
    """For each variant and row, from before the row was learned."""
    gained: np.ndarray
    """The codes of the features that have gained a weight."""


class Scored(NamedTuple):
    log_odds: np.ndarray
    """For each variant and row. The other fields are for the first variant."""
    features: CodedRows
    """As the variant sees them."""
    working: WorkingSet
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
        transforms = [
            FeatureTransform(each, settings.has_intercept) for each in settings.of_variants.values()
        ]
        exact = [
            number
            for number, transform in enumerate(transforms)
            if not transform.settings.hash_bits
        ]
        members = [exact] * bool(exact) + [[n] for n in range(len(transforms)) if n not in exact]
        kind = VariantGroup
        if settings.shared_value:
            from trenches.engine.shared_value import SharedValue as kind
        sizes = itertools.chain(expected, itertools.repeat(0))
        return cls([kind([transforms[n] for n in each], next(sizes)) for each in members], members)

    @classmethod
    def serving(cls, settings: Settings, expected: int) -> Self:
        return cls([ServingTable(settings, expected)], [[0]])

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

    def family(self, variant: int) -> Family:
        part, index = self._places[variant]
        return part.families[index]

    def learn(
        self,
        features: CodedRows,
        schema: Schema,
        labels: np.ndarray,
        weights: np.ndarray,
        initial: np.ndarray | None = None,
        threads: int = 1,
    ) -> Learned:
        """Predict each row, then learn from it. Its log-odds start from the `initial` ones."""
        log_odds = np.zeros((len(self._places), len(labels)))
        if initial is not None:
            log_odds += initial
        batch = TrainingBatch(features, schema, labels, weights, self.groups[0].rows)
        spread = spread_over(threads, len(features.codes))
        if len(self.groups) == 1:
            return Learned(log_odds, self.groups[0].learn(batch, log_odds, spread))
        gained = []
        for group, variants in zip(self.groups, self._members, strict=True):
            own = log_odds[variants]
            gained.append(group.learn(batch, own, spread))
            log_odds[variants] = own
        return Learned(log_odds, np.concatenate(gained))

    def score(
        self,
        features: CodedRows,
        schema: Schema,
        variants: Sequence[int],
        initial: np.ndarray | None,
        uncertain: bool = False,
    ) -> Scored:
        log_odds, gathered = np.zeros((len(variants), features.rows)), {}
        if initial is not None:
            log_odds += initial
        for place in reversed(range(len(variants))):
            part, index = self._places[variants[place]]
            seen, family = part.transforms[index].apply(features, schema), part.families[index]
            if part not in gathered:
                gathered[part] = part.table.gather(seen.keys)
            family.score(working := gathered[part], seen, log_odds[place])
        np.minimum(np.maximum(log_odds, -LARGEST_LOG_ODDS), LARGEST_LOG_ODDS, out=log_odds)
        doubts = uncertainties(seen, family.roots(working), family.settings) if uncertain else None
        return Scored(log_odds, seen, working, doubts)

    def explain(
        self, features: CodedRows, names: FeatureNames, schema: Schema, variant: int
    ) -> Terms:
        part, index = self._places[variant]
        seen = part.transforms[index].rescaled(features, schema)
        return part.families[index].explain(self._gather(features.keys, variant), seen, names)

    def weights_of(self, keys: np.ndarray, variant: int) -> np.ndarray:
        return self.family(variant).weights(self._gather(keys, variant))

    def _gather(self, keys: np.ndarray, variant: int) -> WorkingSet:
        part, index = self._places[variant]
        return part.table.gather(part.transforms[index].folded(keys))

    def check_has_uncertainty(self, variant: int) -> None:
        part, index = self._places[variant]
        check_has_uncertainty(part.families[index].settings)
        if isinstance(part, ServingTable) and part.family.compact_roots is None:
            raise SettingsError(
                "This serving model gives no uncertainty. Export the training model with --uncertainty."
            )

    def frozen(self, variant: int, uncertain: bool = False) -> "Engine":
        """Return a copy of one variant's non-zero weights."""
        part, index = self._places[variant]
        copy = ServingTable(part.transforms[index].settings, part.nonzero(index))
        for keys, weights in part.nonzero_weights(index):
            copy.table.insert({"key": keys, "weight": weights})
        if uncertain:
            self.check_has_uncertainty(variant)
            copy.family.compact_roots = _compact_roots(part, index)
        return Engine([copy], [[0]])

    def only(self, variant: int) -> "Engine":
        """Return a copy of one variant, which can go on learning in place of this engine."""
        part, index = self._places[variant]
        assert isinstance(part, VariantGroup)
        copy = Engine.learning(part.transforms[index].settings, [part.table.size])
        part.copy_variant(index, copy.groups[0])
        return copy


def _compact_roots(part: Scorer, variant: int) -> CompactRoots | None:
    if isinstance(part, ServingTable):
        return part.family.compact_roots
    family = part.families[variant]
    roots = CompactRoots(family.settings.beta, part.table.size)
    for _, working in part.table.ranges():
        roots.insert(working.keys, family.roots(working))
    return roots
