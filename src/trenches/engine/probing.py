"""Open addressing with linear probing, over records that start with their key.

A key's home rises with the key, so the table is always nearly sorted. Slot 0 is never used and
stays zero: it stands for every feature that is not in the table. So does the last slot, which
ends every probe.
"""

import numpy as np
from numpy import uint64

from trenches.jit import inline, kernel
from trenches.jit.machine import high_product, load_word, prefetch, store_word

ABSENT = 0
STRETCH = 4096
_KEYS_AHEAD = 96
_MISSES_AHEAD = 16


@inline
def home(key: uint64, homes: int) -> int:
    return 1 + np.int64(high_product(key, uint64(homes)))


@inline
def probe(records: np.ndarray, slot: int, key: uint64) -> tuple[int, bool]:
    """The slot at or after `slot` that holds the key or is empty, and whether it holds it."""
    while True:
        found = load_word(records, slot * records.shape[1])
        if found == key or found == 0:
            return slot, found == key
        slot += 1


@inline
def _try_homes(
    records: np.ndarray,
    homes: int,
    keys: np.ndarray,
    start: int,
    slots: np.ndarray,
    misses: np.ndarray,
) -> int:
    """Put a stretch of keys at their homes and list those that are wrong, without a branch."""
    width, count = records.shape[1], 0
    for i in range(start, min(start + STRETCH, len(keys))):
        ahead = keys[uint64(min(i + _KEYS_AHEAD, len(keys) - 1))]
        prefetch(records, home(ahead, homes) * width)
        key = keys[uint64(i)]
        slot = home(key, homes)
        slots[uint64(i)] = slot
        misses[uint64(count)] = i
        count += load_word(records, slot * width) != key
    return count


@kernel
def locate(
    records: np.ndarray,
    homes: int,
    keys: np.ndarray,
    start: int,
    room: int,
    wanted: np.ndarray | None,
    slots: np.ndarray,
    misses: np.ndarray,
) -> tuple[int, int]:
    """Find the slots of keys[start:], adding up to `room` of the `wanted` ones; none if negative.

    Returns how far it got before it ran out of room, and how many keys it added.
    """
    width, added = records.shape[1], 0
    for first in range(start, len(keys), STRETCH):
        count = _try_homes(records, homes, keys, first, slots, misses)
        for miss in range(count):
            ahead = slots[misses[min(miss + _MISSES_AHEAD, count - 1)]] * width
            prefetch(records, ahead + 64)
            prefetch(records, ahead + 128)
            i = misses[miss]
            slot, present = probe(records, slots[i], keys[i])
            if not present:
                if room < 0 or (wanted is not None and not wanted[i]):
                    slot = ABSENT
                elif added == room or slot == len(records) - 1:
                    return i, added
                else:
                    store_word(records, slot * width, keys[i])
                    added += 1
            slots[i] = slot
    return len(keys), added


@kernel
def promote(records: np.ndarray, homes: int, keys: np.ndarray, swaps: np.ndarray) -> int:
    """Move each of the keys to its home, and list the swaps for the other planes to repeat."""
    count = 0
    for key in keys:
        first = home(key, homes)
        slot, present = probe(records, first, key)
        if present and slot != first:
            _swap(records, first, slot)
            swaps[count, 0], swaps[count, 1] = first, slot
            count += 1
    return count


@inline
def _swap(records: np.ndarray, first: int, second: int) -> None:
    for byte in range(records.shape[1]):
        records[first, byte], records[second, byte] = records[second, byte], records[first, byte]


@kernel
def repeat_swaps(records: np.ndarray, swaps: np.ndarray) -> None:
    for i in range(len(swaps)):
        _swap(records, swaps[i, 0], swaps[i, 1])


@kernel
def claim_slots(old: np.ndarray, records: np.ndarray, homes: int, slots: np.ndarray) -> None:
    """Give each key of a piece of the old table its slot in the new one."""
    for i in range(len(old)):
        key = load_word(old, i * old.shape[1])
        slots[i] = ABSENT
        if key:
            slots[i] = probe(records, home(key, homes), key)[0]
            store_word(records, slots[i] * records.shape[1], key)


@kernel
def move_records(old: np.ndarray, records: np.ndarray, slots: np.ndarray) -> None:
    width = old.shape[1]
    for i in range(len(old)):
        source, target = i * width, slots[i] * width
        if width < 8:
            for byte in range(width):
                records[slots[i], byte] = old[i, byte]
        else:
            for offset in range(0, width, 8):
                offset = min(offset, width - 8)
                store_word(records, target + offset, load_word(old, source + offset))


@kernel
def slots_in_range(
    records: np.ndarray, homes: int, first: uint64, last: uint64, slots: np.ndarray
) -> int:
    """List the slots of the keys from `first` to `last`, sorted by key. -1 if they do not fit."""
    width, count = records.shape[1], 0
    slot, last_home = home(first, homes), home(last, homes)
    while load_word(records, slot * width) or slot < last_home:
        key = load_word(records, slot * width)
        if key and first <= key <= last:
            if count == len(slots):
                return -1
            place = count
            while place and load_word(records, slots[place - 1] * width) > key:
                slots[place] = slots[place - 1]
                place -= 1
            slots[place] = slot
            count += 1
        slot += 1
    return count
