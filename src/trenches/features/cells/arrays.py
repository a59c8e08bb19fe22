"""Converts Arrow arrays of any type to the text or numbers that the kernels read."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np
import pyarrow as pa
from pyarrow import types

from trenches.jit.text import Grid, bytes_of, read_only
from trenches.readers import compute as pc
from trenches.readers.block import Block, take
from trenches.readers.unicode import composed, is_composed

Result = TypeVar("Result")


def is_list(kind: pa.DataType) -> bool:
    return (
        types.is_list(kind)
        or types.is_large_list(kind)
        or types.is_fixed_size_list(kind)
        or types.is_list_view(kind)
        or types.is_large_list_view(kind)
    )


def is_number(kind: pa.DataType) -> bool:
    return types.is_integer(kind) or types.is_floating(kind)


def is_text(kind: pa.DataType) -> bool:
    return types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind)


def text_buffers(array: pa.Array) -> list[np.ndarray]:
    """Return the bytes that hold an array's text. A slice of a long array has only its own."""
    _, offsets, *buffers = map(bytes_of, array.buffers())
    if types.is_string_view(array.type) or not len(array):
        return buffers
    kind = np.int64 if types.is_large_string(array.type) else np.int32
    ends = np.frombuffer(offsets, kind, array.offset + len(array) + 1)
    return [buffers[0][ends[array.offset] : ends[-1]]]


class PerDictionary(Generic[Result]):
    """Remembers what was worked out from each column's last dictionary, which many blocks may share."""

    def __init__(self) -> None:
        self._last: dict[int, tuple[list[int], pa.Array, Result]] = {}

    def get(self, column: int, dictionary: pa.Array, work: Callable[[pa.Array], Result]) -> Result:
        addresses = [each.address for each in dictionary.buffers() if each is not None]
        identity, last = [dictionary.offset, len(dictionary), *addresses], self._last.get(column)
        if last is None or last[0] != identity or last[1].type != dictionary.type:
            # Holding the dictionary keeps any other from getting its addresses.
            self._last[column] = last = identity, dictionary, work(dictionary)
        return last[2]


def plain(array: pa.Array) -> pa.Array:
    """Return the array without dictionary, view or extension encoding."""
    if isinstance(array, pa.ExtensionArray):
        return plain(array.storage)
    if types.is_string_view(array.type):
        return array.cast(pa.string())
    if types.is_binary_view(array.type):
        return array.cast(pa.binary())
    if types.is_dictionary(array.type):
        return plain(array.dictionary).take(array.indices)
    return array


@functools.cache
def _numpy_type(kind: pa.DataType) -> np.dtype:
    letter = "f" if types.is_floating(kind) else "u" if types.is_unsigned_integer(kind) else "i"
    return np.dtype(f"{letter}{kind.byte_width}")


def stored_numbers(array: pa.Array) -> np.ndarray:
    """Return a view of an array of integers or floats. Values at its nulls are undefined."""
    kind = _numpy_type(array.type)
    buffer = array.buffers()[1] or b""
    return read_only(np.frombuffer(buffer, kind, len(array), array.offset * kind.itemsize))


def as_floats(array: pa.Array) -> np.ndarray:
    """Return the array as float64, with NaN for a null."""
    return np.asarray(array.to_numpy(zero_copy_only=False), np.float64)


def list_lengths(lists: pa.Array) -> np.ndarray:
    """Return the number of items in each list, with 0 for a null."""
    return np.nan_to_num(as_floats(pc.list_value_length(lists))).astype(np.int64)


def lists_of(items: pa.Array, lengths: np.ndarray) -> pa.Array:
    """Return the items, in order, as lists of these lengths."""
    return pa.LargeListArray.from_arrays(np.append(0, lengths.cumsum()), items)


def formatted(array: pa.Array) -> pa.Array:
    """Return each value as the text that a CSV file would hold. Nulls stay null."""
    array = plain(array)
    kind = array.type
    if types.is_string(kind):
        return array
    if types.is_nested(kind):
        # One JSON list in a column turns the block's other values into lists of one: unwrap them.
        values = [v[0] if isinstance(v, list) and len(v) == 1 else v for v in array.to_pylist()]
        return pa.array([None if v is None else str(v) for v in values], pa.string())
    if types.is_floating(kind):
        # NumPy, like Python and pandas, writes the shortest text that reads back exactly.
        distinct, places = np.unique(array.to_numpy(zero_copy_only=False), return_inverse=True)
        return take(pa.array(distinct.astype(str).tolist(), pa.string()), places)
    if types.is_timestamp(kind) or types.is_time(kind):
        return pc.replace_substring_regex(array.cast(pa.string()), r"\.0+(Z|[+-]\d+)?$", r"\1")
    if not types.is_integer(kind) and "binary" in str(kind):
        return array.cast(pa.binary()).view(pa.string())
    return array.cast(pa.string())


def as_text(array: pa.Array) -> pa.Array:
    """Return each value as text in composed form (NFC), with empty text for a null."""
    texts = formatted(array)
    if texts.null_count:
        texts = texts.fill_null("") if _has_bytes_under_nulls(texts) else texts
        buffers = [None, *texts.buffers()[1:]]
        texts = pa.Array.from_buffers(texts.type, len(texts), buffers, 0, texts.offset)
    return _composed(texts)


def _has_bytes_under_nulls(texts: pa.Array) -> bool:
    nulls = texts.is_null().to_numpy(zero_copy_only=False)
    return bool((np.diff(Grid.of(texts).bounds) * nulls).any())


def _composed(texts: pa.Array) -> pa.Array:
    grid = Grid.of(texts)
    try:
        if is_composed(grid.data[grid.bounds[0] : grid.bounds[-1]]):
            return texts
    except UnicodeDecodeError:  # Binary ids are hashed as they are.
        return texts
    return pa.array([composed(text) for text in texts.to_pylist()], pa.string())


def text_cells(block: Block, column: int) -> tuple[Grid, int]:
    """Return a grid that holds a column as text, and the column's position in it."""
    if block.grid is not None and column not in block.arrays:
        return block.grid, column
    return Grid.of(as_text(block.arrays[column])), 0


def cell_text(block: Block, row: int, column: int) -> str:
    alone = {column: block.arrays[column]} if column in block.arrays else {}
    texts = as_text(
        dataclasses.replace(block, arrays=alone).select(slice(row, row + 1)).array(column)
    )
    return str(texts.view(pa.binary())[0].as_py(), "utf-8", "backslashreplace").strip()


def as_valid_text(texts: pa.Array) -> pa.Array:
    """Return text or bytes as valid text, with bytes that are not UTF-8 escaped."""
    raw = texts.view(pa.binary()) if texts.type == pa.string() else texts
    try:
        return raw.cast(pa.string())
    except pa.ArrowInvalid:
        values = raw.to_pylist()
        return pa.array([v and str(v, "utf-8", "backslashreplace") for v in values], pa.string())
