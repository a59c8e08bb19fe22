"""Everything that a model is, and that its file holds."""

import dataclasses
import math
import threading
from collections.abc import Iterable
from typing import Self

import numpy as np
import pyarrow as pa

from trenches.calibration.layer import Layer
from trenches.calibration.recent import Recent
from trenches.engine.explanation import PRIOR
from trenches.engine.variants import Engine
from trenches.errors import ModelFileError, SettingsError, TrenchesError, listed, quoted, suggestion
from trenches.features.cells.rows import FeatureRows
from trenches.features.schema.schema import Schema
from trenches.features.schema.signals import unused_columns
from trenches.metrics.losses import logit, probabilities
from trenches.settings import Settings
from trenches.settings.declared import BEST
from trenches.state.history import History
from trenches.state.names import Names

THINNING = "(negative_rate)"


@dataclasses.dataclass
class State:
    settings: Settings
    engine: Engine
    schema: Schema | None = None
    names: Names = dataclasses.field(default_factory=Names)
    history: History = dataclasses.field(default_factory=History)
    layer: Layer | None = None
    recent: Recent | None = None
    lock: threading.RLock = dataclasses.field(default_factory=threading.RLock)
    """Held while a batch is learned or scored, and while the table is read out."""
    is_amending: bool = False
    """Whether the next run of learning takes up the columns that are new in its data."""
    saved_as: set[str] = dataclasses.field(default_factory=set)
    """The digests that it was loaded with or saved with. Saving over those files loses nothing."""

    @classmethod
    def new(cls, settings: Settings) -> Self:
        return cls(settings, Engine.learning(settings))

    @property
    def is_serving(self) -> bool:
        return not self.engine.groups

    def check_can_learn(self) -> None:
        if not self.engine.groups:
            raise ModelFileError(
                "A serving model holds only weights, so it cannot learn. Go on from the model "
                "that it was exported from."
            )

    @property
    def trained_schema(self) -> Schema:
        if self.schema is None:
            raise TrenchesError("The model has not learned anything yet.")
        return self.schema

    def fit_level(self, least_rows: int = 1) -> None:
        """Fit the level again if at least so many rows were learned since the last fit."""
        with self.lock:
            if self.engine.rows_since_fit >= least_rows:
                self.engine.fit_level(self.trained_schema)

    def fit(self) -> None:
        """Fit the level and the trees to the rows learned, as before saving or predicting."""
        with self.lock:
            self.fit_level()
            if self.schema:
                self.engine.fit_trees(self.schema)

    def prune_names(self, least: int = 1) -> None:
        """Drop the names of features that have left the table, if at least so many have."""
        if self.engine.groups and self.engine.groups[0].removed >= max(1, least):
            group = self.engine.groups[0]
            others = self._other_named_keys(self.engine)
            self.names.keep(lambda keys: (group.table.find(keys).ids != 0) | np.isin(keys, others))
            group.removed = 0

    def _other_named_keys(self, engine: Engine) -> np.ndarray:
        """Return the keys of the calibrated slices, and of the values that have counts."""
        keys = self.layer.slice_keys if self.layer else np.empty(0, np.uint64)
        return np.append(keys, engine.trees.value_keys()) if engine.trees else keys

    @property
    def best(self) -> int:
        return 0 if self.settings.blend else int(np.argmin(self.history.losses or [0]))

    def probabilities(self, log_odds: np.ndarray) -> np.ndarray:
        """In the full log, and before calibration."""
        rate = self.settings.negative_rate
        return probabilities(log_odds if rate == 1 else log_odds + math.log(rate))

    def nonzero(self) -> dict[str, int]:
        with self.lock:
            return {
                name: self.engine.nonzero(n) for n, name in enumerate(self.settings.of_variants)
            }

    def tree_gains(self) -> list[tuple[tuple[str, ...], float]]:
        """Return the columns, pairs and triples that the trees read, each with its share of their gain."""
        trees = self.engine.trees_of(0)
        return trees.gains(self.trained_schema) if trees else []

    def position_effects(self) -> list[tuple[float, float]]:
        """Return each position, and the factor by which it multiplies the odds at the top."""
        if not self.engine.roles.positions:
            return []
        weights = self.engine.position_weights(self.trained_schema, 0)
        return list(
            zip(self.engine.roles.positions, np.exp(weights - weights[0]).tolist(), strict=True)
        )

    def moved_to_top(self, predicted: np.ndarray, features: FeatureRows) -> np.ndarray:
        """Return each variant's progressive probabilities, less what positions add to them now."""
        schema, log_odds = self.trained_schema, logit(predicted)
        places = np.flatnonzero(features.signals == schema.position_signal)
        with self.lock:
            for variant, own in enumerate(log_odds if self.engine.roles.positions else ()):
                top = self.engine.position_weights(schema, variant)[0]
                own[features.rows_of(places)] += top - self.engine.weights_of(
                    features.keys[places], variant
                )
        return probabilities(log_odds)

    @property
    def best_name(self) -> str:
        return list(self.settings.of_variants)[self.best]

    def variant(self, name: str | None) -> int:
        """The number of a variant to predict with."""
        if self.settings.shared_value:
            raise SettingsError(
                "A model with shared_value ranks its variants and serves none: train the best alone."
            )
        variant = self.any_variant(name)
        if self.settings.blend and variant - 1 in self.engine.members.retired:
            raise SettingsError(
                f"auto has retired the variant {quoted(str(name))}, which earned nothing on this "
                "log. Leave the variant out, to use the blend."
            )
        return variant

    def any_variant(self, name: str | None) -> int:
        if name in (None, BEST):
            return 0 if name is None else self.best
        names = list(self.settings.of_variants)
        if name not in names:
            raise SettingsError(
                f"There is no variant {quoted(str(name))}.{suggestion(str(name), names)} "
                f"The model has {listed(names)}."
            )
        return names.index(name)

    def settings_of(self, variant: int) -> Settings:
        return list(self.settings.of_variants.values())[variant]

    def unused(self, variants: Iterable[int]) -> set[str]:
        """The columns that an input may lack."""
        used = [self.engine.members.settings[n] for v in variants for n, _ in self.engine.mix(v)]
        return unused_columns(self.trained_schema, used)

    def only(self, variant: int) -> "State":
        """Return an ordinary single model, to take this one's place. A blend stays whole."""
        if self.settings.blend:
            return self
        history = dataclasses.replace(
            self.history, losses=self.history.losses[variant : variant + 1]
        )
        engine = self.engine.only(variant)
        layer = self.layer and self.layer.only(variant)
        recent = self.recent and self.recent.only(variant)
        own = self.settings_of(variant), engine, self.schema, self.names, history, layer, recent
        return State(*own, saved_as=self.saved_as)

    def for_serving(
        self,
        variant: int,
        uncertain: bool = False,
        calibrated: bool = True,
        with_names: bool = False,
    ) -> "State":
        with self.lock:
            self.fit()
            settings = self.settings_of(variant)
            if self.settings.blend and not variant:  # Only the variants that the blend uses.
                own, weights = self.settings.variants or {}, self.engine.blend_weights()
                used = {name: own[name] for name in own if weights[name]}
                settings = dataclasses.replace(self.settings, variants=used)
            engine = self.engine.frozen(variant, settings, uncertain)
            names = Names()
            if with_names:
                held = [part.table.vocabulary.keys() for part in engine.parts]
                keys = np.unique(np.concatenate([self._other_named_keys(engine), *held]))
                names = self.names.only(keys[keys != 0])
            history = dataclasses.replace(
                self.history, files=[], losses=[], positions={}, last_query=None
            )
            layer = self.layer.only(variant) if self.layer and calibrated else None
            return State(settings, engine, self.trained_schema, names, history, layer)

    def weights(self, variant: int = 0, top: int | None = None) -> pa.Table:
        """The non-zero weights, strongest first."""
        with self.lock:
            keys, weights = self.engine.nonzero_weights(variant)
            order = np.argsort(-np.abs(weights), kind="stable")[:top]
            names = self.names.of(keys[order])
        digits = keys[order].astype(">u8").tobytes().hex().encode()
        spelled = pa.Array.from_buffers(pa.binary(16), len(order), [None, pa.py_buffer(digits)])
        table = pa.table(
            {"name": names, "weight": weights[order], "key": spelled.cast(pa.string())}
        )
        shifts = {
            THINNING: math.log(self.settings.negative_rate),
            PRIOR: self.engine.prior_log_odds(variant),
        }
        rows = [
            {"name": name, "weight": shift, "key": None} for name, shift in shifts.items() if shift
        ]
        if not rows or top is not None:
            return table
        return pa.concat_tables([pa.Table.from_pylist(rows, table.schema), table])
