"""Everything that a model is, and that its file holds."""

import dataclasses
import threading

import numpy as np
import pyarrow as pa

from trenches.engine.learner import Learner
from trenches.engine.scorer import Scorer
from trenches.errors import ModelFileError, TrenchesError
from trenches.features.schema import Schema
from trenches.model.history import History
from trenches.model.names import Names
from trenches.settings import Settings


@dataclasses.dataclass
class State:
    settings: Settings
    engine: Scorer
    schema: Schema | None = None
    names: Names = dataclasses.field(default_factory=Names)
    history: History = dataclasses.field(default_factory=History)
    lock: threading.RLock = dataclasses.field(default_factory=threading.RLock)
    """Held while a batch is learned or scored, and while the table is read out."""

    @property
    def is_serving(self) -> bool:
        return not isinstance(self.engine, Learner)

    @property
    def learner(self) -> Learner:
        if not isinstance(self.engine, Learner):
            raise ModelFileError(
                "A serving model holds only weights, so it cannot learn. Go on from the model "
                "that it was exported from."
            )
        return self.engine

    @property
    def trained_schema(self) -> Schema:
        if self.schema is None:
            raise TrenchesError("The model has not learned anything yet.")
        return self.schema

    def for_serving(self) -> "State":
        with self.lock:
            engine = self.engine.frozen(0)
            keys = engine.table.column("key")
            names = self.names.only(keys[keys != 0])
            history = dataclasses.replace(self.history, files=[])
            return State(self.settings, engine, self.trained_schema, names, history)

    def weights(self, top: int | None = None) -> pa.Table:
        """The non-zero weights, strongest first."""
        with self.lock:
            keys, weights = map(np.concatenate, zip(*self.engine.nonzero_weights(0), strict=True))
            order = np.argsort(-np.abs(weights), kind="stable")[:top]
            names = self.names.of(keys[order])
        digits = keys[order].astype(">u8").tobytes().hex().encode()
        spelled = pa.Array.from_buffers(pa.binary(16), len(order), [None, pa.py_buffer(digits)])
        return pa.table({"name": names, "weight": weights[order], "key": spelled.cast(pa.string())})
