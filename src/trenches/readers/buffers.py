"""Large buffers that a reader uses again, because fresh pages cost more than filling them."""

import weakref
from collections import deque
from typing import Any

import numpy as np

_LARGE_BYTES = 2**20


class Buffers:
    """Hands out arrays of similar sizes to any thread, and takes each back when it is dropped."""

    def __init__(self) -> None:
        self._free: deque[np.ndarray] = deque(maxlen=3)

    def empty(self, count: int, dtype: Any) -> np.ndarray:
        size = count * np.dtype(dtype).itemsize
        if size < _LARGE_BYTES:
            return np.empty(count, dtype)
        try:
            buffer = self._free.pop()
        except IndexError:
            buffer = None
        if buffer is None or len(buffer) < size:
            buffer = np.empty(size + size // 16, np.uint8)
        # Made from a memoryview, so that its views refer to it and not to `buffer`.
        array = np.frombuffer(buffer.data, dtype, count)
        weakref.finalize(array, self._free.append, buffer)
        return array
