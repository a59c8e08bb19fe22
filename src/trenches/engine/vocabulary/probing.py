"""The vocabulary's index: open addressing with linear probing, with a key and its id in each slot.

A key's home rises with the key, so the index is always nearly sorted. Slot 0 is never used and
stays zero, and so does the last slot, which ends every probe.

Other threads may read while keys are added. What they see half written has the id 0, which only
ever means "ask again".
"""

import numpy as np
from numpy import uint64

from trenches.engine.vocabulary.bloom import Filters
from trenches.jit import inline, kernel
from trenches.jit.machine import load_word, prefetch, signed, store_word, unsigned

SLOT_BYTES = 12
CACHE_SLOTS = 2**16

_ID = 2
_AHEAD, _TILE = 24, 2048
_CACHED_ONE_IN = 4
"""Of the keys that miss the cache. Rare keys would push common ones out."""


def empty_slots(count: int) -> np.ndarray:
    return np.zeros((count, 3), np.uint32)


@inline
def _key_in(index: np.ndarray, slot: int) -> uint64:
    return load_word(index, SLOT_BYTES * slot)


@inline
def _id_in(index: np.ndarray, slot: int) -> int:
    return load_word(index, SLOT_BYTES * slot + 4) >> uint64(32)


@inline
def _fill(index: np.ndarray, slot: int, key: uint64, number: int) -> None:
    index[unsigned(slot), _ID] = number
    store_word(index, SLOT_BYTES * slot, key)


@inline
def _home(key: uint64, homes: int) -> int:
    """The key 0, which stands for none, is at home in slot 0."""
    return signed(((key >> uint64(32)) * uint64(homes)) >> uint64(32)) + (key != 0)


@inline
def _probe(index: np.ndarray, homes: int, key: uint64) -> tuple[int, bool]:
    """Return the slot that holds the key or where it would go, and whether it holds it."""
    slot = _home(key, homes)
    while True:
        found = _key_in(index, slot)
        if (found == key) | (found == 0):
            return slot, found == key
        slot += 1


@inline
def _fetch_home(index: np.ndarray, homes: int, key: uint64) -> None:
    at = SLOT_BYTES * _home(key, homes)
    prefetch(index, at)
    prefetch(index, at + 3 * SLOT_BYTES)


@inline
def _cache_slot(key: uint64) -> int:
    return signed(key >> uint64(48))


@kernel
def find(
    index: np.ndarray,
    homes: int,
    cache: np.ndarray,
    keys: np.ndarray,
    ids: np.ndarray,
    missed: np.ndarray,
) -> int:
    """Fill `ids`, list the places of the keys that have none, and return how many those are.

    `cache` has CACHE_SLOTS slots or none, and answers most keys without a branch.
    """
    count = unsigned(0)
    for first in range(0, len(keys), _TILE):
        start = stop = count
        for i in range(unsigned(first), unsigned(min(first + _TILE, len(keys)))):
            missed[stop], slot = i, _cache_slot(keys[i])
            if len(cache):
                ahead = keys[min(i + unsigned(_AHEAD), unsigned(len(keys) - 1))]
                prefetch(cache, SLOT_BYTES * _cache_slot(ahead))
                ids[i] = _id_in(cache, slot)
                stop -= unsigned(_key_in(cache, slot) == keys[i])
            stop += unsigned(1)
        for i in range(start, min(start + unsigned(_AHEAD), stop)):
            _fetch_home(index, homes, keys[missed[i]])
        for i in range(start, stop):
            _fetch_home(index, homes, keys[missed[min(i + unsigned(_AHEAD), stop - unsigned(1))]])
            place = missed[i]
            slot, is_found = _probe(index, homes, keys[place])
            ids[place] = number = _id_in(index, slot) * unsigned(is_found)
            if len(cache) and i % unsigned(_CACHED_ONE_IN) == 0 and number:
                _fill(cache, _cache_slot(keys[place]), keys[place], number)
            missed[count] = place
            count += unsigned(number == 0)
    return signed(count)


@kernel
def add(
    index: np.ndarray,
    homes: int,
    size: int,
    most: int,
    keys: np.ndarray,
    ids: np.ndarray,
    missed: np.ndarray,
    wanted: np.ndarray,
    filters: Filters,
    new: np.ndarray,
) -> tuple[int, int]:
    """Give ids to the keys at the `missed` places, in order, and list the places of the `new` ones.

    A key enters at a sighting that is `wanted` (all are, if that is empty), once the filters admit it.
    Return how many places are done, and the new size. It stops where the index or the filters are full.
    """
    before = size
    for i in range(len(missed)):
        _fetch_home(index, homes, keys[missed[unsigned(min(i + _AHEAD, len(missed) - 1))]])
        place = missed[unsigned(i)]
        slot, is_found = _probe(index, homes, keys[place])
        if not is_found and (not len(wanted) or wanted[i]):
            if size == most or slot == len(index) - 1 or filters.is_full():
                return i, size
            if not filters.most or filters.admits(keys[place]):
                new[size - before], size = place, size + 1
                _fill(index, slot, keys[place], size)
        ids[place] = _id_in(index, slot)
    return len(missed), size


@kernel
def move(old: np.ndarray, index: np.ndarray, homes: int, new_ids: np.ndarray) -> None:
    """Put the keys of an old index into an empty one. With `new_ids`, one that gets 0 is left out."""
    for slot in range(len(old)):
        key, number = _key_in(old, slot), _id_in(old, slot)
        if len(new_ids):
            number = unsigned(new_ids[number])
        # An empty slot goes to the slot that stays empty, which saves a branch.
        key *= unsigned(number != 0)
        _fill(index, _probe(index, homes, key)[0], key, number)


@kernel
def list_range(
    index: np.ndarray, homes: int, first: uint64, last: uint64, keys: np.ndarray, ids: np.ndarray
) -> int:
    """List the keys from `first` to `last`, sorted, and their ids. Return -1 if they do not fit."""
    count, slot, last_home = 0, _home(max(first, uint64(1)), homes), _home(last, homes)
    while _key_in(index, slot) or slot < last_home:
        key = _key_in(index, slot)
        if key and first <= key <= last:
            if count == len(keys):
                return -1
            place = unsigned(count)
            while place and keys[place - uint64(1)] > key:
                keys[place], ids[place] = keys[place - uint64(1)], ids[place - uint64(1)]
                place -= uint64(1)
            keys[place], ids[place], count = key, _id_in(index, slot), count + 1
        slot += 1
    return count
