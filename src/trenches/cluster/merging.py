"""Adds a worker's change to a feature that other workers have changed meanwhile.

Summing the changes diverges, since each worker corrects the same error in the common features. So
n is summed, but the change in η z (or in w) is divided by about how many workers made it:

    max(1, c(Δn own) + (K - 1) c(Δn of others / (K - 1))),   c(x) = 1 - exp(-features in a row x η)
"""

from collections.abc import Iterator

import numpy as np

from trenches.settings import Settings
from trenches.settings.rules import RULES

Pair = np.ndarray
"""Two rows: the coefficient, and n."""


def merged(
    now: Pair, pulled: Pair, pushed: Pair, settings: Settings, workers: int, features_in_row: float
) -> Pair:
    has_z = RULES[settings.rule].coefficient == "z"

    def rate(n: np.ndarray) -> np.ndarray:
        damping = (settings.beta + n**settings.rate_power) / settings.alpha + settings.l2 * has_z
        return 1 / np.maximum(damping, 1e-150)

    def on_weight_scale(pair: Pair) -> np.ndarray:
        return pair[0] * rate(pair[1]) if has_z else pair[0]

    own, of_others, others = pushed[1] - pulled[1], now[1] - pulled[1], max(1, workers - 1)
    n = now[1] + own
    corrected = -np.expm1(-features_in_row * rate(n) * np.array([own, of_others / others]))
    share = 1 / np.maximum(1, corrected[0] + others * corrected[1])
    v = on_weight_scale(now) + share * (on_weight_scale(pushed) - on_weight_scale(pulled))
    return np.array([v / rate(n) if has_z else v, n])


def obstacles(settings: Settings) -> Iterator[str]:
    """Yield each reason why workers' changes cannot be merged under these settings."""
    if settings.precision != "float64":
        yield "precision = q2.13 rounds away the changes that shards must merge"
    if settings.shared_value:
        yield "shared_value has no weights of each variant to merge"
    if settings.blend:
        yield "a blend, as in auto, is fitted on the rows in order, which workers do not keep"
    if settings.position or settings.stage:
        yield "the positions and stages that a model has are counted in one process"
    if settings.max_features:
        yield "max_features chooses among all features, which no shard holds"
    if settings.impressions:
        yield "rows of counts take long steps, which cannot be merged"
    for each in settings.of_variants.values():
        if each.half_life:
            yield "half_life needs the rows in order, which workers do not keep"
        if each.interactions:
            yield "the factor vectors of interactions are not sharded"
        if each.rate != "gradients":
            yield f"rate = {each.rate} keeps no sum of gradients, by which changes are merged"
        if "min_count" in RULES[each.rule].settings:
            yield f"rule = {each.rule} needs each feature's exact count at every row"
        if each.hash_bits:
            yield "hash_bits has a table of its own, which is not sharded"
