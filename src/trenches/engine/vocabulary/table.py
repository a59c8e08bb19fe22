"""The exact table: a vocabulary, and all that is known of its features in arrays by id."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from trenches.engine.vocabulary.bloom import Bloom
from trenches.engine.vocabulary.vocabulary import ALL_WANTED, Lookup, Vocabulary
from trenches.jit.memory import roomy

Layout = Sequence[tuple[str, str]]
"""The names and NumPy types of the numbers that lie side by side in one array."""

_KEYS_IN_RANGE = 2**18
_IDS_AT_ONCE = 2**15


class Found(NamedTuple):
    """Some keys with their ids, which are good until features next leave the table."""

    table: "Table"
    keys: np.ndarray
    ids: np.ndarray

    def read(self, name: str) -> np.ndarray:
        """Return one number of each key, which is 0 for a key that the table lacks."""
        return self.table.column(name)[self.ids]

    def write(self, name: str, numbers: Any) -> None:
        column = self.table.column(name)
        column[self.ids], column[0] = numbers, 0

    def at(self, places: np.ndarray) -> "Found":
        return Found(self.table, self.keys[places], self.ids[places])

    def records(self) -> np.ndarray:
        """Return the `columns` as one structured array."""
        records = np.empty(len(self.keys), self.table.record_type)
        for name, column in self.columns().items():
            records[name] = column
        return records

    def write_records(self, records: np.ndarray) -> None:
        for name in (records.dtype.names or ())[1:]:
            self.write(name, records[name])

    def columns(self) -> dict[str, np.ndarray]:
        """Return the keys and all that is saved of them."""
        columns = {"key": self.keys}
        for layout in self.table.saved:
            records = self.table.records(layout[0][0]).take(self.ids, axis=0).view(list(layout))
            columns |= {name: records[name][:, 0] for name, _ in layout}
        return columns


class KeyRange(NamedTuple):
    first: int
    last: int


class Table:
    """The numbers of id 0 are all zero. Arrays move as it grows, so do not keep a view."""

    def __init__(
        self, layouts: Sequence[Layout], expected: int = 0, unsaved: Sequence[Layout] = ()
    ) -> None:
        self.vocabulary, self.saved = Vocabulary(expected), list(layouts)
        self._types = [np.dtype(list(layout)) for layout in (*layouts, *unsaved)]
        self._arrays = [np.zeros((1, kind.itemsize), np.uint8) for kind in self._types]
        self._name_arrays()
        self.make_room(expected)

    def _name_arrays(self) -> None:
        self.record_type = np.dtype([("key", "<u8"), *(pair for own in self.saved for pair in own)])
        """Of a feature in a model file."""
        self._places = {name: n for n, kind in enumerate(self._types) for name in kind.names or ()}

    def drop(self, layout: Layout) -> None:
        """Give up one of the saved arrays."""
        place = self._places[layout[0][0]]
        del self.saved[place], self._types[place], self._arrays[place]
        self._name_arrays()

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the room for more features."""
        return vars(self) | {"_arrays": [each[: self.size + 1] for each in self._arrays]}

    def __contains__(self, name: str) -> bool:
        return name in self._places

    @property
    def size(self) -> int:
        return self.vocabulary.size

    @property
    def nbytes(self) -> int:
        used = (each[: self.size + 1] for each in self._arrays)
        return self.vocabulary.index[0].nbytes + sum(each.nbytes for each in used)

    def records(self, name: str) -> np.ndarray:
        """Return the bytes, by id, of the array that holds a number. It may have room for more ids."""
        return self._arrays[self._places[name]]

    def column(self, name: str) -> np.ndarray:
        """Return a view of one number, by id."""
        return self.records(name)[: self.size + 1].view(self._types[self._places[name]])[name][:, 0]

    def find(self, keys: np.ndarray) -> Found:
        return Found(self, keys, self.vocabulary.look_up(keys).ids)

    def add(
        self,
        keys: np.ndarray,
        lookup: Lookup,
        wanted: np.ndarray = ALL_WANTED,
        bloom: Bloom | None = None,
    ) -> np.ndarray:
        """Do what `Vocabulary.add` does. The new features' numbers are 0."""
        new = self.vocabulary.add(keys, lookup, wanted, bloom)
        self.make_room(self.size)
        return new

    def admit(self, keys: np.ndarray) -> Found:
        """Find some keys, adding those that it lacks. Sorted keys need a table that expected them."""
        keys = np.require(keys, requirements=["C", "W", "A"])
        lookup = self.vocabulary.look_up(keys)
        self.add(keys, lookup)
        return Found(self, keys, lookup.ids)

    def insert(self, columns: Mapping[str, np.ndarray]) -> Found:
        """Set the numbers of some keys."""
        found = self.admit(columns["key"])
        for name in columns.keys() & self._places.keys():
            found.write(name, columns[name])
        return found

    def ranges(self) -> Iterator[tuple[KeyRange, Found]]:
        """Yield all features in the order of their keys, in ranges that depend only on their number."""
        bits = (self.size // _KEYS_IN_RANGE).bit_length()
        for index in range(2**bits):
            span = KeyRange(index << (64 - bits), ((index + 1) << (64 - bits)) - 1)
            yield span, Found(self, *self.vocabulary.in_range(*span, 1 + (self.size >> bits)))

    def by_id(self, measure: Callable[[Found], np.ndarray]) -> np.ndarray:
        """Return a measure of every id, 0 too."""
        keys, parts = self.vocabulary.keys(), []
        for start in range(0, len(keys), _IDS_AT_ONCE):
            own = keys[start : start + _IDS_AT_ONCE]
            ids = np.arange(start, start + len(own), dtype=np.uint32)
            parts.append(measure(Found(self, own, ids)))
        return np.concatenate(parts)

    def remove(self, is_removed: np.ndarray) -> None:
        """Take out the marked ids, of which 0 is not one, and number the rest anew."""
        kept = np.flatnonzero(~is_removed)
        for array in self._arrays:
            for start in range(0, len(kept), _IDS_AT_ONCE):
                moved = array.take(kept[start : start + _IDS_AT_ONCE], axis=0)
                array[start : start + len(moved)] = moved
            array[len(kept) : len(is_removed)] = 0
        self.vocabulary.keep(~is_removed)

    def make_room(self, size: int) -> None:
        """Make the arrays long enough for so many features."""
        for number, old in enumerate(self._arrays):
            if size >= len(old):
                self._arrays[number] = np.zeros(
                    (roomy(size + 1, old.shape[1]), old.shape[1]), np.uint8
                )
                self._arrays[number][: len(old)] = old
