"""Reads the numbers that stand beside the features: an ad's value, or its propensity."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from trenches import limits
from trenches.features.cells import arrays, decimals, parsing
from trenches.features.schema.roles import missing_column
from trenches.keys.column_names import normal_name
from trenches.readers.block import Block
from trenches.readers.sources.dicts import Row

NO_VALUE = f"is missing, or not a value from 0 to {limits.VALUE:g}."


def numbers_in(block: Block, name: str, purpose: str, decimal: str | None) -> np.ndarray:
    """Return a column's numbers, which may be spelled as amounts are. What is no number is not finite."""
    if name not in block.header:
        raise missing_column(block.header, name, f"which is given as the {purpose}")
    place = block.header.index(name)
    cells = arrays.plain(block.array(place))
    if pa.types.is_nested(cells.type):
        return np.full(len(block), np.inf)
    numbers = parsing.raw_numbers(block, place)
    if arrays.is_text(cells.type) and (decimal or np.isinf(numbers).any()):
        mark = decimals.find_marks(block, [place], decimal, True).get(place, decimal)
        plain = decimals.plain_numbers(arrays.as_text(cells), mark)
        numbers = parsing.raw_numbers(block.with_arrays({place: plain}), place)
    return numbers


def are_values(numbers: np.ndarray) -> np.ndarray:
    return (numbers >= 0) & (numbers <= limits.VALUE)


def plain_values(cells: Any) -> np.ndarray | None:
    """Return some cells as values, or None unless all plainly are."""
    try:
        numbers = np.array(cells, float)
    except (TypeError, ValueError, OverflowError):
        return None
    return numbers if numbers.ndim == 1 and are_values(numbers).all() else None


def cells_of(rows: Sequence[Row], name: str) -> list[Any]:
    """Return each row's cell, under any spelling of the column's name."""
    keys = [key for key in set().union(*rows) if normal_name(str(key)) == normal_name(name)]
    if len(keys) == 1:
        return [row.get(keys[0]) for row in rows]
    return [next((row[key] for key in keys if key in row), None) for row in rows]
