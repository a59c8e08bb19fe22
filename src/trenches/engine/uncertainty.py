"""u = sum of η |x|, with η = alpha / (beta + sqrt(n)). `root` is sqrt(n), and 0 for an unseen feature."""

import numpy as np

from trenches.engine.table.table import Table
from trenches.errors import SettingsError
from trenches.features.rows import Features
from trenches.jit import kernel
from trenches.jit.lanes import WIDTH, absolute, load, spread, total
from trenches.settings import Settings

_STEPS_IN_OCTAVE = 2048
_LEVELS = 2**16


def check_has_uncertainty(settings: Settings) -> None:
    if settings.rate == "counts":
        raise SettingsError("rate = counts keeps no sum of gradients, so it gives no uncertainty.")
    if settings.rate == "global":
        raise SettingsError("rate = global treats all features alike, so it gives no uncertainty.")
    if not settings.beta:
        raise SettingsError("With beta = 0, an unseen feature's uncertainty is infinite.")


def uncertainties(features: Features, roots: np.ndarray, settings: Settings) -> np.ndarray:
    out = np.empty(features.rows)
    _sum_rates(features.offsets, roots, features.values, settings.alpha, settings.beta, out)
    return out


class CompactRoots:
    """For a serving model: how far each feature's η has fallen, in 16 bits, to within 0.02%."""

    def __init__(self, beta: float, expected: int) -> None:
        self.table, self._beta = Table([[("fall", "<u2")]], expected), beta
        self._roots = beta * (np.exp2(np.arange(_LEVELS) / _STEPS_IN_OCTAVE) - 1)

    def insert(self, keys: np.ndarray, roots: np.ndarray) -> None:
        falls = np.rint(np.log2(1 + roots / self._beta) * _STEPS_IN_OCTAVE).clip(0, _LEVELS - 1)
        self.table.insert({"key": keys[falls > 0], "fall": falls[falls > 0]})

    def of(self, keys: np.ndarray) -> np.ndarray:
        return self._roots[self.table.column("fall")[self.table.find(keys)]]


@kernel
def _sum_rates(
    offsets: np.ndarray,
    roots: np.ndarray,
    values: np.ndarray | None,
    alpha: float,
    beta: float,
    out: np.ndarray,
) -> None:
    for row in range(len(out)):
        stop, sums = offsets[row + 1], spread(0.0)
        for i in range(offsets[row], stop, WIDTH):
            sums = sums + absolute(load(values, i, stop)) / (beta + load(roots, i, stop))
        out[row] = alpha * total(sums)
