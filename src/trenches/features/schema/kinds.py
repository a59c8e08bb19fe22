"""Infers the kind of each column from its first values."""

import dataclasses
import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from trenches.errors import DataError, quoted
from trenches.features.cells import arrays, cell_kernels, parsing
from trenches.features.cells.cell_kernels import BARE_EXPONENT, EMPTY, FRACTION, INTEGER, TEXT
from trenches.features.cells.faults import Faults
from trenches.features.cells.vectors import holds_vectors
from trenches.features.schema import quantities, schema
from trenches.features.schema.counts import is_count
from trenches.features.schema.schema import Column, Schema
from trenches.readers.block import Block, take

_MOST_PLACEHOLDERS = 3
_RARE_SHARE = 0.01
_VERSION = re.compile(r"\d+(\.\d{1,2})(\.\d+)+")


def first_value_row(block: Block, columns: Iterable[int]) -> int | None:
    """Return the first row in which any of the columns has a value, or None if none has."""
    filled = np.zeros(len(block), bool)
    for column in columns:
        if column not in block.arrays or block.arrays[column].null_count < len(block):
            filled |= _survey(block, column) != EMPTY
    return int(filled.argmax()) if filled.any() else None


def settled(planned: Schema, sample: Block) -> Schema:
    """Return the schema with a kind for each column that has its first values in the sample."""
    columns, rates = list(planned.columns), _click_rates(planned, sample)
    for place in planned.unsettled:
        column = columns[place]
        if column.holds:
            continue
        if planned.reads.converts_types and _is_of_vectors(column, sample):
            # Its places differ in size, so no one scale would fit them.
            columns[place] = dataclasses.replace(
                column, kind=schema.NUMERIC, holds=schema.VECTORS, scale=1.0
            )
        elif column.name in sample.header:
            columns[place] = _settled(column, sample, rates)
    return dataclasses.replace(planned, columns=tuple(columns))


def _click_rates(planned: Schema, sample: Block) -> np.ndarray:
    """Return each row's label, or its share of clicks. It is NaN where that is not known."""
    header, rates = sample.header, np.full(len(sample), np.nan)
    if not planned.label or planned.label not in header:
        return rates
    label, faults = header.index(planned.label), Faults(sample)
    if not planned.impressions or planned.impressions not in header:
        return parsing.labels(sample, label, faults)
    clicks, shown = parsing.counts(sample, label, header.index(planned.impressions), faults)
    return np.divide(clicks, shown, out=rates, where=shown > 0)


def _is_of_vectors(column: Column, sample: Block) -> bool:
    if column.kind not in (None, schema.NUMERIC) or column.name not in sample.header:
        return False
    index = sample.header.index(column.name)
    if index in sample.arrays and pa.types.is_nested(sample.arrays[index].type):
        array = sample.arrays[index]
        return holds_vectors(array) or bool(column.kind and arrays.is_list(array.type))
    row = first_value_row(sample, [index]) if column.kind else None
    return row is not None and arrays.cell_text(sample, row, index).startswith("[")


def check_types(column: Column, block: Block, index: int) -> None:
    """Refuse a column of Arrow values that cannot be features of its kind."""
    kind = block.arrays[index].type
    if arrays.is_list(kind) and column.kind in (schema.WORDS, None):
        kind = kind.value_type
    if pa.types.is_nested(kind):
        raise DataError(
            f"{block.header.source}, column {quoted(column.name)}: values of type "
            f"{block.arrays[index].type} cannot be {column.kind or 'read as'} features. "
            "Leave the column out with --ignore."
        )


def _survey(block: Block, column: int) -> np.ndarray:
    array = block.arrays.get(column)
    if array is not None and pa.types.is_nested(array.type):
        return np.where(array.is_valid().to_numpy(zero_copy_only=False), TEXT, EMPTY)
    if array is not None and arrays.is_number(array.type):
        values = arrays.as_floats(array)
        whole = (values == np.floor(values)) & np.isfinite(values)
        return np.select([np.isnan(values), whole], [EMPTY, INTEGER], FRACTION)
    found = np.empty(len(block), np.uint8)
    cell_kernels.survey_cells(*arrays.text_cells(block, column), found)
    return found


def _settled(column: Column, sample: Block, rates: np.ndarray) -> Column:
    index = sample.header.index(column.name)
    if index in sample.arrays and arrays.is_list(sample.arrays[index].type):
        kind = schema.WORDS if column.kind in (None, schema.CATEGORICAL) else column.kind
        return dataclasses.replace(column, kind=kind, holds=schema.LISTS)
    found = _survey(sample, index)
    counts = np.bincount(found, minlength=TEXT + 1)
    if counts[EMPTY] == len(found):
        return column
    numbers = schema.FRACTIONS if counts[FRACTION] else schema.INTEGERS
    has_numbers = counts[FRACTION] or (counts[INTEGER] and not counts[BARE_EXPONENT])
    holds = numbers if has_numbers and not counts[TEXT] else schema.TEXT
    if column.kind == schema.NUMERIC:
        scale = quantities.scale_for(quantities.numbers_in(sample, column))
        return dataclasses.replace(column, holds=holds, scale=scale)
    if column.kind:
        return dataclasses.replace(column, holds=holds)
    are_numbers = has_numbers and _has_only_stray_text(sample, index, found)
    if are_numbers and (
        counts[FRACTION] or is_count(column.name, parsing.raw_numbers(sample, index), rates)
    ):
        return dataclasses.replace(column, kind=schema.BUCKET, holds=numbers)
    return dataclasses.replace(
        column, kind=schema.CATEGORICAL, holds=holds, buckets_fractions=holds == schema.INTEGERS
    )


def _has_only_stray_text(sample: Block, index: int, found: np.ndarray) -> bool:
    """Return whether any text among a column's numbers is rare, or is a few words such as `?`."""
    rows, numbers = np.flatnonzero(found == TEXT), np.isin(found, (INTEGER, FRACTION))
    if len(rows) and _VERSION.fullmatch(arrays.cell_text(sample, rows[0], index)):
        return False
    if len(rows) <= max(1, _RARE_SHARE * numbers.sum()):
        return bool(len(rows) < numbers.sum())
    words = arrays.as_valid_text(arrays.as_text(take(sample.array(index), rows)).unique())
    has_digits = any(re.match(r"[^#]*\d", word) for word in words.to_pylist())  # Unlike #DIV/0!
    if len(words) > _MOST_PLACEHOLDERS or has_digits:
        return False
    return len(np.unique(parsing.raw_numbers(sample, index)[numbers])) > 2 * len(words)
