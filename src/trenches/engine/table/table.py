"""The exact table: every key has its own slot, and the table grows as keys arrive."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from trenches.engine.table import probing
from trenches.engine.table.bloom import Bloom
from trenches.errors import TrenchesError
from trenches.jit.memory import pooled

Layout = Sequence[tuple[str, str]]
"""The names and NumPy types of the numbers in one record."""

_FULLEST = 0.72
_GROWTH = 1.25
_SMALLEST = 1024
_PIECE = 2**18
_KEYS_IN_RANGE = 2**18
_PROMOTED_SHARE = 128


class Field(NamedTuple):
    """Where a kernel finds one number of every slot."""

    records: np.ndarray
    offset: int


class KeyRange(NamedTuple):
    first: int
    last: int


class Table:
    """State for each key, in one or more planes: arrays of records that share slot numbers.

    The first plane starts with the key, so that the state in it comes with the same cache line.
    Further planes can be written by other threads without contending for that line.
    """

    def __init__(self, layouts: Sequence[Layout], expected: int = 0) -> None:
        first, *others = layouts
        self._types = [np.dtype([("key", "<u8"), *first]), *(np.dtype(list(o)) for o in others)]
        self._places = {
            name: (plane, place[1])
            for plane, record in enumerate(self._types)
            for name, place in (record.fields or {}).items()
        }
        self._homes = _SMALLEST
        while self._homes * _FULLEST < expected:
            self._homes = int(self._homes * _GROWTH)
        self._planes = self._empty_planes(self._homes)
        self._misses = np.empty(probing.STRETCH, np.int64)
        self._cursor = np.empty(3, np.int64)
        self.size = 0

    @property
    def nbytes(self) -> int:
        return sum(plane.nbytes for plane in self._planes)

    @property
    def column_types(self) -> dict[str, np.dtype]:
        return {name: self._types[plane][name] for name, (plane, _) in self._places.items()}

    def field(self, name: str, kind: Callable[[np.ndarray, int], Any] = Field) -> Any:
        """Good until the next `admit`, like slots and `column`."""
        plane, offset = self._places[name]
        return kind(self._planes[plane], offset)

    def column(self, name: str) -> np.ndarray:
        plane = self._places[name][0]
        return self._planes[plane].view(self._types[plane])[:, 0][name]

    def find(self, keys: np.ndarray) -> np.ndarray:
        """The slot of each key; 0, whose state is all zero, for one that is absent."""
        slots = pooled(len(keys), np.uint32)
        probing.locate(self._search(keys, slots, 0, probing.NO_ADDING), None, None)
        return slots

    def admit(
        self, keys: np.ndarray, wanted: np.ndarray | None = None, bloom: Bloom | None = None
    ) -> np.ndarray:
        """`find`, adding the keys that are new, `wanted`, and seen often enough for the `bloom`."""

        def locate(search: probing.Search) -> bool:
            while not probing.locate(search, wanted, bloom and bloom.filters):
                if bloom is None or not bloom.filters.is_full():
                    return False
                bloom.roll()
            return True

        return self.admit_during(keys, locate)

    def admit_during(self, keys: np.ndarray, work: Callable[[probing.Search], bool]) -> np.ndarray:
        """`admit`, by `work` that advances the search as it goes, to hide the wait for memory.

        When the work returns False for lack of room, the table grows and it is called again.
        """
        slots, done = pooled(len(keys), np.uint32), 0
        while True:
            room = int(self._homes * _FULLEST) - self.size
            search = self._search(keys, slots, done, room)
            is_finished = work(search)
            self.size += room - int(search.cursor[probing.ROOM])
            if is_finished:
                return slots
            done = search.cursor[probing.LOCATED]
            self._grow()
            slots[:done] = np.where(slots[:done], self.find(keys[:done]), probing.ABSENT)

    def favour(self, keys: np.ndarray) -> None:
        """Move a sample of the keys to their homes.

        Common keys are sampled most, so most look-ups end at their first probe. That halves their
        cost, and changes no result.
        """
        if len(keys) >= _PROMOTED_SHARE:
            sample = keys[: len(keys) // _PROMOTED_SHARE]
            swaps = np.empty((len(sample), 2), np.int64)
            count = probing.promote(self._planes[0], self._homes, sample, swaps)
            for plane in self._planes[1:]:
                probing.repeat_swaps(plane, swaps[:count])

    def insert(self, columns: Mapping[str, np.ndarray]) -> None:
        """Set the state of some keys. Sorted keys need a table that `expected` them."""
        slots = self.admit(columns["key"])
        for name in self._places.keys() - {"key"}:
            self.column(name)[slots] = columns[name]

    def ranges(self) -> Iterator[tuple[KeyRange, np.ndarray]]:
        """All slots in the order of their keys, a range of keys at a time.

        The ranges depend only on the number of keys.
        """
        bits = (self.size // _KEYS_IN_RANGE).bit_length()
        for index in range(2**bits):
            keys = KeyRange(index << (64 - bits), ((index + 1) << (64 - bits)) - 1)
            yield keys, self._slots_in(keys)

    def _slots_in(self, keys: KeyRange) -> np.ndarray:
        first, last = np.uint64(keys.first), np.uint64(keys.last)
        most = min(self.size, 2 * _KEYS_IN_RANGE)
        while True:
            slots = np.empty(most, np.uint32)
            count = probing.slots_in_range(self._planes[0], self._homes, first, last, slots)
            if count >= 0:
                return slots[:count]
            most *= 2

    def _search(self, keys: np.ndarray, slots: np.ndarray, start: int, room: int) -> probing.Search:
        cursor = self._cursor
        cursor[probing.LOCATED] = cursor[probing.HOMED] = start
        cursor[probing.ROOM] = room
        return probing.Search(self._planes[0], self._homes, keys, slots, cursor, self._misses)

    def _empty_planes(self, homes: int) -> list[np.ndarray]:
        overflow = 64 + homes // 1024
        if homes + overflow > probing.MOST_SLOTS:
            raise TrenchesError(f"The table is at its limit, with {self.size:,} features.")
        return [np.zeros((homes + overflow, record.itemsize), np.uint8) for record in self._types]

    def _grow(self) -> None:
        """Move to a larger table from the top down, freeing each old piece once it has moved.

        New pages take memory only when they are written, so the two tables never exist side by side.
        """
        homes = int(self._homes * _GROWTH)
        planes = self._empty_planes(homes)
        slots = np.empty(_PIECE, np.int64)
        for start in reversed(range(0, len(self._planes[0]), _PIECE)):
            probing.claim_slots(self._planes[0][start:], planes[0], homes, slots)
            for old, new in zip(self._planes, planes, strict=True):
                probing.move_records(old[start:], new, slots)
                if start:
                    old.resize((start, old.shape[1]), refcheck=False)
        self._planes, self._homes = planes, homes
