"""Random draws that are hashes of the seed, their purpose, the row's number and the key.

They need no state, so no batch size, thread count or resume can change them.
"""

import hashlib

import numpy as np
from numpy import uint64

from trenches.jit import inline, kernel
from trenches.jit.machine import signed
from trenches.jit.memory import pooled
from trenches.keys.hashing import GOLDEN, mix


def salt_of(seed: int, purpose: str) -> uint64:
    return uint64(int.from_bytes(hashlib.sha256(f"{seed} {purpose}".encode()).digest()[:8]))


def for_features(
    salt: uint64, numbers: np.ndarray, offsets: np.ndarray, keys: np.ndarray
) -> np.ndarray:
    """Return a draw on [0, 1) for each feature of the rows that have those `numbers`."""
    out = pooled(len(keys), np.float64)
    _draw(salt, numbers, offsets, keys, out)
    return out


def for_rows(salt: uint64, numbers: np.ndarray) -> np.ndarray:
    return for_features(salt, numbers, np.arange(len(numbers) + 1), np.zeros(len(numbers), uint64))


def one_in_each(step: int, count: int) -> np.ndarray:
    """Return one of every `step` places below `count`. Even spacing could follow a pattern in a log."""
    starts = np.arange(0, count, step)
    offsets = for_rows(salt_of(0, "one in each"), starts) * np.minimum(step, count - starts)
    return starts + offsets.astype(np.int64)


def for_keys(salt: uint64, keys: np.ndarray) -> np.ndarray:
    return for_features(salt, np.zeros(1, np.int64), np.array([0, len(keys)]), keys)


@inline
def _uniform(word: uint64) -> float:
    return signed(word >> uint64(11)) * 2.0**-53


@kernel
def _draw(
    salt: uint64,
    numbers: np.ndarray,
    offsets: np.ndarray,
    keys: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(numbers)):
        state = mix(salt + uint64(numbers[row]) * GOLDEN)
        for i in range(uint64(offsets[row]), uint64(offsets[row + 1])):
            out[i] = _uniform(mix(state ^ keys[i]))
