"""A model's calibration: for each variant an overall curve, and one for each slice that earns it."""

import dataclasses
import functools
from typing import Any, NamedTuple, Self

import numpy as np

from trenches.calibration import isotonic, power
from trenches.calibration.aggregates import Aggregates, Points
from trenches.schema.schema import Column

_METHODS: dict[str, Any] = {"isotonic": isotonic, "power": power}
_SUREST = 1e-15
_FEWEST_CLICKS = 10
# A fit is given this many imagined clicks that agree with what it leans on. They fade as its own
# clicks pass the second number.
_PRIOR_CLICKS, _FADING_CLICKS = 200, 1000


class Fitted(NamedTuple):
    """Of one variant."""

    keys: list[str]
    """Of the slices with curves of their own: hexadecimal, in rising order."""
    curves: list[Any]
    """The overall one, then theirs."""


@dataclasses.dataclass(frozen=True)
class Layer:
    method: str
    column: Column | None
    variants: list[Fitted]

    @classmethod
    def fit(cls, method: str, aggregates: Aggregates) -> Self | None:
        """None if the rows have only one class."""
        whole = aggregates.overall(0)
        if not 0 < whole.clicks.sum() < whole.weights.sum():
            return None
        fitted = [_fitted(_METHODS[method], aggregates, v) for v in range(aggregates.sums.shape[1])]
        return cls(method, aggregates.column, fitted)

    @functools.cached_property
    def _ready(self) -> list[tuple[np.ndarray, Any]]:
        return [
            (
                np.array([int(key, 16) for key in keys], np.uint64),
                _METHODS[self.method].Curves(curves),
            )
            for keys, curves in self.variants
        ]

    def apply(self, variant: int, predicted: np.ndarray, keys: np.ndarray | None) -> np.ndarray:
        """`keys` are those of the rows' slices."""
        (known, curves), which = self._ready[variant], np.zeros(len(predicted), np.int64)
        if keys is not None and len(known):
            places = np.minimum(np.searchsorted(known, keys), len(known) - 1)
            which = (places + 1) * (known[places] == keys)
        return np.clip(curves.apply(predicted, which), _SUREST, 1 - _SUREST)

    def only(self, variant: int) -> Self:
        return dataclasses.replace(self, variants=[self.variants[variant]])


def _fitted(method: Any, aggregates: Aggregates, variant: int) -> Fitted:
    whole = aggregates.overall(variant)
    overall = method.fit(_leaning(whole, whole.predicted))
    common, own = method.Curves([overall]), {}
    for key, _, points in aggregates.by_slice(variant):
        usual = common.apply(points.predicted, np.zeros(len(points.weights), np.int64))
        if key is not None and max(usual @ points.weights, points.clicks.sum()) >= _FEWEST_CLICKS:
            own[f"{key:016x}"] = method.fit_slice(_leaning(points, usual), overall)
    return Fitted(sorted(own), [overall, *(own[key] for key in sorted(own))])


def _leaning(points: Points, rates: np.ndarray) -> Points:
    """With imagined rows like its own, which are clicked at those rates."""
    clicks = max(rates @ points.weights, points.clicks.sum())
    imagined = points.weights * _PRIOR_CLICKS / (1 + clicks / _FADING_CLICKS) / clicks
    return Points(points.predicted, points.weights + imagined, points.clicks + imagined * rates)
