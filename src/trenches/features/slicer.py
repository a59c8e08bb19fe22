"""Finds the slice that each row falls in: by a column's value or bucket, a namespace, or the hour."""

import functools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from trenches.errors import DataError, quoted
from trenches.features.cells import arrays
from trenches.features.cells.coder import key_column
from trenches.features.cells.faults import Faults
from trenches.features.schema import schema
from trenches.features.schema.schema import INTERCEPT_SIGNAL, Column, Schema
from trenches.features.slices import Slices
from trenches.features.sparse import SparseCoder
from trenches.readers.block import Block, Header
from trenches.settings import Settings

_HOUR_OF_1970 = 2**40


class Slicer:
    """Slices the blocks of one input."""

    def __init__(
        self, columns: Sequence[Column], header: Header, settings: Settings, hours: str | None
    ) -> None:
        """`hours` is what to call the slicing by time."""
        self._columns, self._per_octave = columns, settings.buckets_per_octave
        self._hours, self.names = hours, [column.name for column in columns]
        self._spaces = sorted(c.name for c in columns if c.kind == schema.NAMESPACE)
        if self._spaces and header.sparse:
            spaces = [Column(name, schema.NAMESPACE, schema.TEXT) for name in self._spaces]
            rest = Column(schema.OTHER_NAMESPACES, schema.NAMESPACE, schema.TEXT, False)
            only = Schema("", None, None, None, (*spaces, rest), (), (), header.sparse)
            self._sparse = SparseCoder(only, header.sparse, Settings(), labelled=False)

    def slices(self, block: Block, times: np.ndarray | None) -> dict[str, Slices]:
        in_spaces = self._by_namespaces(block) if self._spaces else {}
        found = {
            c.name: (in_spaces.get(c.name) or self._by_column(block, c))._replace(column=c)
            for c in self._columns
        }
        return found | ({self._hours: _by_hour(times)} if self._hours and times is not None else {})

    def _by_column(self, block: Block, column: Column) -> Slices:
        if column.name not in block.header:
            return Slices.of(np.zeros(len(block), np.uint64), lambda rows: [""] * len(rows))
        index = block.header.index(column.name)
        if index in block.arrays and pa.types.is_nested(block.arrays[index].type):
            raise DataError(
                f"{block.header.source}, column {quoted(column.name)}: a row can be in only one "
                "slice or group, so a column of lists cannot be sliced by."
            )
        keys, texts = key_column(block, column.as_input(index), self._per_octave)
        return Slices.of(keys, lambda rows: arrays.as_valid_text(texts(rows)).to_pylist())

    def _by_namespaces(self, block: Block) -> dict[str, Slices]:
        """A row's slice is all its features in the namespace, together."""
        base = self._sparse.code(block, Faults(block))
        features = base.features
        keys, signals = features.keys, features.signals

        def texts(signal: int, rows: np.ndarray) -> list[str]:
            places = np.flatnonzero(signals == signal)
            places = places[np.isin(features.rows_of(places), rows)]
            words: dict[int, list[str]] = {row: [] for row in rows}
            names = arrays.as_valid_text(base.names(places))
            for row, name in zip(features.rows_of(places), names.to_pylist(), strict=True):
                words[row].append(name.removeprefix(f"{self._spaces[signal - 1]}^"))
            return [" ".join(sorted(words[row])) for row in rows]

        return {
            # Every row starts with the intercept, so none is empty.
            name: Slices.of(
                np.add.reduceat(keys * (signals == signal), features.offsets[:-1]),
                functools.partial(texts, signal),
            )
            for signal, name in enumerate(self._spaces, INTERCEPT_SIGNAL + 1)
        }


def _by_hour(seconds: np.ndarray) -> Slices:
    """The keys rise with the time."""
    hours = np.floor(seconds / 3600)
    row_keys = np.fmax(hours + _HOUR_OF_1970, 0).astype(np.uint64)

    def texts(rows: np.ndarray) -> list[str]:
        moments = np.nan_to_num(hours[rows]).astype(np.int64).astype("datetime64[h]")
        return [f"{moment}:00".replace("T", " ") for moment in moments]

    return Slices.of(row_keys, texts)
