"""Open addressing with linear probing, over records that start with their key.

A key's home rises with the key, so the table is always nearly sorted. Slot 0 is never used and
stays zero: it stands for every feature that is not in the table. So does the last slot, which
ends every probe.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from trenches.jit import inline, kernel
from trenches.jit.machine import load_word, prefetch, signed, store_word, unsigned

ABSENT = 0
MOST_SLOTS = 2**32 - 1
STRETCH = 128
AHEAD = 256
"""How many keys before its turn a slot is prefetched."""

# The places in a search's cursor.
LOCATED, HOMED, ROOM = range(3)
NO_ADDING = -1


class Search(NamedTuple):
    """A look-up of many keys, which a kernel carries on a stretch at a time."""

    records: np.ndarray
    homes: int
    keys: np.ndarray
    slots: np.ndarray
    """Right up to `cursor[LOCATED]`. From there to `cursor[HOMED]`, the keys' homes."""
    cursor: np.ndarray
    misses: np.ndarray


@inline
def home(key: uint64, homes: int) -> int:
    return 1 + signed(((key >> uint64(32)) * uint64(np.uint32(homes))) >> uint64(32))


@inline
def probe(records: np.ndarray, slot: int, key: uint64) -> tuple[int, bool]:
    """The slot at or after `slot` that holds the key or is empty, and whether it holds it."""
    while True:
        found = load_word(records, slot * records.shape[1])
        if found == key or found == 0:
            return slot, found == key
        slot += 1


@inline
def fetch_ahead(records: np.ndarray, slots: np.ndarray, start: int, count: int) -> None:
    """Prefetch both ends of the records that come AHEAD of some slots."""
    if start + AHEAD + count <= len(slots):
        for i in range(count):
            offset = slots[uint64(start + AHEAD + i)] * records.shape[1]
            prefetch(records, offset)
            prefetch(records, offset + records.shape[1] - 1)


@inline
def advance(search: Search, wanted: np.ndarray | None, filters: Any) -> bool:
    """Locate the next stretch, adding new keys that are wanted and pass the filters, if any.

    False if the table or the filters are out of room.
    """
    records, homes, keys, slots, cursor, misses = search
    start, width = cursor[LOCATED], records.shape[1]
    stop = min(start + STRETCH, len(keys))
    homed = min(stop + AHEAD + STRETCH, len(keys))
    for i in range(uint64(cursor[HOMED]), uint64(homed)):
        slots[i] = home(keys[i], homes)
    cursor[HOMED] = homed
    count = 0
    for i in range(uint64(start), uint64(stop)):  # Most keys are at home, and cost no branch.
        misses[uint64(count)] = i
        count += load_word(records, slots[i] * width) != keys[i]
    for miss in range(count):
        i = unsigned(misses[miss])
        slot, present = probe(records, signed(slots[i]), keys[i])
        if not present:
            if cursor[ROOM] == NO_ADDING or not _is_wanted(wanted, i):
                slot = ABSENT
            elif cursor[ROOM] == 0 or slot == len(records) - 1 or _is_full(filters):
                cursor[LOCATED] = i
                return False
            elif not _passes(filters, keys[i]):
                slot = ABSENT
            else:
                store_word(records, slot * width, keys[i])
                cursor[ROOM] -= 1
        slots[i] = slot
    cursor[LOCATED] = stop
    return True


@inline
def _is_wanted(wanted: np.ndarray | None, i: int) -> bool:
    if wanted is None:
        return True
    return wanted[i]


@inline
def _is_full(filters: Any) -> bool:
    if filters is None:
        return False
    return filters.is_full()


@inline
def _passes(filters: Any, key: uint64) -> bool:
    if filters is None:
        return True
    return filters.admits(key)


@kernel
def locate(search: Search, wanted: np.ndarray | None, filters: Any) -> bool:
    """Carry a search to its end. False if it ran out of room."""
    while search.cursor[LOCATED] < len(search.keys):
        start = search.cursor[LOCATED]
        if not advance(search, wanted, filters):
            return False
        fetch_ahead(search.records, search.slots, start, STRETCH)
    return True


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
        # An empty record goes to the slot that stays empty, which saves a branch.
        slots[i] = probe(records, home(key, homes) * (key != 0), key)[0]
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
