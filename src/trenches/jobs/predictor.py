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
        explores: bool = False,
    ) -> None:
        self.state, self.variants, self._uncertain = state, variants, uncertain
        self.layer = state.layer if calibrated else None
        self.column: Column | None = self.layer.column if self.layer else None
        """The one by whose slices it calibrates."""
        for variant in variants if uncertain else ():
            state.engine.check_has_uncertainty(variant)
        self._explores = explores
        if explores:
            state.engine.check_has_roots(
                variants[0], " To choose without exploring, set explore to 0."
            )

    def of_batch(self, batch: Batch, at_top: bool = False) -> Predicted:
        """With `at_top`, the rows' own positions do not count."""
        features = batch.features
        if at_top and batch.schema.position:
            features = features.only(
                np.flatnonzero(features.signals != batch.schema.position_signal)
            )
        slices = batch.slices[self.column.name] if self.column else None
        keys, codes = (slices.keys, slices.codes) if slices else (None, None)
        return self.of(features, batch.schema, keys, codes, batch.base.initial_log_odds)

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
                features, schema, self.variants, initial, self._uncertain, context, self._explores
            )
        of_stages = scored.log_odds[:, None] if scored.of_stages is None else scored.of_stages
        if self.layer is None and scored.of_stages is None:
            plain = self.state.probabilities(scored.log_odds)
            return Predicted(plain, plain, scored)
        found = [
            self.finished(variant, own, scored.lacks_stage, slice_keys, slice_codes)
            for variant, own in zip(self.variants, of_stages, strict=True)
        ]
        calibrated, plain = np.swapaxes(found, 0, 1)
        return Predicted(calibrated, plain, scored)

    def finished(
        self,
        variant: int,
        of_stages: np.ndarray,
        lacks_stage: np.ndarray,
        slice_keys: np.ndarray | None,
        slice_codes: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the probabilities with and without calibration, from log-odds by stage and row.

        A row that lacks a stage gets the chance of the outcome in any stage.
        """

        def combined(chances: np.ndarray) -> np.ndarray:
            if len(chances) == 1:
                return chances[0]
            return np.where(lacks_stage, -np.expm1(np.log1p(-chances).sum(axis=0)), chances[0])

        chances, layer = self.state.probabilities(of_stages), self.layer
        plain = combined(chances)
        if layer is None:
            return plain, plain
        if layer.by_stage:
            own = [layer.apply(variant, each, slice_keys, slice_codes) for each in chances]
            return combined(np.array(own)), plain
        return layer.apply(variant, plain, slice_keys, slice_codes), plain
