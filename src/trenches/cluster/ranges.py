"""Each shard owns an equal range of keys."""

import numpy as np
from numpy import uint64


class Ranges:
    def __init__(self, count: int) -> None:
        self.count, self._width = count, (2**64 - 1) // count

    def owners(self, keys: np.ndarray) -> np.ndarray:
        return np.minimum(keys // uint64(self._width), self.count - 1).astype(np.uint16)

    def split(self, keys: np.ndarray) -> list[np.ndarray]:
        """Return, for each shard, the positions of its keys in `keys`."""
        owners = self.owners(keys)
        ends = np.bincount(owners, minlength=self.count).cumsum()
        return np.split(np.argsort(owners, kind="stable"), ends[:-1])

    def bounds(self, shard: int) -> tuple[int, int]:
        end = 2**64 if shard == self.count - 1 else (shard + 1) * self._width
        return shard * self._width, end - 1

    def stretched(self, keys: np.ndarray, shard: int) -> np.ndarray:
        """Return a shard's keys scaled up to all 64 bits, since a table picks slots by value."""
        return (keys - uint64(shard * self._width)) * uint64(self.count) + uint64(1)

    def restored(self, keys: np.ndarray, shard: int) -> np.ndarray:
        return (keys - uint64(1)) // uint64(self.count) + uint64(shard * self._width)
