"""Finds, from their first cells, the columns that spell amounts, lists, weighted items or booleans."""

import contextlib
import dataclasses

import numpy as np
import pyarrow as pa

from trenches.errors import quoted
from trenches.features.cells import arrays, decimals, items, parsing
from trenches.features.cells.cell_kernels import BOOLEANS
from trenches.features.schema import schema
from trenches.features.schema.schema import Column, Schema
from trenches.jit.text import Grid
from trenches.notices import Notices
from trenches.readers import compute as pc
from trenches.readers.block import Block
from trenches.settings import Settings

_RARE_SHARE = 0.01
_PADS = ("0", "-1", "<pad>", "<PAD>", "[PAD]", "PAD", "pad")
_FIRST_CELLS = 100


def found_in(
    planned: Schema, sample: Block, settings: Settings, notices: Notices
) -> tuple[Schema, Block]:
    """Return the schema with what its unsettled columns spell, and the sample with that read."""
    columns, read = list(planned.columns), {}
    for place in planned.unsettled:
        column = columns[place]
        if column.name in sample.header:
            index = sample.header.index(column.name)
            array = arrays.plain(sample.array(index))
            if arrays.is_text(array.type):
                column, array = _of_text(column, array, settings)
                read[index] = array
            column = _of_items(column, array, settings.separator, notices)
            columns[place] = _of_booleans(column, array)
    return dataclasses.replace(planned, columns=tuple(columns)), sample.with_arrays(read)


def _of_text(column: Column, array: pa.Array, settings: Settings) -> tuple[Column, pa.Array]:
    if column.kind == schema.CATEGORICAL:
        return column, array
    texts = arrays.as_text(array)
    filled = texts.filter(pc.not_equal(pc.ascii_trim_whitespace(texts), ""))
    if _share(filled[:_FIRST_CELLS], items.LIST) > 0.9 and _share(filled, items.LIST) > 0.9:
        lists = items.parsed(texts, settings.separator)
        # As in a typed list, a point makes floats of them all.
        if _share(filled, r"\d\.") and not _share(filled, "['\"]"):
            with contextlib.suppress(pa.ArrowInvalid):
                lists = lists.cast(pa.list_(pa.float64()))
        return column, lists
    if column.kind is None and _share(filled, decimals.EVIDENT_AMOUNT) > _RARE_SHARE:
        numbers = decimals.plain_numbers(filled, settings.decimal)
        if _share(numbers, decimals.NUMBER_OR_PLACEHOLDER) >= 1 - _RARE_SHARE:
            return dataclasses.replace(column, kind=schema.BUCKET), array
    return column, array


def _share(texts: pa.Array, pattern: str) -> float:
    return float(pc.match_substring_regex(texts, pattern).true_count / max(len(texts), 1))


def _of_items(column: Column, array: pa.Array, separator: str | None, notices: Notices) -> Column:
    """Return the column with the weights or the pad that its items have."""
    is_list, name = arrays.is_list(array.type), quoted(column.name)
    kind = array.type.value_type if is_list else array.type
    if column.kind == schema.CATEGORICAL or not (arrays.is_text(kind) or pa.types.is_integer(kind)):
        return column
    is_of_items = column.kind == schema.WORDS or (is_list and column.kind is None)
    cells = array.flatten() if is_list else array
    if arrays.is_text(kind) and _share(arrays.as_text(cells), r":[+-]?[\d.]"):
        lists = items.split(array, separator, has_weights=True)
        rows, texts = items.flattened(lists)
        are_many = is_of_items or (np.diff(rows) == 0).any()
        if are_many and _share(texts, items.WEIGHTED_ITEM) >= 1 - _RARE_SHARE:
            if column.kind == schema.NUMERIC or (items.weighted(lists)[2] % 1).any():
                return dataclasses.replace(column, kind=schema.WORDS, holds=schema.WEIGHTED_ITEMS)
            notices.note(
                f"Column {name} holds items such as {quoted(arrays.as_valid_text(texts)[0].as_py())}. "
                f"If the number is the item's weight, say --numeric {name} and not --text."
            )
    pad = _pad_of(items.split(array, separator)) if is_of_items else None
    if pad:
        notices.note(f"The lists in {name} are padded with {pad}, which is not taken as an item.")
    return dataclasses.replace(column, pad=pad)


def _pad_of(lists: pa.Array) -> str | None:
    """Return the item that fills lists up to one length, at their start or at their end."""
    rows, texts = items.flattened(lists)
    lengths = np.unique(np.unique(rows, return_counts=True)[1])
    for pad in _PADS if len(lengths) == 1 else ():
        is_pad = pc.equal(texts, pad).to_numpy(zero_copy_only=False).reshape(-1, lengths[0])
        steps = np.unique(np.diff(is_pad.astype(np.int8)))
        if is_pad.sum(axis=1).max() > 1 and np.count_nonzero(steps) == 1:
            return pad
    return None


def _of_booleans(column: Column, array: pa.Array) -> Column:
    """Return the column with the two texts that it has for false and true, if it has no others."""
    if column.kind not in (None, schema.CATEGORICAL) or pa.types.is_nested(array.type):
        return column
    for cells in array[:_FIRST_CELLS], array:
        texts = parsing.canonical_texts(Grid.of(arrays.as_text(cells))).unique()
        seen = sorted(set(arrays.as_valid_text(texts).to_pylist()) - {"", "NaN", "nan", "NA"})
        if not {each.lower() for each in seen} <= {word for pair in BOOLEANS for word in pair}:
            return column
    as_seen = {each.lower(): each for each in seen}
    for pair in BOOLEANS:
        # By itself, F may be a sex and NO a country.
        if sum(word in as_seen for word in pair) >= (1 if pair in BOOLEANS[:2] else 2):
            return dataclasses.replace(column, booleans=tuple(as_seen.get(w, w) for w in pair))
    return column
