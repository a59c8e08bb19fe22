"""What predicting needs: a table, and for each of its variants a view and a weight in each slot."""

import abc
from collections.abc import Iterator, Sequence

import numpy as np

from trenches.engine.ablations.transform import FeatureTransform
from trenches.engine.table.table import Table
from trenches.engine.uncertainty import CompactRoots
from trenches.jit import kernel
from trenches.jit.memory import pooled
from trenches.settings import Settings


class Scorer(abc.ABC):
    table: Table
    views: Sequence[FeatureTransform]

    @abc.abstractmethod
    def weights(self, slots: np.ndarray, variant: int) -> np.ndarray: ...

    @abc.abstractmethod
    def weights_and_roots(
        self, keys: np.ndarray, slots: np.ndarray, variant: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The second are sqrt(n)."""

    @abc.abstractmethod
    def nonzero(self, variant: int) -> int: ...

    @property
    def nbytes(self) -> int:
        return self.table.nbytes

    def nonzero_weights(self, variant: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Keys and weights in the order of the keys, a range at a time."""
        for _, slots in self.table.ranges():
            weights = self.weights(slots, variant)
            kept = np.flatnonzero(weights)
            yield self.table.column("key")[slots[kept]], weights[kept]


class FixedWeights(Scorer):
    """The non-zero weights of one variant, as in a serving model."""

    def __init__(self, settings: Settings, expected: int) -> None:
        self.table = Table([[("weight", "<f8")]], 2 * expected)  # Most look-ups miss: keep it airy.
        self.views = [FeatureTransform(settings, settings.intercept)]
        self.roots: CompactRoots | None = None

    @property
    def nbytes(self) -> int:
        return self.table.nbytes + (self.roots.table.nbytes if self.roots else 0)

    def weights_and_roots(
        self, keys: np.ndarray, slots: np.ndarray, variant: int
    ) -> tuple[np.ndarray, np.ndarray]:
        assert self.roots is not None
        return self.weights(slots, variant), self.roots.of(keys)

    def weights(self, slots: np.ndarray, variant: int) -> np.ndarray:
        out = pooled(len(slots), np.float64)
        _gather(self.table.column("weight"), slots, out)
        return out

    def nonzero(self, variant: int) -> int:
        return self.table.size


@kernel
def _gather(column: np.ndarray, slots: np.ndarray, out: np.ndarray) -> None:
    """Several times as fast as NumPy's indexing, which first widens the slots."""
    for i in range(len(slots)):
        out[i] = column[slots[i]]
