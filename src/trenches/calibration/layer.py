"""A model's calibration: for each variant an overall curve, and one for each large slice."""

import dataclasses
import functools
from typing import Any, NamedTuple, Self

import numpy as np

from trenches.calibration import isotonic, power
from trenches.calibration.aggregates import Aggregates, Points
from trenches.features.schema.schema import Column
from trenches.metrics.logarithms import MIN_PROBABILITY

_METHODS: dict[str, Any] = {"isotonic": isotonic, "power": power}
_FEWEST_CLICKS = 10
# Each fit is shrunk towards a prior curve by this many pseudo-clicks. They are halved when the
# fit's real clicks reach the second number.
_PRIOR_CLICKS, _FADING_CLICKS = 200, 1000


class Fitted(NamedTuple):
    """The curves of one variant."""

    keys: list[str]
    """The sorted hexadecimal keys of the slices that have their own curves."""
    curves: list[Any]
    """The overall curve, then one for each key."""


@dataclasses.dataclass(frozen=True)
class Layer:
    method: str
    column: Column | None
    variants: list[Fitted]
    by_stage: bool = False
    """Whether it was fitted on staged rows, and so corrects each stage and not the whole wait."""

    @classmethod
    def fit(cls, method: str, aggregates: Aggregates) -> Self | None:
        """Return the fitted layer, or None if the rows have only one class."""
        whole = aggregates.overall(0)
        if not 0 < whole.clicks.sum() < whole.weights.sum():
            return None
        fitted = [_fitted(_METHODS[method], aggregates, v) for v in range(aggregates.sums.shape[1])]
        return cls(method, aggregates.column, fitted)

    @property
    def slice_keys(self) -> np.ndarray:
        """The keys of the slices that have a curve of their own in any variant."""
        return np.unique(np.concatenate([keys for keys, _ in self._prepared]))

    @functools.cached_property
    def _prepared(self) -> list[tuple[np.ndarray, Any]]:
        return [
            (
                np.array([int(key, 16) for key in keys], np.uint64),
                _METHODS[self.method].Curves(curves),
            )
            for keys, curves in self.variants
        ]

    def apply(
        self,
        variant: int,
        predicted: np.ndarray,
        keys: np.ndarray | None,
        codes: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return calibrated probabilities.

        `keys` has each row's slice key. Or it has each distinct key once, and `codes` has each row's
        index in it, as in `Slices`.
        """
        (known, curves), which = self._prepared[variant], np.zeros(len(predicted), np.int64)
        if keys is not None and len(known):
            places = np.minimum(np.searchsorted(known, keys), len(known) - 1)
            which = np.where(known[places] == keys, places + 1, 0)
            which = which if codes is None else which.take(codes)
        return np.clip(curves.apply(predicted, which), MIN_PROBABILITY, 1 - MIN_PROBABILITY)

    def only(self, variant: int) -> Self:
        return dataclasses.replace(self, variants=[self.variants[variant]])


def _fitted(method: Any, aggregates: Aggregates, variant: int) -> Fitted:
    whole = aggregates.overall(variant)
    overall = method.fit(_with_prior(whole, whole.predicted))
    common, own = method.Curves([overall]), {}
    for key, _, points in aggregates.by_slice(variant):
        usual = common.apply(points.predicted, np.zeros(len(points.weights), np.int64))
        if key is not None and max(usual @ points.weights, points.clicks.sum()) >= _FEWEST_CLICKS:
            own[f"{key:016x}"] = method.fit_slice(_with_prior(points, usual), overall)
    return Fitted(sorted(own), [overall, *(own[key] for key in sorted(own))])


def _with_prior(points: Points, rates: np.ndarray) -> Points:
    """Return the points with pseudo-rows added to each, which are clicked at the given rates."""
    clicks = max(rates @ points.weights, points.clicks.sum())
    pseudo = points.weights * _PRIOR_CLICKS / (1 + clicks / _FADING_CLICKS) / clicks
    return Points(points.predicted, points.weights + pseudo, points.clicks + pseudo * rates)
