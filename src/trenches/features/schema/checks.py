"""Finds, from their first rows, the columns that are no features: the time, ids, dates and outcomes."""

import dataclasses
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from trenches.errors import DataError, quoted
from trenches.features.cells import arrays, parsing, times
from trenches.features.cells.coder import key_column
from trenches.features.cells.faults import Faults
from trenches.features.cells.numbering import numbered
from trenches.features.schema import roles, schema
from trenches.features.schema.schema import Column, Schema
from trenches.keys.column_names import normal_name
from trenches.limits import FEWEST_ROWS
from trenches.notices import Notices
from trenches.readers.block import Block, take
from trenches.settings import Settings

_FEWEST_CLICKS, _EXPECTED_NON_CLICKS = 10, 100
_FIRST_STAGE_ROWS = 8
_MOST_DATES = _MOST_CELLS_SHOWN = 20
ONLY_ON_CLICKS = "it is set only on clicked rows, so it is not known before the click"
_IS_PROPENSITY = "it is known only once the ad has been chosen"
_SEPARATORS = {each: each for each in "^|,;#~"} | {"\x02": r"\x02"}
_ITEM = re.compile(r" ?[\w.:=-]*")
_NOT_SET = ("", "0", "0.0", "false", "no", "none", "null", "nan", "na", "n/a")
_OF_THE_ROW = r"(event|impression|imp|request|log|logged|created|server|unix|epoch|report|date)?"
_TIME = re.compile(_OF_THE_ROW + r"(time|timestamp|ts|datetime|at)(utc|s|ms|us|ns)?")
_DATE = re.compile(_OF_THE_ROW + r"(date|day|dt|ds)")
_PROPENSITIES = schema.PROPENSITY, "propensity_score", "pscore"
_POSITION = re.compile(r"(^|[^a-z]|^ad)(position|pos|slot|rank)$")
# In a huge log these are all different at first, but come back and are worth learning.
_RECURRING = re.compile(
    r"user|device|cookie|visitor|customer|client|member|account|household|person|item|product|sku"
    r"|idfa|gaid|(^|[^a-z])(uid|ip|ifa|ad)([^a-z]|$)"
)


def without_non_features(
    known: Schema, fresh: Iterable[Column], sample: Block, settings: Settings, notices: Notices
) -> Schema:
    """Return the schema less those of the `fresh` columns that would teach nothing or mislead."""
    if known.stage and known.stage in sample.header:  # An id comes again in each stage.
        stages = parsing.raw_numbers(sample, sample.header.index(known.stage))
        sample = sample.select(np.flatnonzero(stages == 0)) if (stages == 0).any() else sample
    label = sample.header.index(known.label)
    is_clicked, rows = parsing.labels(sample, label, Faults(sample)) > 0, len(sample)
    if known.impressions:
        shown = sample.header.index(known.impressions)
        clicks, impressions = parsing.counts(sample, label, shown, Faults(sample))
        is_clicked, rows = clicks > 0, impressions.sum()
    used = sum(bool(each.is_feature and each.holds) for each in known.columns)
    for column in fresh:
        if not (column.is_feature and column.holds) or roles.is_named(column.name, settings):
            continue
        name = quoted(column.name)
        if used == 1:
            break
        if rows >= FEWEST_ROWS and not known.time and _is_the_time(column, sample, settings):
            known, used = _without(known, column, time=column.name), used - 1
            notices.note(f"Column {name} is taken as the time, so it is not a feature.")
            continue
        if column.in_numbers:
            _offer_role(column, known, sample, settings, notices)
        is_propensity = normal_name(column.name) in _PROPENSITIES
        reason = (
            _IS_PROPENSITY if is_propensity else _reason_to_leave_out(column, sample, is_clicked)
        )
        if reason and rows < FEWEST_ROWS and not is_propensity:
            notices.note(f"Column {name} may be no feature: {reason}. If so, say --ignore {name}.")
        elif reason:
            known = _without(known, column, ignored=(*known.ignored, column.name))
            used -= 1
            notices.note(
                f"Column {name} is left out: {reason}. To learn it anyway, say --{column.kind} {name}."
            )
    return known


def _offer_role(
    column: Column, known: Schema, sample: Block, settings: Settings, notices: Notices
) -> None:
    name, plain = quoted(column.name), normal_name(column.name)
    members = settings.of_members.values()
    can_have_role = not (known.sparse or any(each.normalize or each.hash_bits for each in members))
    if not known.position and can_have_role and _POSITION.search(plain):
        notices.note(
            f"If column {name} is where the ad was shown, which an auction does not know yet, "
            f"train a new model with --position {name}."
        )
    if known.stage or plain != schema.STAGE:
        return
    if _is_staged_by_join(column, known, sample):
        raise DataError(
            f"{sample.header.source}: these look like the rows of join --stages, and a model would "
            f"predict one stage and not the whole wait. Train a new model with --stage {name}"
            f"{'' if can_have_role else ', and without normalize or hash_bits'}. If that column is "
            f"an ordinary feature, say --{column.kind} {name}."
        )
    if can_have_role:
        notices.note(f"If these rows come from join --stages, say --stage {name}.")


def _is_staged_by_join(column: Column, known: Schema, sample: Block) -> bool:
    """Its column stands before the label. The log opens with stage 0, and the others come in turn."""
    index = sample.header.index(column.name)
    if index + 1 != sample.header.index(known.label) or len(sample) < _FIRST_STAGE_ROWS:
        return False
    stages = parsing.raw_numbers(sample, index)
    values, firsts = np.unique(stages, return_index=True)
    are_in_turn = (values == np.arange(len(values))).all() and (np.diff(firsts) > 0).all()
    return bool(are_in_turn and not stages[:_FIRST_STAGE_ROWS].any())


