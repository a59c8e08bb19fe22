"""Each shard owns an equal range of keys."""

import numpy as np
from numpy import uint64


class Ranges:
    def __init__(self, count: int) -> None:
        self.count, self._width = count, (2**64 - 1) // count

    def owners(self, keys: np.ndarray) -> np.ndarray:
        return np.minimum(keys // uint64(self._width), self.count - 1).astype(np.uint16)

    def split(self, keys: np.ndarray) -> list[np.ndarray]:
        """The places of each shard's keys."""
        owners = self.owners(keys)
        ends = np.bincount(owners, minlength=self.count).cumsum()
        return np.split(np.argsort(owners, kind="stable"), ends[:-1])

    def bounds(self, shard: int) -> tuple[int, int]:
        return shard * self._width, (
            2**64 if shard == self.count - 1 else (shard + 1) * self._width
        ) - 1

    def stretched(self, keys: np.ndarray, shard: int) -> np.ndarray:
        """In the same order, but over all 64 bits, since a table places keys by their size."""
        return (keys - uint64(shard * self._width)) * uint64(self.count) + uint64(1)

    def restored(self, keys: np.ndarray, shard: int) -> np.ndarray:
        return (keys - uint64(1)) // uint64(self.count) + uint64(shard * self._width)
