"""The rows as one variant sees them: its own signals, normalised and folded as its settings say."""

import math

import numpy as np
from numpy import uint64

from trenches.features.cells.rows import FeatureRows
from trenches.features.schema.schema import INTERCEPT_SIGNAL, Schema
from trenches.features.schema.signals import used_signals
from trenches.jit import kernel
from trenches.jit.memory import pooled
from trenches.settings import Settings

_NORMS = {None: 0, "l1": 1, "l2": 2}


class FeatureTransform:
    def __init__(self, settings: Settings, rows_have_intercept: bool) -> None:
        self.settings = settings
        self.drops_signals = bool(settings.without) or rows_have_intercept > settings.intercept
        self.rescales = self.drops_signals or settings.normalize is not None
        self._used: tuple[Schema | None, np.ndarray] = None, np.empty(0, bool)

    def used(self, schema: Schema) -> np.ndarray:
        if self._used[0] is not schema:
            self._used = schema, used_signals(schema, self.settings)
        return self._used[1]

    def apply(self, features: FeatureRows, schema: Schema) -> FeatureRows:
        features = self.rescaled(features, schema)
        if not self.settings.hash_bits:
            return features
        return features._replace(keys=self.folded(features.keys)).merged()[0]

    def rescaled(self, features: FeatureRows, schema: Schema) -> FeatureRows:
        """Return the rows with the variant's values. A feature that it drops has the value 0."""
        if not self.rescales:
            return features
        values = pooled(len(features.keys), np.float64)
        _rescale(features, self.used(schema), _NORMS[self.settings.normalize], values)
        return features._replace(values=values)

    def folded(self, keys: np.ndarray) -> np.ndarray:
        """Return the keys under `hash_bits`. They keep their upper bits, which the table places by."""
        if not self.settings.hash_bits:
            return keys
        upper_bits = ~uint64(0) << uint64(64 - self.settings.hash_bits)
        return np.maximum(keys & upper_bits, keys != 0)


@kernel
def _rescale(features: FeatureRows, used: np.ndarray, norm: int, out: np.ndarray) -> None:
    """The intercept stays 1, and is no part of the norm."""
    offsets, _, signals, values = features
    for i in range(len(out)):
        out[i] = used[signals[i]] * (values[i] if len(values) else 1.0)
    for row in range(len(offsets) - 1 if norm else 0):
        start, stop = offsets[row], offsets[row + 1]
        start += start < stop and signals[start] == INTERCEPT_SIGNAL
        largest = size = 0.0
        for i in range(start, stop):
            largest = max(largest, abs(out[i]))
        for i in range(start, stop if largest else start):  # Tiny squares would all be 0.
            size += abs(out[i] / largest) if norm == 1 else (out[i] / largest) ** 2
        size = largest * (size if norm == 1 else math.sqrt(size))
        for i in range(start, stop if largest else start):
            out[i] /= size
