"""Warns of columns that look wrong as features, from the first rows."""

import dataclasses
import re
from collections.abc import Iterable

import numpy as np

from trenches.cells import arrays, parsing, times
from trenches.cells.coder import code_column
from trenches.cells.faults import Faults
from trenches.errors import quoted
from trenches.notices import Notices
from trenches.readers.block import Block, take
from trenches.schema import schema
from trenches.schema.schema import Column
from trenches.settings import Settings

_FEWEST_ROWS = 100
_FEWEST_OF_A_CLASS = 10
_LEAKING_ACCURACY = 0.98
_NEGLIGIBLE_CHANCE = 1e-5
_MOST_DATES = _MOST_CELLS_SHOWN = 20
_SEPARATORS = {each: each for each in "^|,;#~"} | {"\x02": r"\x02"}
_ITEM = re.compile(r" ?[\w.:=-]*")


def check_columns(
    columns: Iterable[Column],
    sample: Block,
    label: str | None,
    settings: Settings,
    notices: Notices,
) -> None:
    """`label` is None for rows of counts, in which no leak can be seen."""
    clicked = np.zeros(len(sample), bool)
    if label:
        clicked = parsing.labels(sample, sample.header.index(label), Faults(sample)) > 0
    for column in columns:
        if not column.is_feature or column.holds in (None, schema.LISTS, schema.VECTORS):
            continue
        groups = _value_codes(column, sample)
        if column.holds == schema.TEXT:
            _note_items(column, sample, groups, settings, notices)
        name, advice = quoted(column.name), f"--ignore {quoted(column.name)}"
        # For each value, how many non-clicks and clicks have it. Value 0 is the empty cell.
        counts = np.bincount(2 * groups + clicked, minlength=2 * int(groups.max(initial=0)) + 2)
        counts = counts.reshape(-1, 2)
        sizes = counts.sum(axis=1)
        is_unique = len(groups) >= _FEWEST_ROWS and sizes.max() == 1
        if column.kind == schema.CATEGORICAL and is_unique and label:
            notices.warn(
                f"Column {name} is different in each of the first {len(groups):,} rows, like an id. "
                f"It takes memory and teaches nothing: leave it out with {advice}."
            )
        elif _predicts_label(np.array([counts[0], counts[1:].sum(axis=0)])):
            notices.warn(
                f"Column {name} gives the label away by being empty or not. If it is not known "
                f"before the click, leave it out with {advice}."
            )
        elif _is_set_only_on_clicks(counts) or _predicts_label(
            np.vstack([counts[sizes > 1], counts[sizes == 1].sum(axis=0)])
        ):
            notices.warn(
                f"Column {name} gives the label away by its value. If it is not known before the "
                f"click, leave it out with {advice}."
            )
        elif column.kind == schema.CATEGORICAL and _holds_dates(sample, column, groups):
            notices.warn(
                f"Column {name} holds dates. Each day will bring a value that the model has never "
                f"seen, which throws its predictions off. Leave it out with {advice}, or give it as "
                "the --time."
            )


def _note_items(
    column: Column, sample: Block, groups: np.ndarray, settings: Settings, notices: Notices
) -> None:
    """Suggest a separator for a column whose cells look like lists of items."""
    firsts = np.unique(groups, return_index=True)[1][-_MOST_CELLS_SHOWN:]
    is_given = column.name in settings.categorical or (
        settings.separator and column.kind == schema.WORDS
    )
    if is_given or len(firsts) < _MOST_CELLS_SHOWN:
        return
    index = sample.header.index(column.name)
    cells = arrays.as_valid_text(arrays.as_text(take(sample.array(index), firsts))).to_pylist()
    for separator, typed in _SEPARATORS.items():
        lists = [cell.split(separator) for cell in cells if separator in cell]
        are_items = all(_ITEM.fullmatch(item) for items in lists for item in items)
        if 2 * len(lists) >= len(cells) and are_items and max(map(len, lists)) > 2:
            notices.note(
                f"Column {quoted(column.name)} holds cells such as {quoted(separator.join(lists[0]))}. "
                f"If those are lists of items, say --text {quoted(column.name)} --separator '{typed}'."
            )
            return


def _holds_dates(sample: Block, column: Column, groups: np.ndarray) -> bool:
    values, firsts = np.unique(groups, return_index=True)
    index = sample.header.index(column.name)
    texts = (arrays.cell_text(sample, row, index) for row in firsts[values > 0][:_MOST_DATES])
    return bool(values.any()) and all(map(times.is_date, texts))


def _is_set_only_on_clicks(counts: np.ndarray) -> bool:
    """Return whether the non-clicks all have one value, and too many clicks for chance have others."""
    totals = counts.sum(axis=0)
    others = totals - counts[counts[:, 0].argmax()]
    if totals.min() < _FEWEST_OF_A_CLASS or others[1] < _FEWEST_OF_A_CLASS or others[0]:
        return False
    return bool((totals[1] / totals.sum()) ** others[1] < _NEGLIGIBLE_CHANCE)


def _value_codes(column: Column, sample: Block) -> np.ndarray:
    """Return a small number for each row, which is equal where the values are, and 0 for none."""
    index = sample.header.index(column.name)
    if column.kind in (schema.BUCKET, schema.NUMERIC):
        numbers = parsing.raw_numbers(sample, index)
        return np.where(np.isnan(numbers), 0, np.unique(numbers, return_inverse=True)[1] + 1)
    whole_cells = dataclasses.replace(column, kind=schema.CATEGORICAL)
    return code_column(sample, whole_cells.as_input(index))[0]


def _predicts_label(counts: np.ndarray) -> bool:
    """Return whether a vote of the other rows in its group gets nearly every row's label right.

    `counts` has the non-clicks and clicks of each group. A tied vote is for a non-click.
    """
    non_clicks, clicks = counts.T
    right = [non_clicks[non_clicks > clicks].sum(), clicks[clicks - 1 > non_clicks].sum()]
    totals = counts.sum(axis=0)
    return bool(totals.min() >= _FEWEST_OF_A_CLASS and (right / totals).min() >= _LEAKING_ACCURACY)
