"""What predicting needs: a table, and for each of its variants a transform and a family."""

from collections.abc import Sequence

import numpy as np

from trenches.engine.ablations.transform import FeatureTransform
from trenches.engine.family import Family
from trenches.engine.family_kinds import family_of, linear_part
from trenches.engine.linear.linear import FixedWeights
from trenches.engine.vocabulary.compact_roots import CompactRoots
from trenches.engine.vocabulary.table import Table


class Scorer:
    table: Table
    transforms: Sequence[FeatureTransform]
    families: Sequence[Family]

    @property
    def nbytes(self) -> int:
        return self.table.nbytes

    def nonzero(self, variant: int) -> int:
        return sum(int(np.count_nonzero(chunk[1])) for chunk in self.serving_records([variant]))

    def serving_records(self, variants: Sequence[int]) -> list[list[np.ndarray]]:
        """Return the keys and serving columns of the features that some variants use, in chunks."""
        chunks = []
        for _, found in self.table.ranges():
            columns = [c for each in variants for c in self.families[each].serving_columns(found)]
            kept = np.flatnonzero(np.any([column != 0 for column in columns], axis=0))
            chunks.append([column[kept] for column in (found.keys, *columns)])
        return chunks

    def roots_for_serving(self, variant: int) -> CompactRoots | None:
        family = self.families[variant]
        roots = CompactRoots(family.settings.beta, self.table.size)
        for _, found in self.table.ranges():
            roots.insert(found.keys, family.roots(found))
        return roots


class ServingTable(Scorer):
    """The features that have a weight or a vector in one of its variants."""

    def __init__(self, transforms: Sequence[FeatureTransform], expected: int) -> None:
        self.transforms = transforms
        self.families = [family_of(each.settings, n, True) for n, each in enumerate(transforms)]
        # Most look-ups miss, and misses are faster in a table with much room.
        self.table = Table([own for each in self.families for own in each.layouts], 2 * expected)

    @property
    def compact_roots(self) -> CompactRoots | None:
        """Those of its first variant."""
        return self._first.compact_roots

    @compact_roots.setter
    def compact_roots(self, roots: CompactRoots | None) -> None:
        self._first.compact_roots = roots

    @property
    def _first(self) -> FixedWeights:
        first = linear_part(self.families[0])
        assert isinstance(first, FixedWeights)
        return first

    @property
    def nbytes(self) -> int:
        return self.table.nbytes + (self.compact_roots.table.nbytes if self.compact_roots else 0)

    def nonzero(self, variant: int) -> int:
        has_only_weights = len(self.table.record_type.names or ()) == 2  # A key and a weight.
        return self.table.size if has_only_weights else super().nonzero(variant)

    def roots_for_serving(self, variant: int) -> CompactRoots | None:
        return None if variant else self.compact_roots
