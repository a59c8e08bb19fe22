"""The one way from features to probabilities: the weights, `negative_rate`, then the calibration."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trenches.engine.variants import Engine, Scored
from trenches.features.batch import Batch
from trenches.features.rows import Features
from trenches.schema.schema import Column, Schema
from trenches.state.state import State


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
        self._is_long = False
        self._condensed: Engine | None = None

    def prepare_for_many(self) -> None:
        """From here on, look features up in the non-zero weights alone where that will do, with
        the common ones first in line. That changes no result.
        """
        needs_table = self._uncertain or len(self.variants) > 1
        if not (self._is_long or needs_table or self.state.is_serving):
            with self.state.lock:
                self._condensed = self.state.engine.condensed(self.variants[0])
        self._is_long = True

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
            engine = self._condensed or self.state.engine
            variants = [0] if self._condensed else self.variants
            scored = engine.score(features, schema, variants, bases, self._uncertain, self._is_long)
        plain = self.state.probabilities(np.array([each.log_odds for each in scored]))
        if self.layer is None:
            return Predicted(plain, plain, scored)
        pairs = zip(self.variants, plain, strict=True)
        return Predicted(np.array([self.layer.apply(v, p, keys) for v, p in pairs]), plain, scored)
