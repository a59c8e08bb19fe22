"""Gives each key a small number, its id, in the order of first sight. The id 0 stands for none."""

import functools
import threading
from typing import NamedTuple

import numpy as np

from trenches.engine.vocabulary import probing
from trenches.engine.vocabulary.bloom import NO_FILTERS, Bloom
from trenches.errors import TrenchesError
from trenches.jit.memory import pooled

MOST_FEATURES = 2**31 - 1
ALL_WANTED = np.empty(0, bool)
NO_CACHE = probing.empty_slots(0)

_FULLEST, _GROWTH, _SMALLEST = 0.72, 1.25, 1024
# Growing moves every key, so few steps are faster. These bound what a wrong guess can waste.
_LARGEST_STEP, _MOST_GUESSED = 4, 16_000_000
_KEYS_FOR_CACHE, _CACHES_KEPT = 2**11, 4
_SAME_IDS = np.empty(0, np.uint32)


class _Caches(threading.local):
    """A thread's caches of ids, by epoch. It keeps a few, since a model may have several tables."""

    def __init__(self) -> None:
        keep = functools.lru_cache(_CACHES_KEPT)
        self.of = keep(lambda _epoch: probing.empty_slots(probing.CACHE_SLOTS))


_CACHES = _Caches()


class Lookup(NamedTuple):
    """The ids that some keys had at one moment."""

    ids: np.ndarray
    missed: np.ndarray
    """The places of those that had none, in rising order."""
    epoch: object

    def part(self, start: int, stop: int) -> "Lookup":
        first, end = np.searchsorted(self.missed, np.array([start, stop], np.uint32))
        return Lookup(self.ids[start:stop], self.missed[first:end] - np.uint32(start), self.epoch)


class Vocabulary:
    """Any thread may `look_up` keys while one other changes it."""

    def __init__(self, expected: int = 0) -> None:
        self.size = 0
        self.expected = 0
        """How many keys it will likely come to hold. It grows in larger steps toward that."""
        self.most = MOST_FEATURES
        """It makes room for no more keys than this. Its owner must keep it within that."""
        self.epoch = object()
        """Another one after each renumbering, which makes all earlier ids worthless."""
        self.index = _index_for(expected)
        """The slots, and how many of them are homes."""

    @property
    def room(self) -> int:
        """How many keys the index takes before it must grow."""
        return int(self.index[1] * _FULLEST)

    def look_up(self, keys: np.ndarray) -> Lookup:
        epoch, ids, missed = (
            self.epoch,
            pooled(len(keys), np.uint32),
            pooled(len(keys) + 1, np.uint32),
        )
        cache = _CACHES.of(epoch) if len(keys) >= _KEYS_FOR_CACHE else NO_CACHE
        count = probing.find(*self.index, cache, keys, ids, missed)
        return Lookup(ids, missed[:count].copy(), epoch)

    def is_current(self, lookup: Lookup) -> bool:
        """Return whether a lookup was made here, and since the last renumbering."""
        return lookup.epoch is self.epoch

    def add(
        self,
        keys: np.ndarray,
        lookup: Lookup,
        wanted: np.ndarray = ALL_WANTED,
        bloom: Bloom | None = None,
    ) -> np.ndarray:
        """Admit the keys that a lookup missed, and fill in their ids. Return the places of new ones.

        A key enters at the first sighting that is `wanted`, and that the `bloom` filters let pass.
        """
        missed, before, new = lookup.missed, self.size, pooled(len(lookup.missed), np.uint32)
        while len(missed):
            done, self.size = probing.add(
                *self.index, self.size, self.room, keys, lookup.ids, missed, wanted,
                bloom.filters if bloom else NO_FILTERS, new[self.size - before :],
            )  # fmt: skip
            missed, wanted = missed[done:], wanted[done:]
            if len(missed) and bloom and bloom.filters.is_full():
                bloom.roll()
            elif len(missed):
                self.grow(len(missed))
        return new[: self.size - before]

    def keys(self) -> np.ndarray:
        """Return the key of each id."""
        slots, keys = self.index[0], np.zeros(self.size + 1, np.uint64)
        keys[slots[:, 2]] = np.ndarray(len(slots), np.uint64, slots, strides=[probing.SLOT_BYTES])
        return keys

    def in_range(self, first: int, last: int, likely: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the keys from `first` to `last` in rising order, and their ids."""
        while True:
            keys, ids = np.empty(2 * likely, np.uint64), np.empty(2 * likely, np.uint32)
            count = probing.list_range(*self.index, np.uint64(first), np.uint64(last), keys, ids)
            if count >= 0:
                return keys[:count], ids[:count]
            likely *= 2

    def keep(self, is_kept: np.ndarray) -> None:
        """Drop all but the marked ids, and number those anew in their order."""
        new_ids = (is_kept.cumsum(dtype=np.uint32) - np.uint32(1)) * is_kept
        self._move_to((np.zeros_like(self.index[0]), self.index[1]), new_ids)
        self.size, self.epoch = int(np.count_nonzero(is_kept)) - 1, object()

    def grow(self, waiting: int) -> None:
        """Move to a larger index. At most so many keys are `waiting` to be added."""
        if self.size >= MOST_FEATURES:
            raise TrenchesError(f"The table is at its limit, with {self.size:,} features.")
        guess = min(self.expected, _LARGEST_STEP * self.size, self.size + _MOST_GUESSED)
        likely = min(max(guess, self.size + min(waiting, self.size // 2)), self.most)
        self._move_to(_index_for(max(likely, self.room + 1)), _SAME_IDS)

    def _move_to(self, index: tuple[np.ndarray, int], new_ids: np.ndarray) -> None:
        probing.move(self.index[0], *index, new_ids)
        self.index = index


def _index_for(keys: int) -> tuple[np.ndarray, int]:
    homes = _SMALLEST
    while homes * _FULLEST < keys:
        homes = int(homes * _GROWTH)
    return probing.empty_slots(homes + 64 + homes // 1024), homes
