"""The features of a matrix. Column j is the feature that libsvm calls j."""

import numpy as np
import pyarrow as pa

from trenches import limits
from trenches.cells import arrays, parsing
from trenches.cells.cell_keys import CATEGORY
from trenches.cells.coded_rows import CodedRows
from trenches.cells.coder import CellCoder, InputColumn
from trenches.cells.distinct import INTERCEPT_CODE
from trenches.cells.faults import Faults
from trenches.errors import DataError
from trenches.features.batch import BaseFeatures, Targets
from trenches.keys import feature_keys
from trenches.readers.block import Block
from trenches.readers.sources.matrices import INDICES, LABELS, VALUES, WEIGHTS
from trenches.schema.schema import INTERCEPT_NAME, Schema
from trenches.settings import Settings


def _coder_of_indices(signal: int) -> CellCoder:
    column = InputColumn(0, signal, feature_keys.signal_seed(""), CATEGORY)
    return CellCoder([column], [INTERCEPT_NAME, *[""] * signal])


def column_keys(columns: np.ndarray) -> np.ndarray:
    """Return the keys of a matrix's columns, by their numbers."""
    coded = _coder_of_indices(1).code(len(columns), None, {0: pa.array(columns)}).features
    return coded.keys[coded.codes]


class MatrixCoder:
    def __init__(self, schema: Schema, settings: Settings) -> None:
        names = [column.name for column in schema.columns]
        self._coder = _coder_of_indices(1 + (names.index("") if "" in names else len(names) - 1))
        self._intercept = settings.has_intercept

    def code(self, block: Block, faults: Faults) -> BaseFeatures:
        indices = block.arrays[INDICES].flatten()
        coded, names, _ = self._coder.code(len(indices), None, {0: indices})
        values = arrays.stored_numbers(block.arrays[VALUES].flatten())
        values = np.where(np.isnan(values), 0, values)
        offsets = arrays.stored_numbers(block.arrays[INDICES].offsets)
        features = coded._replace(offsets=offsets - offsets[0], values=values)
        base = BaseFeatures(
            features, names, has_numbers=bool(((values != 0) & (values != 1)).any())
        )
        if len(sizes := np.abs(values)):
            base.largest[str(indices[int(sizes.argmax())])] = sizes.max()
            if len(bad := np.flatnonzero(sizes > limits.VALUE)):
                problem = f"column {indices[int(bad[0])]} is beyond the limit of ±{limits.VALUE:g}."
                faults.add(features.has_any(bad), lambda _: problem)
        if LABELS in block.arrays:
            base.targets = Targets(
                self.labels(block, faults), parsing.weights(block, WEIGHTS, faults)
            )
        base.features = (_with_intercept(features) if self._intercept else features).merged()
        return base

    def labels(self, block: Block, faults: Faults) -> np.ndarray:
        return parsing.labels(block, LABELS, faults)


def refuse_unlabelled(block: Block) -> None:
    if LABELS not in block.arrays:
        raise DataError(
            "A matrix has no labels: learn from it with trenches.sklearn.FTRLClassifier."
        )


def _with_intercept(features: CodedRows) -> CodedRows:
    starts, features.keys[INTERCEPT_CODE] = features.offsets[:-1], feature_keys.INTERCEPT
    return features._replace(
        offsets=features.offsets + np.arange(features.rows + 1),
        codes=np.insert(features.codes, starts, INTERCEPT_CODE),
        values=np.insert(features.values, starts, 1),
    )
