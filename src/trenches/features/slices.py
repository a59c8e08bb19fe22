"""The slice that each row falls in: by a column's value or bucket, by a namespace, or by the hour."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trenches.cells import arrays, cell_kernels, parsing
from trenches.cells.faults import Faults
from trenches.errors import DataError, quoted
from trenches.features.naming import bucket_range
from trenches.features.sparse import SparseText
from trenches.jit import kernel
from trenches.keys import feature_keys
from trenches.readers.block import Block, Header
from trenches.schema import schema
from trenches.schema.schema import INTERCEPT_SIGNAL, Column, Schema
from trenches.settings import Settings

HOUR, NO_VALUE, OTHERS = "hour", "(missing)", "(all others)"
_LONGEST_NAME = 1000
_HOUR_OF_1970 = 2**40


class Slices(NamedTuple):
    keys: np.ndarray
    """Each once. MISSING is the slice of rows that have no value."""
    codes: np.ndarray
    """Each row's place in `keys`."""
    spell: Callable[[np.ndarray], list[str]]
    """The values at some places in `keys`."""
    column: Column | None = None
    """None for hours."""

    @classmethod
    def of(cls, row_keys: np.ndarray, spell_rows: Callable[[np.ndarray], list[str]]) -> "Slices":
        distinct, codes = np.empty(len(row_keys), np.uint64), np.empty(len(row_keys), np.int32)
        table = np.full(2 << len(row_keys).bit_length(), -1, np.int32)
        distinct = distinct[: _number_keys(row_keys, table, distinct, codes)]

        def spell(places: np.ndarray) -> list[str]:
            rows = np.empty(len(distinct), np.int64)
            rows[codes] = np.arange(len(codes))
            return spell_rows(rows[places])

        return cls(distinct, codes, spell)

    def select(self, rows: slice | np.ndarray) -> "Slices":
        return self._replace(codes=self.codes[rows])

    def names(self, places: np.ndarray) -> list[str]:
        pairs = zip(self.keys[places], self.spell(places), strict=True)
        return [NO_VALUE if key == feature_keys.MISSING else _as_name(text) for key, text in pairs]


def _as_name(text: str) -> str:
    if text in (NO_VALUE, OTHERS):
        return f'"{text}"'
    return text if len(text) <= _LONGEST_NAME else text[:_LONGEST_NAME] + "..."


class Slicer:
    """Slices the blocks of one input."""

    def __init__(
        self, columns: Sequence[Column], header: Header, settings: Settings, hours: str | None
    ) -> None:
        """`hours` is what to call the slicing by time."""
        self._columns, self._per_octave = columns, settings.buckets_per_octave
        self._hours = hours
        self._spaces = sorted(c.name for c in columns if c.kind == schema.NAMESPACE)
        if self._spaces and header.sparse:
            spaces = [Column(name, schema.NAMESPACE, schema.TEXT) for name in self._spaces]
            rest = Column(schema.OTHER_NAMESPACES, schema.NAMESPACE, schema.TEXT, False)
            only = Schema("", None, None, None, (*spaces, rest), (), (), header.sparse)
            self._sparse = SparseText(only, header.sparse, Settings(), labelled=False)

    def slices(self, block: Block, times: np.ndarray | None) -> dict[str, Slices]:
        in_spaces = self._by_namespaces(block) if self._spaces else {}
        found = {
            c.name: (in_spaces.get(c.name) or self._by_column(block, c))._replace(column=c)
            for c in self._columns
        }
        return found | ({self._hours: _by_hour(times)} if self._hours and times is not None else {})

    def _by_column(self, block: Block, column: Column) -> Slices:
        out = np.zeros(len(block), np.uint64)
        if column.name not in block.header:
            return Slices.of(out, lambda rows: [""] * len(rows))
        index = block.header.index(column.name)
        if index in block.arrays and pa.types.is_nested(block.arrays[index].type):
            raise DataError(
                f"{block.header.source}, column {quoted(column.name)}: a row can be in only one "
                "slice, so a column of lists cannot be sliced by."
            )
        if column.kind == schema.BUCKET:
            numbers = np.require(parsing.raw_numbers(block, index), requirements=["C", "W"])
            cell_kernels.hash_buckets(numbers, column.seed, self._per_octave, out)
            return Slices.of(out, lambda rows: list(map(self._bucket_name, numbers[rows])))
        parsing.hash_column(block, index, column.seed, column.in_numbers, out)
        return Slices.of(out, functools.partial(_texts, block, index))

    def _bucket_name(self, number: float) -> str:
        return bucket_range(number, self._per_octave) if math.isfinite(number) else "(no number)"

    def _by_namespaces(self, block: Block) -> dict[str, Slices]:
        """A row's slice is all its features in the namespace, together."""
        features = self._sparse.hash(block, Faults(block))[0]

        def spell(signal: int, rows: np.ndarray) -> list[str]:
            places = np.flatnonzero(features.signals == signal)
            places = places[np.isin(features.rows_of(places), rows)]
            words: dict[int, list[str]] = {row: [] for row in rows}
            names = arrays.as_valid_text(self._sparse.names(block, features, {}, places))
            for row, name in zip(features.rows_of(places), names.to_pylist(), strict=True):
                words[row].append(name.removeprefix(f"{self._spaces[signal - 1]}^"))
            return [" ".join(sorted(words[row])) for row in rows]

        return {
            # Every row starts with the intercept, so none is empty.
            name: Slices.of(
                np.add.reduceat(features.keys * (features.signals == s), features.offsets[:-1]),
                functools.partial(spell, s),
            )
            for s, name in enumerate(self._spaces, INTERCEPT_SIGNAL + 1)
        }


def _texts(block: Block, column: int, rows: np.ndarray) -> list[str]:
    cut = dataclasses.replace(block, arrays={c: a for c, a in block.arrays.items() if c == column})
    texts = parsing.canonical_texts(*arrays.text_cells(cut.select(rows), column))
    return arrays.as_valid_text(texts).to_pylist()


def _by_hour(seconds: np.ndarray) -> Slices:
    """The keys rise with the time."""
    hours = np.floor(seconds / 3600)
    row_keys = np.fmax(hours + _HOUR_OF_1970, 0).astype(np.uint64)

    def spell(rows: np.ndarray) -> list[str]:
        moments = np.nan_to_num(hours[rows]).astype(np.int64).astype("datetime64[h]")
        return [f"{moment}:00".replace("T", " ") for moment in moments]

    return Slices.of(row_keys, spell)


@kernel
def _number_keys(
    keys: np.ndarray, table: np.ndarray, distinct: np.ndarray, codes: np.ndarray
) -> int:
    """Faster than Arrow's dictionary encoding, since the keys need no hashing."""
    count, mask = 0, np.uint64(len(table) - 1)
    for row in range(len(keys)):
        slot = keys[row] & mask
        while table[slot] >= 0 and distinct[np.uint32(table[slot])] != keys[row]:
            slot = (slot + np.uint64(1)) & mask
        if table[slot] < 0:
            table[slot], distinct[count] = count, keys[row]
            count += 1
        codes[row] = table[slot]
    return count
