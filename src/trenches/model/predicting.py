"""The one way from features to probabilities: the weights, `negative_rate`, then the calibration."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trenches.engine.variants import Scored
from trenches.features.batch import Batch
from trenches.features.rows import Features
from trenches.features.schema import Column, Schema
from trenches.model.state import State


class Predicted(NamedTuple):
    """By variant and row."""

    probabilities: np.ndarray
    uncalibrated: np.ndarray
    scored: list[Scored]

    @property
    def uncertainties(self) -> np.ndarray:
        """Of the first variant, if they were asked for."""
        assert self.scored[0].uncertainties is not None
        return self.scored[0].uncertainties


class Predictor:
    def __init__(
        self,
        state: State,
        variants: Sequence[int],
        calibrated: bool = True,
        uncertain: bool = False,
    ) -> None:
        self.state, self.variants, self._uncertain = state, variants, uncertain
        self.layer = state.layer if calibrated else None
        self.column: Column | None = self.layer.column if self.layer else None
        """The one by whose slices it calibrates."""
        for variant in variants if uncertain else ():
            state.engine.check_has_uncertainty(variant)

    def of_batch(self, batch: Batch) -> Predicted:
        slices = batch.slices[self.column.name] if self.column else None
        keys = slices.keys[slices.codes] if slices else None
        return self.of(batch.features, batch.schema, keys, batch.bases)

    def of(
        self,
        features: Features,
        schema: Schema,
        keys: np.ndarray | None,
        bases: np.ndarray | None = None,
    ) -> Predicted:
        """`keys` are those of the rows' slices."""
        with self.state.lock:
            scored = self.state.engine.score(
                features, schema, self.variants, bases, self._uncertain
            )
        plain = self.state.probabilities(np.array([each.log_odds for each in scored]))
        if self.layer is None:
            return Predicted(plain, plain, scored)
        pairs = zip(self.variants, plain, strict=True)
        return Predicted(np.array([self.layer.apply(v, p, keys) for v, p in pairs]), plain, scored)
