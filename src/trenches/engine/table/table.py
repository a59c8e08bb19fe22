"""The exact table: every key has its own record, and the table grows as keys arrive."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from trenches.engine.table import probing
from trenches.errors import TrenchesError
from trenches.jit.memory import pooled

Layout = Sequence[tuple[str, str]]
"""The names and NumPy types of the numbers in one record."""

_FULLEST = 0.72
_GROWTH = 1.25
_SMALLEST = 1024
# Growing moves every record, so few steps are faster. These bound what a wrong guess can waste.
_LARGEST_STEP, _MOST_GUESSED = 4, 4_000_000
_PIECE = 2**15
_KEYS_IN_RANGE = 2**18
_SLOTS_MEASURED = 2**15
_NO_RECORDS, _NO_SLOTS = np.empty((0, 8), np.uint8), np.empty(0, np.uint32)


class WorkingSet(NamedTuple):
    """A dense copy of the records of a batch's distinct keys. All its arrays are by code."""

    keys: np.ndarray
    data: np.ndarray
    """Each record's bytes. The record of a key that the table lacks is all zero."""
    slots: np.ndarray
    """Good until the table next admits a key."""
    record_type: np.dtype

    @property
    def records(self) -> np.ndarray:
        """The `data` as a structured array."""
        return np.frombuffer(self.data, self.record_type)

    def offset_of(self, name: str) -> int:
        """Return where a number starts in a record."""
        assert self.record_type.fields is not None
        return self.record_type.fields[name][1]

    def columns(self) -> dict[str, np.ndarray]:
        return {name: self.records[name] for name in self.record_type.names or ()}


class KeyRange(NamedTuple):
    first: int
    last: int


