"""A variant's view of the rows: its own signals, normalised and folded as its settings say."""

import math

import numpy as np
from numpy import uint64

from trenches.features import assembly
from trenches.features.rows import Features
from trenches.jit import kernel
from trenches.jit.memory import pooled
from trenches.schema.schema import INTERCEPT_SIGNAL, Schema
from trenches.schema.signals import used_signals
from trenches.settings import Settings

_NORMS = {None: 0, "l1": 1, "l2": 2}


class FeatureTransform:
    def __init__(self, settings: Settings, rows_have_intercept: bool) -> None:
        self.settings = settings
        self.drops_signals = bool(settings.without) or rows_have_intercept > settings.intercept
        self._rescales = self.drops_signals or settings.normalize is not None
        self._used: tuple[Schema | None, np.ndarray] = None, np.empty(0, bool)

    def used(self, schema: Schema) -> np.ndarray:
        if self._used[0] is not schema:
            self._used = schema, used_signals(schema, self.settings)
        return self._used[1]

    def apply(self, features: Features, schema: Schema) -> Features:
        features = self.rescaled(features, schema)
        if self.settings.hash_bits:
            copied = None if features.values is None else features.values.copy()
            keys, signals = self.folded(features.keys), features.signals.copy()
            features = Features(features.offsets.copy(), keys, copied, signals)
            features = assembly.without_repeats(assembly.completed(features))
        return features

    def rescaled(self, features: Features, schema: Schema) -> Features:
        """The keys stay as they are, and those that it drops have the value 0."""
        if not self._rescales:
            return features
        values = pooled(len(features.keys), np.float64)
        norm, used = _NORMS[self.settings.normalize], self.used(schema)
        _rescale(features.offsets, features.signals, features.values, used, norm, values)
        return features._replace(values=values)

    def folded(self, keys: np.ndarray) -> np.ndarray:
        """The upper bits are kept, since they are what spreads keys over the table."""
        if not self.settings.hash_bits:
            return keys
        return np.maximum(keys & (~uint64(0) << uint64(64 - self.settings.hash_bits)), uint64(1))


@kernel
def _rescale(
    offsets: np.ndarray,
    signals: np.ndarray,
    values: np.ndarray | None,
    used: np.ndarray,
    norm: int,
    out: np.ndarray,
) -> None:
    """The intercept stays 1, and is no part of the norm."""
    for i in range(len(out)):
        out[i] = used[signals[i]] * (1.0 if values is None else values[i])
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
