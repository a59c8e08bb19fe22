"""u = sum of η |x|, with η = alpha / (beta + sqrt(n)). `root` is sqrt(n), and 0 for an unseen feature."""

import numpy as np

from trenches.cells.coded_rows import CodedRows
from trenches.engine.families.linear.loop import add_products
from trenches.engine.table.table import Table
from trenches.errors import SettingsError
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


def uncertainties(features: CodedRows, roots: np.ndarray, settings: Settings) -> np.ndarray:
    """Return u for each row. `roots` are by code."""
    out, rates = np.zeros(features.rows), settings.alpha / (settings.beta + roots)
    rates[0] = 0
    add_products(features._replace(values=np.abs(features.values)), rates, out)
    return out


class CompactRoots:
    """For a serving model: how far each feature's η has fallen, in 16 bits, to within 0.02%."""

    def __init__(self, beta: float, expected: int) -> None:
        self.table, self._beta = Table([("fall", "<u2")], expected), beta
        self._roots = beta * (np.exp2(np.arange(_LEVELS) / _STEPS_IN_OCTAVE) - 1)

    def insert(self, keys: np.ndarray, roots: np.ndarray) -> None:
        falls = np.rint(np.log2(1 + roots / self._beta) * _STEPS_IN_OCTAVE).clip(0, _LEVELS - 1)
        self.table.insert({"key": keys[falls > 0], "fall": falls[falls > 0]})

    def of(self, keys: np.ndarray) -> np.ndarray:
        return self._roots[self.table.gather(keys).records["fall"]]
