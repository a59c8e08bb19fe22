"""The features of a block of columns, before crossing."""

import shlex
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from trenches import limits
from trenches.cells import arrays, cell_keys, vectors
from trenches.cells.coder import CellCoder, InputColumn, Problem
from trenches.cells.faults import Faults
from trenches.errors import quoted
from trenches.features.batch import BaseFeatures
from trenches.readers.block import Block, Header
from trenches.schema import kinds
from trenches.schema.schema import VECTORS, WORDS, Schema
from trenches.settings import Settings

_LONGEST_PLACEHOLDER = 40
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


def respelled_columns(schema: Schema, header: Header, others: Iterable[str] = ()) -> list[int]:
    """Return the columns in which a cell may be missing. In a label or a weight, -1 means what it says."""
    names = {*(column.name for column in schema.columns), schema.time, schema.query, *others}
    names -= {schema.label, schema.weight, schema.impressions}
    return [] if header.sparse else sorted({header.index(n) for n in names if n and n in header})


class TableCoder:
    def __init__(self, schema: Schema, columns: Sequence[InputColumn], settings: Settings) -> None:
        self._schema, self._columns = schema, columns
        self._coder = CellCoder(
            columns, schema.name_prefixes, settings.buckets_per_octave, settings.has_intercept
        )
        own = [(each, schema.columns[each.signal - 1]) for each in columns]
        self._separator, self._missing = settings.separator, settings.missing
        self._separated = [c.place for c, column in own if self._separator and column.kind == WORDS]
        self._vectors = [(c.place, c.signal) for c, column in own if column.holds == VECTORS]

    def code(self, block: Block, faults: Faults) -> BaseFeatures:
        lists, numbers = {place: self._items(block, place) for place in self._separated}, {}
        for place, signal in self._vectors:
            lists[place], numbers[signal] = _places_and_numbers(block, place, faults)
        split = block.with_arrays(lists)
        for place, signal, *_ in self._columns if block.arrays else ():
            if (
                place in block.arrays
                and pa.types.is_nested(split.arrays[place].type)
                and signal not in numbers
            ):
                kinds.check_types(self._schema.columns[signal - 1], split, place)
        features, names, problems = self._coder.code(len(block), block.grid, split.arrays)
        base = BaseFeatures(features, names)
        if numbers:
            self._give_numbers(base, numbers)
        for each in problems:
            self._record(each, block, faults, base)
        return base

    def _items(self, block: Block, place: int) -> pa.Array:
        import pyarrow.compute as pc

        array = block.array(place)
        is_split = pa.types.is_nested(array.type)
        return array if is_split else pc.split_pattern(arrays.as_text(array), self._separator)

    def _give_numbers(self, base: BaseFeatures, numbers: dict[int, np.ndarray]) -> None:
        """Give the features of each signal of vectors their values, which are in the same order."""
        features = base.features
        values, signals = features.all_values.copy(), features.signals[features.codes]
        for signal, own in numbers.items():
            column, most = self._schema.columns[signal - 1], cell_keys.LARGEST_SCALED
            scaled = np.clip(own / column.scale, -most, most) if column.scale else own
            values[signals == signal] = scaled
            if (largest := np.abs(scaled).max(initial=0)) >= limits.HUGE_NUMBER:
                base.largest[column.name] = largest
        base.features, base.has_numbers = features._replace(values=values), True

    def _record(self, found: Problem, block: Block, faults: Faults, base: BaseFeatures) -> None:
        column, place = self._schema.columns[found.column.signal - 1], found.column.place
        bad = np.bincount(found.rows, minlength=len(block)) > 0
        if found.problem == cell_keys.HUGE:
            base.largest[column.name] = found.largest
        elif found.problem == cell_keys.NO_NUMBER:
            text = arrays.cell_text(block, int(found.rows[0]), place).strip()
            reason = f"is not a number within the limit of ±{limits.VALUE:g}."
            faults.add_cells(bad, place, f"{reason} {self._advice_for(text, column.name)}")
        elif found.column.kind == cell_keys.WORDS:
            faults.add(bad, lambda _: f"an item {_INEXACT}", place)
        else:
            faults.add_cells(bad, place, _INEXACT)

    def _advice_for(self, text: str, name: str) -> str:
        if "," in text:
            return "If the comma is its decimal mark, say --decimal ,"
        spellings = shlex.quote(",".join([*self._missing, text]))
        advice = f"If the column is of categories, train with --categorical {quoted(name)}."
        if text.isprintable() and len(text) <= _LONGEST_PLACEHOLDER:
            advice += " If the cell stands for no value, train or --amend the model with"
            return f"{advice} --missing={spellings}"
        return advice


def _places_and_numbers(block: Block, place: int, faults: Faults) -> tuple[pa.Array, np.ndarray]:
    """Return a list for each row of the places in its vector, and the numbers at all of those."""
    rows, places, numbers = vectors.entries(block.array(place))
    is_bad = np.abs(numbers) > limits.VALUE
    is_bad[1:] |= (np.diff(rows) == 0) & (np.diff(places) <= 0)  # Spark's indices must rise.
    faults.add_cells(
        np.bincount(rows[is_bad], minlength=len(block)) > 0,
        place,
        f"is not a list of numbers within the limit of ±{limits.VALUE:g}.",
    )
    kept = ~np.isin(rows, rows[is_bad])
    offsets = np.append(0, np.bincount(rows[kept], minlength=len(block)).cumsum())
    return pa.LargeListArray.from_arrays(offsets, places[kept]), numbers[kept]
