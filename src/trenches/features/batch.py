"""Rows that are ready for the engine."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from trenches.features.crosses import NO_PART
from trenches.features.rows import INTERCEPT_SIGNAL, Features
from trenches.features.schema import INTERCEPT_NAME, Schema
from trenches.readers.block import Block, take


@dataclasses.dataclass
class Targets:
    """What a row has besides its features. Without a weight column, weights are 1."""

    labels: np.ndarray
    weights: np.ndarray
    times: np.ndarray | None = None


@dataclasses.dataclass
class Batch:
    schema: Schema
    block: Block
    """The rows as they were read, the bad ones too."""
    kept: np.ndarray | None
    """Which of them the other fields describe; None for all."""
    fault: str
    """What is wrong with the first one that was skipped."""
    features: Features
    targets: Targets | None
    base: Features
    """The features before crossing."""
    parents: np.ndarray | None
    """For each of `features`, the places in `base` of its parts; None without crosses."""
    name_base: Callable[[int, np.ndarray], pa.Array]
    """Names the features at some places in `base`, all of the given signal."""
    fractions: dict[str, int]
    largest: dict[str, float]

    @property
    def rows(self) -> int:
        return self.features.rows

    def for_every_row(self, values: np.ndarray) -> np.ndarray:
        """Values for the kept rows, with NaN put in for the skipped ones."""
        if self.kept is None:
            return values
        full = np.full(len(self.block), np.nan)
        full[self.kept] = values
        return full

    def names(self, places: np.ndarray) -> pa.Array:
        """The names of the features at some places in `features`."""
        if self.parents is None:
            return self._base_names(places)
        import pyarrow.compute as pc

        parents = self.parents[places]
        present = parents != NO_PART
        offsets = np.concatenate([[0], present.sum(axis=1).cumsum()]).astype(np.int32)
        parts = pa.ListArray.from_arrays(offsets, self._base_names(parents[present]))
        return pc.binary_join(parts, " & ")

    def _base_names(self, places: np.ndarray) -> pa.Array:
        signals = self.base.signals[places]
        order = np.argsort(signals, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(signals[order])) + 1) if len(order) else []
        names = [self._names_in(int(signals[group[0]]), places[group]) for group in groups]
        return take(pa.concat_arrays(names or [_no_names()]), np.argsort(order))

    def _names_in(self, signal: int, places: np.ndarray) -> pa.Array:
        if signal == INTERCEPT_SIGNAL:
            return pa.repeat(INTERCEPT_NAME, len(places))
        return self.name_base(signal, places)


@functools.cache
def _no_names() -> pa.Array:
    return pa.nulls(0, pa.string())
