"""Bagging and dropout, which take features out of training rows by giving them the value 0."""

import numpy as np

from trenches import draws
from trenches.features.cells.rows import ABSENT, FeatureRows
from trenches.keys.feature_keys import INTERCEPT
from trenches.settings import Settings

_SHARE_IN_BAG = 0.75


def bag_values(features: FeatureRows, settings: Settings, bag: int) -> FeatureRows:
    """Return the rows without the features that are outside a bag."""
    if settings.bags == 1:
        return features
    drawn = draws.for_keys(draws.salt_of(settings.seed, f"bag {bag}"), features.keys)
    is_kept = (features.keys == INTERCEPT) | (drawn < _SHARE_IN_BAG)
    return features._replace(values=features.all_values * is_kept)


def dropout_values(
    features: FeatureRows, settings: Settings, numbers: np.ndarray
) -> tuple[FeatureRows, np.ndarray]:
    """Return the rows without the features that dropout takes, and the values to predict from."""
    if not settings.dropout:
        return features, ABSENT
    salt = draws.salt_of(settings.seed, "dropout")
    drawn = draws.for_features(salt, numbers, features.offsets, features.keys)
    values, is_intercept = features.all_values, features.keys == INTERCEPT
    kept = features._replace(values=values * (is_intercept | (drawn >= settings.dropout)))
    return kept, values * np.where(is_intercept, 1, 1 - settings.dropout)
