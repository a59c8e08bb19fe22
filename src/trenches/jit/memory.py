"""Large arrays that live for one batch."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

_LARGE = 2**14


def pooled(shape: int | tuple[int, ...], dtype: Any) -> np.ndarray:
    """`np.empty` from Arrow's pool, which reuses pages that malloc would hand back and fault in."""
    count = math.prod(shape) if isinstance(shape, tuple) else shape
    if count < _LARGE:
        return np.empty(shape, dtype)
    size = count * np.dtype(dtype).itemsize
    return np.frombuffer(pa.allocate_buffer(int(size)), dtype).reshape(shape)