def _without(known: Schema, column: Column, **changes: Any) -> Schema:
    """Return the schema without a column and its crosses."""
    place = known.columns.index(column)
    kept = (cross for cross in known.crosses if place not in cross)
    crosses = tuple(tuple(part - (part > place) for part in cross) for cross in kept)
    columns = known.columns[:place] + known.columns[place + 1 :]
    return dataclasses.replace(known, columns=columns, crosses=crosses, **changes)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", normal_name(name))


def _is_the_time(column: Column, sample: Block, settings: Settings) -> bool:
    if not _TIME.fullmatch(_letters(column.name)) or column.has_items:
        return False
    index = sample.header.index(column.name)
    try:
        time_format = settings.time_format or times.find_format(sample, index)
    except DataError:
        return False
    seconds = times.seconds(sample, index, time_format, Faults(sample))
    return bool(np.mean(seconds > times.YEAR_1990) > 0.5)


def _reason_to_leave_out(column: Column, sample: Block, is_clicked: np.ndarray) -> str | None:
    index = sample.header.index(column.name)
    if column.has_items:
        array = sample.array(index)
        is_list = arrays.is_list(array.type)
        is_set = arrays.list_lengths(array) > 0 if is_list else np.ones(len(sample), bool)
        return ONLY_ON_CLICKS if _is_only_on_clicks(is_set, is_clicked) else None
    codes = _value_codes(column, sample)
    for row in np.flatnonzero(~is_clicked)[:1]:
        is_blank = not codes[row] or arrays.cell_text(sample, row, index).lower() in _NOT_SET
        if is_blank and _is_only_on_clicks((codes != codes[row]) & (codes > 0), is_clicked):
            return ONLY_ON_CLICKS
    filled = codes[codes > 0]
    if _is_the_date(column, sample, codes):
        return "it holds dates, and each day would bring a value that the model has never seen"
    is_distinct = len(filled) >= FEWEST_ROWS and np.bincount(filled).max() == 1
    may_recur = _RECURRING.search(normal_name(column.name))
    if is_distinct and column.kind == schema.CATEGORICAL and not may_recur:
        return f"like an id, it is different in each of the first {len(filled):,} rows that have it"
    return None


def _is_only_on_clicks(is_set: np.ndarray, is_clicked: np.ndarray) -> bool:
    rows, clicks = is_set.sum(), is_clicked.sum()
    if rows < _FEWEST_CLICKS or is_set[~is_clicked].any():
        return False
    # In rows that are sorted by label, a column that starts late proves nothing.
    changes = np.count_nonzero(is_clicked[1:] != is_clicked[:-1])
    expected = rows * (len(is_clicked) - clicks) / clicks
    return bool(changes >= _FEWEST_CLICKS and expected >= _EXPECTED_NON_CLICKS)


def _is_the_date(column: Column, sample: Block, codes: np.ndarray) -> bool:
    """Return whether a column holds the rows' own dates. A date of release, say, is a feature."""
    if _letters(column.name) == "hour":  # Stamps of the hour improve the held-out loss on Avazu.
        return False
    index, first = sample.header.index(column.name), int((codes > 0).argmax())
    if not codes[first] or not times.is_date(arrays.cell_text(sample, first, index)):
        return False
    values, firsts = np.unique(codes, return_index=True)
    texts = (arrays.cell_text(sample, row, index) for row in firsts[values > 0][:_MOST_DATES])
    if not all(map(times.is_date, texts)):
        return False
    is_in_order = np.count_nonzero(np.diff(codes)) < 2 * len(values)
    return bool(is_in_order or _DATE.fullmatch(_letters(column.name)))


def _value_codes(column: Column, sample: Block) -> np.ndarray:
    """Return a small number for each row, which is equal where the values are, and 0 for none."""
    index = sample.header.index(column.name)
    if column.kind in (schema.BUCKET, schema.NUMERIC):
        numbers = parsing.raw_numbers(sample, index)
        return np.where(np.isnan(numbers), 0, np.unique(numbers, return_inverse=True)[1] + 1)
    whole_cells = dataclasses.replace(column, kind=schema.CATEGORICAL)
    return numbered(key_column(sample, whole_cells.as_input(index))[0])[0]


def note_items(column: Column, sample: Block, settings: Settings, notices: Notices) -> None:
    """Suggest a separator for a column whose cells look like lists of items."""
    if not column.is_feature or column.holds != schema.TEXT:
        return
    distinct = np.unique(_value_codes(column, sample), return_index=True)[1]
    firsts = distinct[-_MOST_CELLS_SHOWN:]
    is_given = column.name in settings.categorical or (
        settings.separator and column.kind == schema.WORDS
    )
    if is_given or len(firsts) < _MOST_CELLS_SHOWN:
        return
    index = sample.header.index(column.name)
    cells = arrays.as_valid_text(arrays.as_text(take(sample.array(index), firsts))).to_pylist()
    # Names have spaces too, but they repeat.
    may_be_words = column.kind != schema.WORDS and 5 * len(distinct) > len(sample)
    for separator in [*_SEPARATORS, *[" "] * may_be_words]:
        lists = [cell.split(separator) for cell in cells if separator in cell]
        are_items = all(_ITEM.fullmatch(item) for items in lists for item in items)
        if 2 * len(lists) >= len(cells) and are_items and max(map(len, lists)) > 2:
            flag = f" --separator '{_SEPARATORS[separator]}'" if separator != " " else ""
            notices.note(
                f"Column {quoted(column.name)} holds cells such as {quoted(separator.join(lists[0]))}. "
                f"If those are lists of items, say --text {quoted(column.name)}{flag}."
            )
            return
