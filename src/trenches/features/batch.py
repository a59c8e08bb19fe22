"""Rows that are ready for the engine."""

import dataclasses
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from trenches.features.crosses import NO_PART
from trenches.features.rows import Features, Targets
from trenches.features.slices import Slices
from trenches.readers.block import Block
from trenches.schema.schema import Schema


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
    name_base: Callable[[np.ndarray], pa.Array]
    """Names the features at some places in `base`."""
    fractions: dict[str, int]
    largest: dict[str, float]
    bases: np.ndarray | None = None
    """What to add to each row's log-odds."""
    dropped: int = 0
    """How many of the rows that are not kept were dropped by subsampling."""
    slices: dict[str, Slices] = dataclasses.field(default_factory=dict)
    """By the name of the slicing."""
    queries: Callable[[], np.ndarray] | None = None
    """Works out the key of each row's query, if there is a column of them."""

    @property
    def rows(self) -> int:
        return self.features.rows

    def for_every_row(self, values: np.ndarray) -> np.ndarray:
        """Values for the kept rows, with NaN put in for the skipped ones."""
        if self.kept is None:
            return values
        full = np.full((*values.shape[:-1], len(self.block)), np.nan)
        full[..., self.kept] = values
        return full

    def names(self, places: np.ndarray) -> pa.Array:
        """The names of the features at some places in `features`."""
        if self.parents is None:
            return self.name_base(places)
        import pyarrow.compute as pc

        parents = self.parents[places]
        present = parents != NO_PART
        offsets = np.concatenate([[0], present.sum(axis=1).cumsum()]).astype(np.int32)
        parts = pa.ListArray.from_arrays(offsets, self.name_base(parents[present]))
        return pc.binary_join(parts, " & ")
