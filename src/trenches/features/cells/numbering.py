"""Numbers the distinct keys of an array, for code that counts by value."""

import numpy as np
from numpy import uint64

from trenches.jit import kernel
from trenches.jit.machine import unsigned
from trenches.keys.hashing import GOLDEN


def numbered(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each key's number, the key of each number, and the place where each first occurs.

    The key 0 has the number 0, whether or not it occurs. The others count from 1 as they come.
    """
    slots = np.zeros(1 << (2 * len(keys) + 1).bit_length(), np.uint32)
    numbers = np.empty(len(keys), np.uint32)
    distinct, firsts = np.zeros(len(keys) + 1, uint64), np.zeros(len(keys) + 1, np.int64)
    count = _number(keys, slots, numbers, distinct, firsts)
    return numbers, distinct[:count].copy(), firsts[:count].copy()


@kernel
def _number(
    keys: np.ndarray,
    slots: np.ndarray,
    numbers: np.ndarray,
    distinct: np.ndarray,
    firsts: np.ndarray,
) -> int:
    count, mask = 1, unsigned(len(slots) - 1)
    for place in range(len(keys) - 1, -1, -1):
        firsts[0] = firsts[0] if keys[place] else place
    for place, key in enumerate(keys):
        slot = key * GOLDEN >> uint64(32) & mask
        while slots[slot] and distinct[slots[slot]] != key:
            slot = (slot + uint64(1)) & mask
        if key and not slots[slot]:
            slots[slot], distinct[count], firsts[count] = count, key, place
            count += 1
        numbers[place] = slots[slot]
    return count
