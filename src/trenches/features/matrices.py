"""The features of a matrix. Column j is the feature that libsvm calls j."""

import functools

import numpy as np
import pyarrow as pa

from trenches import limits
from trenches.errors import DataError
from trenches.features.batch import BaseFeatures, Targets
from trenches.features.cells import arrays, parsing
from trenches.features.cells.cell_keys import CATEGORY
from trenches.features.cells.coder import CellCoder, InputColumn
from trenches.features.cells.faults import Faults
from trenches.features.cells.rows import FeatureRows, names_at
from trenches.features.schema.schema import INTERCEPT_NAME, INTERCEPT_SIGNAL, Schema
from trenches.keys import feature_keys
from trenches.readers.block import Block
from trenches.readers.sources.matrices import INDICES, LABELS, VALUES, WEIGHTS
from trenches.settings import Settings

_INDICES = CellCoder([InputColumn(0, 1, feature_keys.signal_seed(""), CATEGORY)], ["", ""])


def column_keys(columns: np.ndarray) -> np.ndarray:
    """Return the keys of a matrix's columns, by their numbers."""
    return _INDICES.code(len(columns), None, {0: pa.array(columns)}).features.keys


class MatrixCoder:
    def __init__(self, schema: Schema, settings: Settings) -> None:
        names = [column.name for column in schema.columns]
        self._signal = 1 + (names.index("") if "" in names else len(names) - 1)
        self._intercept = settings.has_intercept

    def code(self, block: Block, faults: Faults) -> BaseFeatures:
        indices = arrays.stored_numbers(block.arrays[INDICES].flatten())
        values = arrays.stored_numbers(block.arrays[VALUES].flatten())
        values = np.where(np.isnan(values), 0, values)
        offsets = arrays.stored_numbers(block.arrays[INDICES].offsets)
        signals = np.full(len(indices), self._signal, np.uint16)
        features = FeatureRows(offsets - offsets[0], column_keys(indices), signals, values)
        whole, numbers = (
            _with_intercept(features, indices) if self._intercept else (features, indices)
        )
        whole, kept = whole.merged()
        base = BaseFeatures(whole, names_at(functools.partial(_names, numbers), kept))
        base.has_numbers = bool(((values != 0) & (values != 1)).any())
        sizes = np.abs(values)
        if len(sizes):
            base.largest[str(indices[int(sizes.argmax())])] = sizes.max()
            bad = np.flatnonzero(sizes > limits.VALUE)
            if len(bad):
                problem = f"column {indices[int(bad[0])]} is beyond the limit of ±{limits.VALUE:g}."
                faults.add(features.has_any(bad), lambda _: problem)
        if LABELS in block.arrays:
            base.targets = Targets(
                self.labels(block, faults), parsing.weights(block, WEIGHTS, faults)
            )
        return base

    def labels(self, block: Block, faults: Faults) -> np.ndarray:
        return parsing.labels(block, LABELS, faults)


def refuse_unlabelled(block: Block) -> None:
    if LABELS not in block.arrays:
        raise DataError(
            "A matrix has no labels: learn from it with trenches.sklearn.FTRLClassifier."
        )


def _with_intercept(features: FeatureRows, indices: np.ndarray) -> tuple[FeatureRows, np.ndarray]:
    """Return the rows and their columns' numbers, with -1 for the intercept."""
    starts = features.offsets[:-1]
    rows = FeatureRows(
        features.offsets + np.arange(features.rows + 1),
        np.insert(features.keys, starts, feature_keys.INTERCEPT),
        np.insert(features.signals, starts, INTERCEPT_SIGNAL),
        np.insert(features.values, starts, 1),
    )
    return rows, np.insert(indices, starts, -1)


def _names(indices: np.ndarray, places: np.ndarray) -> pa.Array:
    names = [INTERCEPT_NAME if index < 0 else str(index) for index in indices[places].tolist()]
    return pa.array(names, pa.string())
