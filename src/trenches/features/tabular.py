"""The features of a block of columns, before crossing."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from trenches import limits
from trenches.cells import arrays, cell_keys
from trenches.cells.coder import CellCoder, InputColumn, Problem
from trenches.cells.faults import Faults
from trenches.features.batch import BaseFeatures
from trenches.readers.block import Block, Header
from trenches.schema import kinds
from trenches.schema.schema import Schema
from trenches.settings import Settings

_INEXACT = (
    "is a float too large to have kept its digits, so it cannot be a category. "
    "Save the column as text or integers, or take it with --bucket."
)


def input_columns(schema: Schema, header: Header) -> list[InputColumn]:
    """Return the model's columns that the input has."""
    return [
        column.as_input(header.index(column.name), signal)
        for signal, column in enumerate(schema.columns, 1)
        if column.holds is not None and column.name in header
    ]


class TableCoder:
    def __init__(self, schema: Schema, columns: Sequence[InputColumn], settings: Settings) -> None:
        self._schema, self._columns = schema, columns
        self._coder = CellCoder(
            columns, schema.name_prefixes, settings.buckets_per_octave, settings.has_intercept
        )

    def code(self, block: Block, faults: Faults) -> BaseFeatures:
        for place, signal, _, _ in self._columns if block.arrays else ():
            if place in block.arrays and pa.types.is_nested(block.arrays[place].type):
                kinds.check_types(self._schema.columns[signal - 1], block, place)
        features, names, problems = self._coder.code(len(block), block.grid, block.arrays)
        base = BaseFeatures(features, names)
        for each in problems:
            self._record(each, block, faults, base)
        return base

    def _record(self, found: Problem, block: Block, faults: Faults, base: BaseFeatures) -> None:
        column, place = self._schema.columns[found.column.signal - 1], found.column.place
        bad = np.bincount(found.rows, minlength=len(block)) > 0
        if found.problem == cell_keys.FRACTION:
            base.fractions[column.name] = len(found.rows)
        elif found.problem == cell_keys.HUGE:
            base.largest[column.name] = found.largest
        elif found.problem == cell_keys.NO_NUMBER:
            reason = f"is not a number within the limit of ±{limits.VALUE:g}."
            if "," in arrays.cell_text(block, int(found.rows[0]), place):
                reason += " If the comma is its decimal mark, say --decimal ,"
            faults.add_cells(bad, place, reason)
        elif found.column.kind == cell_keys.WORDS:
            faults.add(bad, lambda _: f"an item {_INEXACT}", place)
        else:
            faults.add_cells(bad, place, _INEXACT)
