"""Large arrays that live for one batch. Their memory is used again, since fresh pages are slow."""

import contextlib
import mmap
import os
import weakref
from collections import defaultdict, deque
from typing import Any

import numpy as np

from trenches import address_space

_LARGE = 2**14
_MOST_BYTES = 2**26
_HUGE_PAGE, _AMPLE = 2**21, 32
_FREE: defaultdict[int, deque[mmap.mmap]] = defaultdict(lambda: deque(maxlen=16))
"""By their size, which has three significant bits."""


def pooled(count: int, dtype: Any) -> np.ndarray:
    """Return `np.empty`, in memory that goes back to a pool when the array is dropped."""
    if count < _LARGE or (size := int(count) * np.dtype(dtype).itemsize) > _MOST_BYTES:
        return np.empty(count, dtype)
    step = 1 << (size.bit_length() - 3)
    size += -size % step
    try:
        buffer = _FREE[size].pop()
    except IndexError:
        # Not from malloc, which would keep the buffers that the pool drops.
        try:
            buffer = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
        except OSError as error:
            raise MemoryError from error
        if size >= _HUGE_PAGE and hasattr(mmap, "MADV_HUGEPAGE"):
            with contextlib.suppress(OSError):  # Random reads then miss the page table less.
                buffer.madvise(mmap.MADV_HUGEPAGE)
    array = np.frombuffer(buffer, dtype, count)  # Its views refer to it, and not to `buffer`.
    weakref.finalize(array, _FREE[size].append, buffer).atexit = False
    return array


def release_pool() -> None:
    """Give the unused memory back, as at the end of a job."""
    _FREE.clear()


def physical_memory() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def roomy(count: int, size: int) -> int:
    """Return how many items of `size` bytes to allocate as zeros, for an array that grows.

    Growing copies it, and pages take memory only once they are written. So it gets much room,
    unless the process's address space is limited.
    """
    ample = 0 if address_space.limit() else min(_AMPLE * count, physical_memory() // 2 // size)
    return max(ample, count + count // 4)
