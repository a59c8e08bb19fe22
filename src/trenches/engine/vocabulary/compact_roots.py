"""The learning rates that a serving model keeps, to give uncertainties."""

import numpy as np

from trenches.engine.vocabulary.table import Table

_STEPS_IN_OCTAVE = 2048
_LEVELS = 2**16


class CompactRoots:
    """How far each feature's η has fallen, in 16 bits, to within 0.02%."""

    def __init__(self, beta: float, expected: int) -> None:
        beta = beta or 1.0
        self.table, self._beta = Table([[("fall", "<u2")]], expected), beta
        self._roots = beta * (np.exp2(np.arange(_LEVELS) / _STEPS_IN_OCTAVE) - 1)

    def insert(self, keys: np.ndarray, roots: np.ndarray) -> None:
        falls = np.rint(np.log2(1 + roots / self._beta) * _STEPS_IN_OCTAVE).clip(0, _LEVELS - 1)
        self.table.insert({"key": keys[falls > 0], "fall": falls[falls > 0]})

    def of(self, keys: np.ndarray) -> np.ndarray:
        return self._roots[self.table.find(keys).read("fall")]
