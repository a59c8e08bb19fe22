"""Infers the kind of each column from its first values."""

import dataclasses
import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from trenches.cells import arrays, cell_kernels, parsing
from trenches.cells.cell_kernels import BARE_EXPONENT, EMPTY, FRACTION, INTEGER, NULL_WORD, TEXT
from trenches.cells.vectors import holds_vectors
from trenches.errors import DataError, listed, quoted
from trenches.notices import Notices
from trenches.readers.block import Block
from trenches.schema import schema
from trenches.schema.schema import Column, Schema

_USUAL_KIND = {
    schema.TEXT: schema.CATEGORICAL,
    schema.INTEGERS: schema.CATEGORICAL,
    schema.FRACTIONS: schema.BUCKET,
    schema.LISTS: schema.WORDS,
}
_AMOUNT = re.compile(r"[$€£¥]?\s*[+-]?[\d,]*\d[.,]\d+\s*[^\d\s.,]{0,4}")


def first_value_row(block: Block, columns: Iterable[int]) -> int | None:
    """Return the first row in which any of the columns has a value, or None if none has."""
    filled = np.zeros(len(block), bool)
    for column in columns:
        if column not in block.arrays or block.arrays[column].null_count < len(block):
            filled |= _survey(block, column) != EMPTY
    return int(filled.argmax()) if filled.any() else None


def settled(planned: Schema, sample: Block, notices: Notices) -> Schema:
    columns = list(planned.columns)
    for place in planned.unsettled:
        column = columns[place]
        if planned.reading and _is_of_vectors(column, sample):
            columns[place] = dataclasses.replace(column, kind=schema.NUMERIC, holds=schema.VECTORS)
        else:
            columns[place] = _settled(column, sample, notices)
    guessed = [columns[place] for place in planned.unsettled if not planned.columns[place].kind]
    if counts := [column.name for column in guessed if _looks_like_counts(column, sample)]:
        notices.note(
            f"Taken as categorical, but may be counts: {listed(counts, 20)}. "
            "Counts usually do better with --bucket."
        )
    return dataclasses.replace(planned, columns=tuple(columns))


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


def _settled(column: Column, sample: Block, notices: Notices) -> Column:
    if column.name not in sample.header:
        return column
    index = sample.header.index(column.name)
    found = _survey(sample, index)
    counts = np.bincount(found, minlength=TEXT + 1)
    if index in sample.arrays and arrays.is_list(sample.arrays[index].type):
        kind = schema.WORDS if column.kind in (None, schema.CATEGORICAL) else column.kind
        return dataclasses.replace(column, kind=kind, holds=schema.LISTS)
    if counts[TEXT] or (counts[BARE_EXPONENT] and not counts[FRACTION]):
        holds = schema.TEXT
        if column.kind is None:
            _warn_of_spoiled_numbers(sample, index, found, notices)
    elif counts[FRACTION] or counts[INTEGER]:
        holds = schema.FRACTIONS if counts[FRACTION] else schema.INTEGERS
    elif counts[NULL_WORD]:
        holds = schema.TEXT
    else:
        return column
    return dataclasses.replace(column, kind=column.kind or _USUAL_KIND[holds], holds=holds)


def _warn_of_spoiled_numbers(
    sample: Block, index: int, found: np.ndarray, notices: Notices
) -> None:
    texts = np.flatnonzero(found == TEXT)
    if not len(texts) or (index in sample.arrays and pa.types.is_nested(sample.arrays[index].type)):
        return
    is_mostly_numbers = (found == FRACTION).any() and 2 * len(texts) < (found > NULL_WORD).sum()
    first = arrays.cell_text(sample, texts[0], index)
    if is_mostly_numbers or _AMOUNT.fullmatch(first):
        name = quoted(sample.header.names[index])
        notices.warn(
            f"{sample.where(texts[0], index)}: {quoted(first)} is not a plain number, so the whole "
            f"column is taken as categorical. If it is of numbers, correct such cells or say --bucket "
            f"{name} --skip-bad-rows; if not, say --categorical {name}."
        )


def _looks_like_counts(column: Column, sample: Block) -> bool:
    """Return whether the integers start at about 0, are mostly small, and have a long tail."""
    if column.holds != schema.INTEGERS:
        return False
    values = parsing.raw_numbers(sample, sample.header.index(column.name))
    values = np.sort(values[np.isfinite(values)])
    is_varied = np.count_nonzero(np.diff(values)) >= 50
    return bool(is_varied and -2 <= values[0] <= 1 and values[-1] > 10 * values[len(values) // 2])
