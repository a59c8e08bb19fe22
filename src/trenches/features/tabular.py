"""The features of a block of columns, before crossing."""

import shlex
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from trenches import limits
from trenches.errors import quoted
from trenches.features.batch import BaseFeatures
from trenches.features.cells import arrays, cell_keys, decimals, items, vectors
from trenches.features.cells.coder import CellCoder, InputColumn, Problem, key_column
from trenches.features.cells.faults import Faults
from trenches.features.cells.numbering import numbered
from trenches.features.cells.spaces import with_plain_spaces
from trenches.features.schema import kinds
from trenches.features.schema.schema import (
    BUCKET,
    CATEGORICAL,
    LISTS,
    NUMERIC,
    VECTORS,
    WEIGHTED_ITEMS,
    WORDS,
    Column,
    Schema,
)
from trenches.readers.block import Block, Header
from trenches.settings import Settings

_LONGEST_PLACEHOLDER = 40
_CUT = "is a list that was cut short when it was saved. Save it with tolist(), or as Parquet."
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


def with_plain_amounts(
    block: Block, schema: Schema, marks: Mapping[int, str], settings: Settings
) -> Block:
    """Return the block with plain numbers for the amounts in its quantities, counts and weights."""
    names = [c.name for c in schema.columns if c.kind in (BUCKET, NUMERIC) and not c.has_items]
    names += filter(None, [schema.weight, schema.impressions, schema.impressions and schema.label])
    changed = {}
    for place in (block.header.index(name) for name in names if name in block.header):
        array = arrays.plain(block.array(place))
        if arrays.is_text(array.type):
            texts = arrays.as_text(with_plain_spaces(array))
            changed[place] = decimals.plain_numbers(texts, marks.get(place, settings.decimal))
    return block.with_arrays(changed)


class TableCoder:
    def __init__(self, schema: Schema, columns: Sequence[InputColumn], settings: Settings) -> None:
        self._schema, self._columns = schema, columns
        self._coder = CellCoder(
            columns, schema.name_prefixes, settings.buckets_per_octave, settings.has_intercept
        )
        own = [(each, schema.columns[each.signal - 1]) for each in columns]
        self._separator, self._missing = settings.separator, settings.missing
        self._words = [(c, column) for c, column in own if column.kind == WORDS]
        self._vectors = [(c.place, c.signal) for c, column in own if column.holds == VECTORS]

    def code(self, block: Block, faults: Faults) -> BaseFeatures:
        lists, numbers = {}, {}
        for each, column in self._words:
            if column.holds == WEIGHTED_ITEMS:
                lists[each.place], numbers[each.signal] = self._weighted(block, each, faults)
            elif self._separator or column.pad or column.holds == LISTS:
                lists[each.place] = self._items(block, each.place, column, faults)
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
        for problem in problems:
            self._record(problem, block, faults, base)
        if block.large_floats:
            self._refuse_large_floats(block, faults)
        return base

    def _refuse_large_floats(self, block: Block, faults: Faults) -> None:
        """Do for floats that stand among text what the coder does for an array of floats."""
        places: dict[tuple[str, bool], list[int]] = {}
        for place, name, is_in_list in block.large_floats:
            places.setdefault((name, is_in_list), []).append(place)
        for (name, is_in_list), own in places.items():
            column = self._schema.column(name)
            refusing = WORDS if is_in_list else CATEGORICAL
            if column and column.holds and column.kind == refusing and name in block.header:
                faults.add_cells(np.isin(block.places, own), block.header.index(name), _INEXACT)

    def _items(self, block: Block, place: int, column: Column, faults: Faults) -> pa.Array:
        array = block.array(place)
        is_text = not pa.types.is_nested(array.type)
        if is_text and column.holds == LISTS and self._schema.reads.reads_spellings:
            faults.add_cells(items.are_cut(array), place, _CUT)
            array = items.parsed(array, self._separator)
        elif self._separator or column.pad:
            array = items.split(array, self._separator)
        return items.without(array, column.pad) if column.pad else array

    def _weighted(
        self, block: Block, column: InputColumn, faults: Faults
    ) -> tuple[pa.Array, np.ndarray]:
        """Return a list for each row of its distinct items, and the summed weights of all those."""
        lists = items.parsed(block.array(column.place), self._separator, has_weights=True)
        rows, names, weights = items.weighted(lists)
        is_bad = np.bincount(rows, np.abs(weights) > limits.VALUE, len(block)) > 0
        faults.add_cells(is_bad, column.place, f"has a weight beyond ±{limits.VALUE:g}.")
        flat = Block(block.header, rows, arrays={column.place: names})
        codes, keys, _ = numbered(key_column(flat, column._replace(kind=cell_keys.CATEGORY))[0])
        _, firsts, groups = np.unique(rows * len(keys) + codes, True, True)
        sums = np.bincount(groups, weights)
        kept = np.sort(firsts[(codes[firsts] > 0) & (sums != 0) & ~is_bad[rows[firsts]]])
        lengths = np.bincount(rows[kept], minlength=len(block))
        return arrays.lists_of(names.take(kept), lengths), sums[groups[kept]]

    def _give_numbers(self, base: BaseFeatures, numbers: dict[int, np.ndarray]) -> None:
        """Give each signal of vectors or weighted items its values, in the order of its features."""
        features = base.features
        values, signals = features.all_values.copy(), features.signals
        for signal, own in numbers.items():
            column, most = self._schema.columns[signal - 1], cell_keys.LARGEST_SCALED
            scaled = np.clip(own / column.scale, -most, most) if column.scale else own
            values[signals == signal] = scaled
            largest = np.abs(scaled).max(initial=0)
            if largest >= limits.HUGE_NUMBER:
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
        if name == self._schema.position:
            advice = "Give each position as a number, and the top as the lowest."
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
    lengths = np.bincount(rows[kept], minlength=len(block))
    return arrays.lists_of(pa.array(places[kept]), lengths), numbers[kept]
