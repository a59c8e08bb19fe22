"""Stores a variant's z and n anew for other settings of its rule, so that its weights stay."""

import numpy as np

from trenches.engine.linear.coefficients import Coefficients
from trenches.engine.linear.storage import STEPS
from trenches.engine.vocabulary.table import Found
from trenches.settings.rules import RULES


def convert(old: Coefficients, new: Coefficients, before: Found, after: Found) -> None:
    """Fill in the numbers of `new`. Only a higher l1 moves the weights, toward 0."""
    (old_z, *_), (new_z, *_) = names = [[name for name, _ in each.layout] for each in (old, new)]
    if len(new.layout) == 2:
        n, growth = before.read(names[0][1]), new.scale / old.scale
        after.write(names[1][1], n if growth == 1 else n * growth**2)
    is_alike = old.settings.rate_power == new.settings.rate_power and old.scale == new.scale
    if is_alike and type(old.rule) is type(new.rule) and old.rule == new.rule:
        after.write(new_z, before.read(old_z))
        return
    (weights, old_roots), roots = old.read(before), new.read(after)[1]
    found = weights
    if _stores_z(new):
        settings, l1, within_l1 = new.settings, new.settings.l1, np.zeros(len(weights))
        if _stores_z(old):
            l1 = min(l1, old.settings.l1)
            z = before.read(old_z) * _size_of_one(old, old_roots)
            within_l1 = z * (l1 / old.settings.l1) if l1 else within_l1
        # The inverse of w = -(z - sign(z) l1) / ((beta + sqrt(n)) / alpha + l2)
        z = -weights * ((settings.beta + roots) / settings.alpha + settings.l2)
        found = np.where(weights != 0, z - np.sign(weights) * l1, within_l1)
    found = found / _size_of_one(new, roots)
    is_compact = new.settings.precision == "q2.13"
    after.write(new_z, np.rint(found).clip(-4 * STEPS, 4 * STEPS - 1) if is_compact else found)


def _stores_z(coefficients: Coefficients) -> bool:
    return RULES[coefficients.settings.rule].coefficient == "z"


def _size_of_one(coefficients: Coefficients, roots: np.ndarray) -> np.ndarray | float:
    """Return the z, or the weight, that a stored 1 stands for."""
    settings = coefficients.settings
    if settings.precision != "q2.13":
        return 1 / coefficients.scale
    return ((settings.beta + roots) / settings.alpha if _stores_z(coefficients) else 1) / STEPS
