"""The features of a matrix. Column j is the feature that libsvm calls j."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from trenches import limits
from trenches.cells import arrays, cell_kernels, parsing
from trenches.cells.faults import Faults
from trenches.errors import DataError
from trenches.features import assembly
from trenches.features.rows import Features, Targets
from trenches.features.tabular import Findings
from trenches.jit.text import read_only
from trenches.keys import feature_keys
from trenches.readers.block import Block
from trenches.readers.sources.matrices import INDICES, LABELS, VALUES, WEIGHTS
from trenches.schema.schema import INTERCEPT_NAME, INTERCEPT_SIGNAL, Schema
from trenches.settings import Settings


def column_keys(columns: np.ndarray) -> np.ndarray:
    out = np.empty(len(columns), np.uint64)
    cell_kernels.hash_integers(read_only(columns), feature_keys.signal_seed(""), out)
    return out


class MatrixHasher:
    def __init__(self, schema: Schema, settings: Settings) -> None:
        names = [column.name for column in schema.columns]
        self._signal = 1 + (names.index("") if "" in names else len(names) - 1)
        self._intercept = settings.has_intercept

    def hash(self, block: Block, faults: Faults) -> tuple[Features, Findings]:
        findings, lists = Findings(), block.arrays[INDICES]
        findings.items[self._signal] = lists.flatten()
        indices = arrays.stored_numbers(lists.flatten())
        values = arrays.stored_numbers(block.arrays[VALUES].flatten()).copy()
        values[np.isnan(values)] = 0
        offsets = arrays.stored_numbers(lists.offsets)
        signals = np.full(len(values), self._signal, np.uint16)
        origins = np.arange(len(values), dtype=np.int32)
        features = Features(offsets - offsets[0], column_keys(indices), values, signals, origins)
        if len(values):
            sizes, findings.has_numbers = (
                np.abs(values),
                bool(((values != 0) & (values != 1)).any()),
            )
            findings.largest[str(indices[sizes.argmax()])] = sizes.max()
            if len(bad := np.flatnonzero(sizes > limits.VALUE)):
                problem = f"column {indices[bad[0]]} is beyond the limit of ±{limits.VALUE:g}."
                faults.add(np.isin(np.arange(len(block)), features.rows_of(bad)), lambda _: problem)
        if LABELS in block.arrays:
            labels = self.labels(block, faults)
            findings.targets = Targets(labels, parsing.weights(block, WEIGHTS, faults))
        features = assembly.without_repeats(features)
        if self._intercept:
            features = assembly.joined(_intercepts(len(block)), features)
        return features, findings

    def labels(self, block: Block, faults: Faults) -> np.ndarray:
        return parsing.labels(block, LABELS, faults)

    def names(
        self, block: Block, features: Features, items: Mapping[int, pa.Array], places: np.ndarray
    ) -> pa.Array:
        is_intercept = features.signals[places] == INTERCEPT_SIGNAL
        origins = pa.array(features.origins[places], mask=is_intercept)
        return items[self._signal].take(origins).cast(pa.string()).fill_null(INTERCEPT_NAME)


def refuse_unlabelled(block: Block) -> None:
    if LABELS not in block.arrays:
        raise DataError(
            "A matrix has no labels: learn from it with trenches.sklearn.FTRLClassifier."
        )


def _intercepts(rows: int) -> Features:
    signals = np.full(rows, INTERCEPT_SIGNAL, np.uint16)
    return Features(np.arange(rows + 1), np.full(rows, feature_keys.INTERCEPT), None, signals)
