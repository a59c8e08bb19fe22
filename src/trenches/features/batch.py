"""The batch: the one thing that passes from reading to learning, predicting and measuring."""

import dataclasses
from collections.abc import Callable

import numpy as np

from trenches.errors import DataError
from trenches.features.cells.rows import FeatureNames, FeatureRows, OtherNamespaces
from trenches.features.schema.schema import Schema
from trenches.features.slices import Slices
from trenches.readers.block import Block


@dataclasses.dataclass
class Targets:
    """What a row has besides its features. Without a weight column, weights are 1."""

    labels: np.ndarray
    weights: np.ndarray
    times: np.ndarray | None = None
    impressions: np.ndarray | None = None
    """For rows of counts, whose label is their clicks and whose weight is that of one impression."""

    @property
    def click_rates(self) -> np.ndarray:
        if self.impressions is None:
            return self.labels
        return self.labels / np.where(self.impressions, self.impressions, 1)


@dataclasses.dataclass
class BaseFeatures:
    """A block's features before crossing, and what else coding them found."""

    features: FeatureRows
    names: FeatureNames
    largest: dict[str, float] = dataclasses.field(default_factory=dict)
    """The largest size in each numeric column that has huge values."""
    has_numbers: bool = False
    """Whether sparse rows have values other than 1."""
    targets: Targets | None = None
    """Where the rows carry their own, as lines of sparse text do."""
    initial_log_odds: np.ndarray | None = None
    """What to add to each row's log-odds."""
    others: OtherNamespaces | None = None
    sources: np.ndarray | None = None
    """For each feature after crossing: the places of its parts here, and -1 past the last."""


@dataclasses.dataclass
class Batch:
    schema: Schema
    block: Block
    """The rows as they were read, the bad ones too."""
    features: FeatureRows
    names: FeatureNames
    base: BaseFeatures
    targets: Targets | None
    kept: np.ndarray | None
    """Which of the block's rows the other fields describe; None for all."""
    fault: DataError | None
    """What is wrong with the first row that was skipped."""
    dropped: int
    """How many of the rows that are not kept were dropped by subsampling."""
    slices: dict[str, Slices]
    """By the name of the slicing."""
    queries: Callable[[], np.ndarray] | None
    """Returns the key of each row's query, if there is a column of them."""
    groups: np.ndarray | None = None
    """With `group`: the key of each row's group, or MISSING."""
    respelled: Block | None = None
    """The kept rows as they were coded, with plain numbers and blanks for missing cells."""

    @property
    def others(self) -> OtherNamespaces | None:
        """The namespaces that share a signal, for each of the `features`."""
        others, sources = self.base.others, self.base.sources
        if not others or sources is None:
            return others
        return others._replace(numbers=others.numbers[sources[:, 0]] * (sources[:, 1] < 0))

    @property
    def rows(self) -> int:
        return self.features.rows

    def for_every_row(self, values: np.ndarray) -> np.ndarray:
        """Return values for the kept rows, with NaN put in for the skipped ones."""
        if self.kept is None:
            return values
        full = np.full((*values.shape[:-1], len(self.block)), np.nan)
        full[..., self.kept] = values
        return full
