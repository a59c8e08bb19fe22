"""NumPy and SciPy matrices, as rows that list their non-zero values."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from trenches.errors import DataError
from trenches.readers.block import Block, Header
from trenches.readers.request import Request
from trenches.readers.sources.source import Source

MATRIX = "matrix"
INDICES, VALUES, LABELS, WEIGHTS = range(4)

_VALUES_IN_BLOCK = 2**19


def is_matrix(data: Any) -> bool:
    return isinstance(data, np.ndarray) or hasattr(data, "tocsr")


class Matrix(Source):
    name = "the matrix"
    is_in_memory = True

    def __init__(
        self, matrix: Any, labels: np.ndarray | None = None, weights: np.ndarray | None = None
    ) -> None:
        if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
            raise DataError("A matrix must have two dimensions and hold numbers.")
        self._matrix: Any = np.asarray(matrix) if isinstance(matrix, np.ndarray) else matrix.tocsr()
        self.size = matrix.shape[0]
        self._labels = labels
        self._weights = np.ones(self.size) if weights is None else weights

    def blocks(self, request: Request) -> Iterator[Block]:
        header = Header(["", "", "label", "weight"], self.name, sparse=MATRIX)
        for start, stop in self._row_ranges():
            offsets, indices, values = _as_csr(self._matrix[start:stop])
            arrays = {
                INDICES: pa.LargeListArray.from_arrays(offsets, indices.astype(np.int64)),
                VALUES: pa.LargeListArray.from_arrays(offsets, values.astype(np.float64)),
            }
            if self._labels is not None:
                arrays[LABELS] = pa.array(self._labels[start:stop])
                arrays[WEIGHTS] = pa.array(self._weights[start:stop])
            yield Block(header, np.arange(start, stop) + 1, arrays=arrays)

    def take(self, rows: np.ndarray) -> "Matrix":
        labels = None if self._labels is None else self._labels[rows]
        return Matrix(self._matrix[rows], labels, self._weights[rows])

    def _row_ranges(self) -> Iterator[tuple[int, int]]:
        rows = np.arange(self.size + 1)
        before = rows + getattr(self._matrix, "indptr", rows * self._matrix.shape[1])
        starts = np.flatnonzero(np.diff(before[:-1] // _VALUES_IN_BLOCK, prepend=-1)).tolist()
        return zip(starts, [*starts[1:], self.size], strict=False)


def _as_csr(matrix: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if not isinstance(matrix, np.ndarray):
        matrix = matrix.sorted_indices()
        return matrix.indptr.astype(np.int64), matrix.indices, matrix.data
    rows, columns = np.nonzero(matrix)
    return np.searchsorted(rows, np.arange(len(matrix) + 1)), columns, matrix[rows, columns]
