"""Open addressing with linear probing, over records that start with their key.

A key's home rises with the key, so the table is always nearly sorted. Slot 0 is never used and
stays zero: it stands for every feature that is not in the table. So does the last slot, which
ends every probe.
"""

import numpy as np
from numpy import uint64

from trenches.jit import inline, kernel
from trenches.jit.machine import load_word, prefetch, signed, store_word, unsigned

NOT_FOUND = 0
MOST_SLOTS = 2**32 - 1
NO_ADDING = -1
_AHEAD = 24
"""How many keys before its turn a record is prefetched."""


@inline
def _home(key: uint64, homes: int) -> int:
    """The key 0, which stands for none, is at home in slot 0."""
    return signed(((key >> uint64(32)) * uint64(homes)) >> uint64(32)) + (key != 0)


@inline
def _probe(records: np.ndarray, slot: int, key: uint64) -> tuple[int, bool]:
    """Return the slot at or after `slot` that holds the key or is empty, and whether it holds it."""
    while True:
        found = load_word(records, slot * records.shape[1])
        if (found == key) | (found == 0):
            return slot, found == key
        slot += 1


@inline
def _copy_record(source: np.ndarray, row: int, target: np.ndarray, slot: int) -> None:
    width, offset = source.shape[1], 0
    while offset < width - 8:
        store_word(target, slot * width + offset, load_word(source, row * width + offset))
        offset += 8
    store_word(target, (slot + 1) * width - 8, load_word(source, (row + 1) * width - 8))


@inline
def _prefetch_from(records: np.ndarray, slot: int) -> None:
    """Prefetch a record and the next, where most probes end."""
    width = records.shape[1]
    for offset in range(slot * width, (slot + 2) * width + 63, 64):
        prefetch(records, offset)


@kernel
def gather(
    records: np.ndarray, homes: int, keys: np.ndarray, room: int, slots: np.ndarray, out: np.ndarray
) -> tuple[bool, int]:
    """Find each key's slot, and copy its record to `out` unless that is empty.

    Up to `room` new keys are added. Return whether that was enough, and the room that is left.
    """
    for i in range(len(keys)):
        _prefetch_from(records, _home(keys[unsigned(min(i + _AHEAD, len(keys) - 1))], homes))
        slot, is_found = _probe(records, _home(keys[i], homes), keys[i])
        if not is_found:
            if room == NO_ADDING:
                slot = NOT_FOUND
            elif room == 0 or slot == len(records) - 1:
                return False, room
            else:
                store_word(records, slot * records.shape[1], keys[i])
                room -= 1
        slots[i] = slot
        if len(out):
            _copy_record(records, slot, out, i)
    return True, room


@kernel
def copy_records(records: np.ndarray, slots: np.ndarray, dense: np.ndarray, writes: bool) -> None:
    """Copy the records in some slots to `dense`, or from there if it `writes`."""
    width = records.shape[1]
    for i in range(len(slots)):
        ahead = slots[unsigned(min(i + _AHEAD, len(slots) - 1))] * width
        for offset in range(ahead, ahead + width + 63, 64):
            prefetch(records, min(offset, ahead + width - 1))
        if not writes:
            _copy_record(records, signed(slots[i]), dense, i)
        elif slots[i] != NOT_FOUND:
            _copy_record(dense, i, records, signed(slots[i]))


@kernel
def move_records(old: np.ndarray, records: np.ndarray, homes: int) -> None:
    """Put the records of a piece of an old table into a larger one."""
    for i in range(len(old)):
        key = load_word(old, i * old.shape[1])
        # An empty record goes to the slot that stays empty, which saves a branch.
        _copy_record(old, i, records, _probe(records, _home(key, homes), key)[0])


@kernel
def remove_records(records: np.ndarray, homes: int, is_removed: np.ndarray) -> None:
    """Empty some slots, and move each later record back as near to its home as there is room."""
    for slot in range(1, len(records)):
        key = load_word(records, slot * records.shape[1])
        if key:
            target = NOT_FOUND if is_removed[slot] else _probe(records, _home(key, homes), key)[0]
            if target != slot:
                if target != NOT_FOUND:
                    _copy_record(records, slot, records, target)
                _copy_record(records, NOT_FOUND, records, slot)


@kernel
def slots_in_range(
    records: np.ndarray, homes: int, first: uint64, last: uint64, slots: np.ndarray
) -> int:
    """List the slots of the keys from `first` to `last`, sorted by key. -1 if they do not fit."""
    width, count = records.shape[1], 0
    slot, last_home = _home(max(first, uint64(1)), homes), _home(last, homes)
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
