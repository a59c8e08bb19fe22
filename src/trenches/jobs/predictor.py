"""The one way from features to probabilities: the weights, `negative_rate`, then the calibration."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trenches.engine.variants import Scored
from trenches.features.auctions import Auction
from trenches.features.batch import Batch
from trenches.features.cells.rows import FeatureRows
from trenches.features.schema.schema import Column, Schema
from trenches.state.state import State


class Predicted(NamedTuple):
    """By variant and row."""

    probabilities: np.ndarray
    uncalibrated: np.ndarray
    scored: Scored

    @property
    def uncertainties(self) -> np.ndarray:
        """Of the first variant, if they were asked for."""
        assert self.scored.uncertainties is not None
        return self.scored.uncertainties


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
        keys, codes = (slices.keys, slices.codes) if slices else (None, None)
        return self.of(batch.features, batch.schema, keys, codes, batch.base.initial_log_odds)

    def of_auction(self, auction: Auction) -> Predicted:
        features, context, keys = auction
        return self.of(features, self.state.trained_schema, keys, context=context)

    def of(
        self,
        features: FeatureRows,
        schema: Schema,
        slice_keys: np.ndarray | None = None,
        slice_codes: np.ndarray | None = None,
        initial: np.ndarray | None = None,
        context: FeatureRows | None = None,
    ) -> Predicted:
        """Predict some rows. Their slices are given as `Layer.apply` takes them."""
        with self.state.lock:
            scored = self.state.engine.score(
                features, schema, self.variants, initial, self._uncertain, context
            )
        plain = self.state.probabilities(scored.log_odds)
        if self.layer is None:
            return Predicted(plain, plain, scored)
        pairs = zip(self.variants, plain, strict=True)
        calibrated = [self.layer.apply(v, p, slice_keys, slice_codes) for v, p in pairs]
        return Predicted(np.array(calibrated), plain, scored)
