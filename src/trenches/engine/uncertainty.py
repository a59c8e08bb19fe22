"""u = sum of η |x|, with η = alpha / (beta + sqrt(n)). `root` is sqrt(n), and 0 for an unseen feature."""

import numpy as np

from trenches.engine.family import Seen
from trenches.engine.linear.holding import add_terms
from trenches.errors import SettingsError
from trenches.settings import Settings


def check_has_uncertainty(settings: Settings) -> None:
    if settings.rate == "counts":
        raise SettingsError("rate = counts keeps no sum of gradients, so it gives no uncertainty.")
    if not settings.beta:
        raise SettingsError("With beta = 0, an unseen feature's uncertainty is infinite.")


def uncertainties(rows: Seen, roots: np.ndarray) -> np.ndarray:
    """Return u for each row."""
    features, settings = rows.features, rows.family.settings
    out, rates = np.zeros(features.rows), settings.alpha / (settings.beta + roots)
    add_terms(features.offsets, rates, np.abs(features.values), out)
    return out
