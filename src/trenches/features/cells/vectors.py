"""Reads a column of vectors: lists of numbers, their text, or the struct that Spark stores them as."""

import numpy as np
import pyarrow as pa
from pyarrow import types

from trenches.features.cells import arrays, cell_kernels
from trenches.jit.text import Grid
from trenches.readers import compute as pc

_SPARK_FIELDS = {"type", "size", "indices", "values"}


def is_spark_vector(kind: pa.DataType) -> bool:
    return types.is_struct(kind) and {field.name for field in kind} == _SPARK_FIELDS


def holds_vectors(array: pa.Array) -> bool:
    """Return whether the values are vectors, and not lists of ids that happen to be floats."""
    if is_spark_vector(array.type):
        return True
    if not arrays.is_list(array.type) or not types.is_floating(array.type.value_type):
        return False
    numbers, lengths = arrays.as_floats(array.flatten()), arrays.list_lengths(array.drop_null())
    return bool((np.abs(numbers - np.floor(numbers)) > 0).any() or len(np.unique(lengths)) == 1)


def entries(array: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the row, place and number of each entry that is not 0 or missing. No number is infinity."""
    array, indices = arrays.plain(array), None
    if is_spark_vector(array.type):
        fields = dict(zip((field.name for field in array.type), array.flatten(), strict=True))
        array, indices = fields["values"], fields["indices"]
    elif not arrays.is_list(array.type):
        texts = pc.replace_substring_regex(arrays.as_text(array), r"np\.\w+\(([^)]*)\)", r"\1")
        texts = pc.ascii_trim(texts, "[]() \t\n")
        array = pc.split_pattern_regex(texts, r"\s*,\s*|\s+")
    lengths, items = arrays.list_lengths(array), arrays.plain(array.flatten())
    rows = np.repeat(np.arange(len(array)), lengths)
    places = np.arange(len(rows)) - (lengths.cumsum() - lengths)[rows]
    if arrays.is_number(items.type):
        numbers = arrays.as_floats(items)
    else:
        numbers = np.empty(len(rows))
        cell_kernels.parse_numbers(Grid.of(arrays.as_text(items)), 0, numbers)
    if indices is not None and len(indices.flatten()):
        counts = arrays.list_lengths(indices)
        fits = counts == lengths
        places[fits[rows]] = arrays.as_floats(indices.flatten())[np.repeat(fits, counts)]
        numbers = np.where((fits | (counts == 0))[rows], numbers, np.inf)
    kept = np.abs(numbers) > 0
    return rows[kept], places[kept], numbers[kept]
