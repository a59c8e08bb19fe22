"""The encoder for an input of very many columns, whose blocks may hold scattered cells."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from trenches.features import packing
from trenches.features.batch import BaseFeatures, Batch
from trenches.features.cells.faults import Faults
from trenches.features.cells.rows import joined_names, names_at
from trenches.features.encoder import Encoder
from trenches.features.schema.schema import VECTORS, WORDS, Schema
from trenches.features.tabular import TableCoder
from trenches.readers.block import Block, Header
from trenches.readers.scattered import Scattered
from trenches.settings import Settings


class WideEncoder(Encoder):
    """It reads roles and slices itself, and leaves features to an encoder for each packed part."""

    def __init__(
        self, needed: set[int], schema: Schema, header: Header, settings: Settings, *others: Any
    ) -> None:
        """`needed` are the columns of the roles, slices and calendar. The rest is as for `Encoder`."""
        self._narrow = header.only(needed)
        super().__init__(schema, self._narrow, settings, *others)
        self._coder = _PartCoder(schema, header, settings)
        self._for_dense = functools.cache(lambda: Encoder(schema, header, settings, *others))

    def encode(self, block: Block) -> Iterator[Batch]:
        if not isinstance(block.arrays, Scattered):
            yield from self._for_dense().encode(block)
            return
        for batch in super().encode(dataclasses.replace(block, header=self._narrow)):
            batch.block = dataclasses.replace(batch.block, header=block.header)
            yield batch

    def check(self, block: Block) -> None:
        for _ in self.encode(block):
            pass


class _PartCoder(TableCoder):
    def __init__(self, schema: Schema, header: Header, settings: Settings) -> None:
        uncrossed = dataclasses.replace(schema, crosses=()) if schema.crosses else schema
        super().__init__(uncrossed, [], settings)
        self._header = header
        self._settings = dataclasses.replace(settings, calendar=(), skip_bad_rows=True)
        names = [column.name for column in schema.columns]
        self._places = np.array([0, *(header.index(n) if n in header else 0 for n in names)])
        are_words = [False, *(c.kind == WORDS or c.holds == VECTORS for c in schema.columns)]
        self._ranks = np.arange(len(are_words)) + len(are_words) * np.array(are_words)

    def code(self, block: Block, faults: Faults) -> BaseFeatures:
        block = dataclasses.replace(block, header=self._header)
        parts = list(packing.parts_of(block))
        batches = [self._encoded(part.block) for part in parts]
        named = Faults(block)  # The caller's has no names for these columns.
        for part, batch in zip(parts, batches, strict=True):
            self._add_faults(block, part, batch, named)
        faults.bad |= named.bad
        if named.first_row < faults.first_row:
            faults.first_row, faults.error = named.first_row, named.error
        if any(batch.fault for batch in batches):  # The caller leaves those out, and asks again.
            none = batches[0].features.at(slice(0), np.zeros(len(block) + 1, int))
            return BaseFeatures(none, batches[0].names)
        coded = [batch.features for batch in batches]
        features, places = packing.unpacked(parts, coded, self._places, self._ranks)
        return BaseFeatures(
            features,
            names_at(joined_names([batch.names for batch in batches], coded), places),
            {name: size for batch in batches for name, size in batch.base.largest.items()},
            any(batch.base.has_numbers for batch in batches),
        )

    def _encoded(self, block: Block) -> Batch:
        return Encoder(self._schema, block.header, self._settings, False, {}, None)._batch(block)

    def _add_faults(self, block: Block, part: packing.Part, batch: Batch, faults: Faults) -> None:
        """A packed row has cells of many rows, so halve the columns until the bad one is alone."""
        if batch.fault is None or batch.kept is None:
            return
        if part.rows is not None and len(part.columns) > 1:
            for columns in np.array_split(part.columns, 2):
                half = packing.packed(block, columns)
                self._add_faults(block, half, self._encoded(half.block), faults)
            return
        rows = np.arange(len(block)) if part.rows is None else part.rows[:, 0]
        bad = np.zeros(len(block), bool)
        bad[np.delete(rows, batch.kept)] = True
        reason, name = batch.fault.reason, batch.fault.column
        faults.add(bad, lambda _: reason, self._header.index(name) if name else None)
