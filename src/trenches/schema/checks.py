"""Warns of columns that look wrong as features, from the first rows."""

import dataclasses
from collections.abc import Iterable

import numpy as np

from trenches.cells import parsing
from trenches.cells.coder import code_column
from trenches.cells.faults import Faults
from trenches.errors import quoted
from trenches.notices import Notices
from trenches.readers.block import Block
from trenches.schema import schema
from trenches.schema.schema import Column

_FEWEST_ROWS = 100
_FEWEST_OF_A_CLASS = 10
_TELLING = 0.98


def check_columns(columns: Iterable[Column], sample: Block, label: str, notices: Notices) -> None:
    clicked = parsing.labels(sample, sample.header.index(label), Faults(sample)) > 0
    for column in columns:
        if not column.is_feature or column.holds in (None, schema.LISTS):
            continue
        groups = _value_codes(column, sample)
        name, advice = quoted(column.name), f"--ignore {quoted(column.name)}"
        sizes = np.bincount(groups)
        if column.kind == schema.CATEGORICAL and len(groups) >= _FEWEST_ROWS and sizes.max() == 1:
            notices.warn(
                f"Column {name} is different in each of the first {len(groups):,} rows, like an id. "
                f"It takes memory and teaches nothing: leave it out with {advice}."
            )
        elif _tells(groups == 0, clicked):
            notices.warn(
                f"Column {name} gives the label away by being empty or not. If it is not known "
                f"before the click, leave it out with {advice}."
            )
        elif _tells(np.where(sizes[groups] == 1, len(sizes), groups), clicked):
            notices.warn(
                f"Column {name} gives the label away by its value. If it is not known before the "
                f"click, leave it out with {advice}."
            )


def _value_codes(column: Column, sample: Block) -> np.ndarray:
    """Return a small number for each row, which is equal where the values are, and 0 for none."""
    index = sample.header.index(column.name)
    if column.kind in (schema.BUCKET, schema.NUMERIC):
        numbers = parsing.raw_numbers(sample, index)
        return np.where(np.isnan(numbers), 0, np.unique(numbers, return_inverse=True)[1] + 1)
    whole_cells = dataclasses.replace(column, kind=schema.CATEGORICAL)
    return code_column(sample, whole_cells.as_input(index))[0]


def _tells(groups: np.ndarray, clicked: np.ndarray) -> bool:
    """Return whether the other rows of its group tell a row's label, for clicks and non-clicks alike."""
    if min(clicked.sum(), (~clicked).sum()) < _FEWEST_OF_A_CLASS:
        return False
    groups = groups.astype(np.int64)
    other_clicks = np.bincount(groups, clicked)[groups] - clicked
    guessed = 2 * other_clicks > np.bincount(groups)[groups] - 1
    return bool(guessed[clicked].mean() >= _TELLING and (~guessed[~clicked]).mean() >= _TELLING)
