"""What predicting needs: a table, and for each of its variants a transform and a family."""

from collections.abc import Iterator, Sequence

import numpy as np

from trenches.engine.ablations.transform import FeatureTransform
from trenches.engine.families.family import Family
from trenches.engine.families.linear.linear import FixedWeights
from trenches.engine.table.table import Table
from trenches.settings import Settings


class Scorer:
    table: Table
    transforms: Sequence[FeatureTransform]
    families: Sequence[Family]

    @property
    def nbytes(self) -> int:
        return self.table.nbytes

    def nonzero(self, variant: int) -> int:
        return sum(len(keys) for keys, _ in self.nonzero_weights(variant))

    def nonzero_weights(self, variant: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield keys and weights in the order of the keys, a range at a time."""
        for _, working in self.table.ranges():
            weights = self.families[variant].weights(working)
            kept = np.flatnonzero(weights)
            yield working.keys[kept], weights[kept]


class ServingTable(Scorer):
    """The non-zero weights of one variant."""

    def __init__(self, settings: Settings, expected: int) -> None:
        self.family = FixedWeights(settings)
        # Most look-ups miss, and misses are faster in a table with much room.
        self.table = Table(self.family.layouts[0], 2 * expected)
        self.transforms = [FeatureTransform(settings, settings.intercept)]
        self.families = [self.family]

    @property
    def nbytes(self) -> int:
        roots = self.family.compact_roots
        return self.table.nbytes + (roots.table.nbytes if roots else 0)

    def nonzero(self, variant: int) -> int:
        return self.table.size
