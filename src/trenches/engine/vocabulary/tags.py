"""Tags: each feature has a 2-byte number for its column or cross, which its key does not tell."""

from collections.abc import Callable

import numpy as np

from trenches.engine.vocabulary.table import Layout
from trenches.features.cells.rows import FeatureRows, OtherNamespaces
from trenches.features.schema.schema import OTHER_NAMESPACES, Schema

TAG = "tag"
LAYOUT: Layout = [(TAG, "<u2")]
UNKNOWN = 0
_MOST_TAGS = 2**16
# Unnamed namespaces get no more than these, which leaves room for every column and cross.
_MOST_WITH_NAMESPACES = 2**14

Signal = tuple[str, ...]
"""The names of a signal's columns, as `Schema.signal_parts` has them."""


class Tags:
    def __init__(self, signals: list[Signal | None] | None = None) -> None:
        self.signals = signals or [None]
        """By tag. None for UNKNOWN, and for a signal that was dropped."""
        self._tags = {each: tag for tag, each in enumerate(self.signals) if each is not None}
        self._of_schema: tuple[Schema | None, np.ndarray] = None, np.empty(0, np.uint16)

    def of_signals(self, schema: Schema) -> np.ndarray:
        """Return the tag of each of the schema's signals."""
        if self._of_schema[0] is not schema:
            tags = [
                UNKNOWN if schema.sparse and each == (OTHER_NAMESPACES,) else self._tag(each)
                for each in schema.signal_parts
            ]
            self._of_schema = schema, np.array(tags, np.uint16)
        return self._of_schema[1]

    def of_features(
        self, features: FeatureRows, schema: Schema, others: OtherNamespaces | None = None
    ) -> Callable[[np.ndarray], np.ndarray]:
        """Return a function from some places among the features to their tags."""
        tags, signals = self.of_signals(schema), features.signals
        if not others or not others.names:
            return lambda places: tags[signals[places]]
        own = [self._tag((name,), _MOST_WITH_NAMESPACES) for name in others.names]
        added = np.array([UNKNOWN, *own], np.uint16)
        return lambda places: tags[signals[places]] + added[others.numbers[places]]

    def _tag(self, signal: Signal, most: int = _MOST_TAGS) -> int:
        if signal not in self._tags and len(self.signals) < most:
            self._tags[signal] = len(self.signals)
            self.signals.append(signal)
        return self._tags.get(signal, UNKNOWN)
