"""Rolling counting Bloom filters, which admit a feature once it has been seen more than N times.

Sightings are counted in the newest filter and summed over all. When the newest is full, another is
started, as large as all before it. The oldest are retired once the others cover the span.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from trenches.jit import inline, methods
from trenches.jit.machine import high_product, signed
from trenches.keys.feature_keys import INTERCEPT
from trenches.keys.hashing import GOLDEN, mix

_FIRST_KEYS = 2**15
_LEAST_SPAN = 2**24
_SPAN_OVER_ADMITTED = 4
_COUNTERS_PER_KEY = 12
_PROBES = 5
# The places in the tally: keys that the newest filter has room for, and features admitted.
ROOM, ADMITTED = range(2)


@inline
def _counter(hashed: uint64, probe: int, bits: int) -> tuple[int, uint64]:
    """A word in a block of 8 words to a bit of counter, and the shift of a counter in it."""
    draw = (hashed >> uint64(12 * probe)) & uint64(4095)
    word = (draw & uint64(63)) * uint64(8 * bits) >> uint64(6)
    return signed(word), ((draw >> uint64(6)) * uint64(64 // bits) >> uint64(6)) * uint64(bits)


@methods
class Filters(NamedTuple):
    words: np.ndarray
    starts: np.ndarray
    """Of each filter in `words`, oldest first, and then the end."""
    most: int
    bits: int
    tally: np.ndarray

    def admits(self, key: uint64) -> bool:
        """Count a sighting of a feature that is not in the table."""
        mask, seen = uint64((1 << self.bits) - 1), 0
        block, least, hashed = 0, uint64(0), key
        for number in range(len(self.starts) - 1):
            blocks = (self.starts[number + 1] - self.starts[number]) // (8 * self.bits)
            hashed = mix(key + uint64(blocks) * GOLDEN)
            block = signed(high_product(mix(hashed), uint64(blocks)))
            block, least = self.starts[number] + block * 8 * self.bits, mask
            for probe in range(_PROBES):
                word, shift = _counter(hashed, probe, self.bits)
                least = min(least, (self.words[block + word] >> shift) & mask)
            seen += signed(least)
        if seen >= self.most or key == INTERCEPT:
            self.tally[ADMITTED] += 1
            return True
        self.tally[ROOM] -= least == 0
        for probe in range(_PROBES):  # Raising only the least counters spares the other keys.
            word, shift = _counter(hashed, probe, self.bits)
            if (self.words[block + word] >> shift) & mask == least:
                self.words[block + word] += uint64(1) << shift
        return False

    def is_full(self) -> bool:
        return self.tally[ROOM] == 0


NO_FILTERS = Filters(np.empty(0, np.uint64), np.zeros(1, np.int64), 0, 1, np.ones(2, np.int64))


class Bloom:
    def __init__(self, most: int) -> None:
        empty = np.empty(0, np.uint64), np.zeros(1, np.int64)
        self.filters = Filters(*empty, most, most.bit_length(), np.zeros(2, np.int64))
        self._capacities: list[int] = []
        self.roll()

    def roll(self) -> None:
        old, bits = self.filters, self.filters.bits
        span = _LEAST_SPAN + _SPAN_OVER_ADMITTED * int(old.tally[ADMITTED])
        while sum(self._capacities[1:]) >= span:
            del self._capacities[0]
        kept = old.starts[len(old.starts) - len(self._capacities) - 1 :]
        capacity = min(max(_FIRST_KEYS, sum(self._capacities)), span // 4)
        size = (capacity * _COUNTERS_PER_KEY // (8 * bits * (64 // bits)) + 1) * 8 * bits
        words = np.zeros(kept[-1] - kept[0] + size, np.uint64)
        words[: kept[-1] - kept[0]] = old.words[kept[0] :]
        self._capacities.append(capacity)
        old.tally[ROOM] = capacity
        self.filters = old._replace(words=words, starts=np.append(kept - kept[0], len(words)))

    def count_removed(self, features: int) -> None:
        """Note that features have left the table, so that the span follows its size."""
        self.filters.tally[ADMITTED] = max(0, self.filters.tally[ADMITTED] - features)

    def to_json(self) -> dict[str, Any]:
        lists = {name: getattr(self.filters, name).tolist() for name in ("starts", "tally")}
        return lists | {"capacities": list(self._capacities)}

    def restore(self, stored: dict[str, Any], words: np.ndarray) -> None:
        arrays: dict[str, Any] = {
            name: np.array(stored[name], np.int64) for name in ("starts", "tally")
        }
        self.filters = self.filters._replace(words=words, **arrays)
        self._capacities = stored["capacities"]