class Table:
    def __init__(self, layout: Layout, expected: int = 0) -> None:
        self.record_type = np.dtype([("key", "<u8"), *layout])
        self._homes = self._homes_for(expected)
        self._bytes = self._empty(self._homes)
        self.size = self._added = 0
        self.expected = 0
        """How many keys it will likely come to hold. It grows in larger steps toward that."""
        self.most = probing.MOST_SLOTS
        """It makes room for no more keys than this. Its owner must keep it within that."""

    @property
    def nbytes(self) -> int:
        return self._bytes.nbytes

    def column(self, name: str) -> np.ndarray:
        """Return a view of one number of every slot. It is good until the table next admits a key."""
        return self._bytes.view(self.record_type)[:, 0][name]

    def gather(self, keys: np.ndarray, admits: bool = False) -> WorkingSet:
        """Return the working set of some keys. If it `admits`, the new ones enter the table."""
        # Running out of room costs two more passes over the keys, so it grows ahead of time.
        likely = min(self.size + min(self._added, len(keys)), self.most)
        if admits and likely > self._homes * _FULLEST:
            self._grow(likely)
        data, before = self._room_for(len(keys)), self.size
        slots = self._locate(keys, admits, data)
        self._added = self.size - before if admits else self._added
        return WorkingSet(keys, data, slots, self.record_type)

    def write_back(self, working: WorkingSet) -> None:
        probing.copy_records(self._bytes, working.slots, working.data, True)

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Return each key's slot, or 0 for a key that the table lacks."""
        return self._locate(keys, False, _NO_RECORDS)

    def insert(self, columns: Mapping[str, np.ndarray]) -> None:
        """Set the state of some keys, with 0 for any column that is left out.

        Sorted keys need a table that `expected` them.
        """
        keys = np.require(columns["key"], requirements=["C", "W", "A"])
        slots = self._locate(keys, True, _NO_RECORDS)
        working = WorkingSet(keys, self._room_for(len(keys)), slots, self.record_type)
        for name, column in working.columns().items():
            column[:] = columns.get(name, 0)
        self.write_back(working)

    def ranges(self) -> Iterator[tuple[KeyRange, WorkingSet]]:
        """Yield all records in the order of their keys, in ranges that depend only on their number."""
        bits = (self.size // _KEYS_IN_RANGE).bit_length()
        for index in range(2**bits):
            span = KeyRange(index << (64 - bits), ((index + 1) << (64 - bits)) - 1)
            yield span, self.at(self._slots_in(span))

    def by_slots(self, measure: Callable[[WorkingSet], np.ndarray]) -> np.ndarray:
        """Return a measure of every slot's record, the empty ones too."""
        found = []
        for start in range(0, len(self._bytes), _SLOTS_MEASURED):
            data = self._bytes[start : start + _SLOTS_MEASURED]
            keys = np.frombuffer(data, self.record_type)["key"]
            found.append(measure(WorkingSet(keys, data, _NO_SLOTS, self.record_type)))
        return np.concatenate(found)

    def at(self, slots: np.ndarray) -> WorkingSet:
        """Return the working set of some slots."""
        probing.copy_records(self._bytes, slots, data := self._room_for(len(slots)), False)
        keys = np.frombuffer(data, self.record_type)["key"].copy()
        return WorkingSet(keys, data, slots, self.record_type)

    def remove(self, is_removed: np.ndarray) -> None:
        """Take out the records in the marked slots, none of which is empty."""
        probing.remove_records(self._bytes, self._homes, is_removed)
        self.size -= int(np.count_nonzero(is_removed))

    def _room_for(self, records: int) -> np.ndarray:
        width = self._bytes.shape[1]
        return pooled(records * width, np.uint8).reshape(records, width)

    def _locate(self, keys: np.ndarray, admits: bool, out: np.ndarray) -> np.ndarray:
        self.gather_into(keys, admits, out, slots := pooled(len(keys), np.uint32))
        return slots

    def gather_into(
        self, keys: np.ndarray, admits: bool, out: np.ndarray, slots: np.ndarray
    ) -> None:
        """Find each key's slot, and copy its record to `out` unless that is empty."""
        while True:
            room = int(self._homes * _FULLEST) - self.size if admits else probing.NO_ADDING
            is_done, left = probing.gather(self._bytes, self._homes, keys, room, slots, out)
            self.size += room - left
            if is_done:
                return
            self._grow(self.size + int(np.count_nonzero(self.find(keys)[keys != 0] == 0)))

    def _slots_in(self, span: KeyRange) -> np.ndarray:
        first, last = np.uint64(span.first), np.uint64(span.last)
        most = min(self.size, 2 * _KEYS_IN_RANGE)
        while True:
            slots = np.empty(most, np.uint32)
            count = probing.slots_in_range(self._bytes, self._homes, first, last, slots)
            if count >= 0:
                return slots[:count]
            most *= 2

    @staticmethod
    def _homes_for(keys: int) -> int:
        homes = _SMALLEST
        while homes * _FULLEST < keys:
            homes = int(homes * _GROWTH)
        return homes

    def _empty(self, homes: int) -> np.ndarray:
        overflow = 64 + homes // 1024
        if homes + overflow > probing.MOST_SLOTS:
            raise TrenchesError(f"The table is at its limit, with {self.size:,} features.")
        return np.zeros((homes + overflow, self.record_type.itemsize), np.uint8)

    def _grow(self, least: int) -> None:
        """Move to a larger table from the top down, freeing each old piece once it has moved.

        New pages take memory only when they are written, so the two tables never exist side by side.
        """
        likely = min(self.expected, _LARGEST_STEP * self.size, self.size + _MOST_GUESSED, self.most)
        old, homes = (
            self._bytes,
            self._homes_for(max(least, likely, int(self._homes * _FULLEST) + 1)),
        )
        records = self._empty(homes)
        for start in reversed(range(0, len(old), _PIECE)):
            probing.move_records(old[start:], records, homes)
            if start:
                old.resize((start, old.shape[1]), refcheck=False)
        self._bytes, self._homes = records, homes
