"""Measures a calibration layer on aggregated rows that it was not fitted on."""

from typing import NamedTuple

import numpy as np

from trenches.calibration.aggregates import Aggregates, Points
from trenches.calibration.layer import Layer
from trenches.metrics.ranking import reliability


class Checked(NamedTuple):
    name: str
    points: Points
    corrected: np.ndarray


def checked(layer: Layer | None, variant: int, rows: Aggregates, place: int) -> list[Checked]:
    """Return each slice's points and calibrated rates. `place` is the variant's index in `rows`."""
    found = []
    for key, name, points in rows.by_slice(place):
        keys = None if key is None else np.full(len(points.weights), key, np.uint64)
        corrected = layer.apply(variant, points.predicted, keys) if layer else points.predicted
        found.append(Checked(name, points, corrected))
    return found


def curves(slices: list[Checked]) -> list[np.ndarray]:
    """Return the reliability curves before and after calibration."""
    before, weights, clicks, after = np.hstack([[*each.points, each.corrected] for each in slices])
    pairs = ((each, np.argsort(each)) for each in (before, after))
    return [reliability(p[order], weights[order], clicks[order]) for p, order in pairs]
