"""Converts Python values of mixed types to one Arrow array, without changing what any means."""

import decimal
import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from trenches import limits
from trenches.readers.block import LargeFloat

EXACT_IN_FLOAT = 2**53
LISTS = (list, tuple, set, frozenset, np.ndarray)
ItemsIn = Callable[[str], list[str]]
_MISSING_TYPES = ("NAType", "NaTType", "datetime64", "timedelta64")


def words_in(text: str) -> list[str]:
    return [word.decode() for word in text.encode().split()]


def array_of(values: Sequence[Any], items_in: ItemsIn | None = words_in) -> pa.Array:
    """Return an array of numbers or booleans where that is exact, and otherwise of text.

    Beside lists, `items_in` makes one of each single value. With None, lists are text.
    """
    kinds = set(map(type, values)) - {type(None)}
    if items_in and any(issubclass(kind, LISTS) for kind in kinds):
        return _lists(values, items_in)
    try:
        if kinds <= {str}:
            return pa.array(values, pa.string())
        if kinds in ({int}, {bool}, {float}, {bytes}):
            return pa.array(values)
        if kinds == {int, float}:
            return pa.array(values, pa.float64())  # Refuses an integer that it would round.
    except (pa.ArrowException, OverflowError, UnicodeEncodeError):
        pass
    return pa.array([text_of(value) for value in values], pa.string())


def nested_array(values: Sequence[Any], items_in: ItemsIn, depth: int = 1) -> pa.Array | None:
    """Return dicts as an array of structs, and lists of pairs as one of maps. Else return None."""
    filled = (v for v in values if v is not None and not (isinstance(v, LISTS) and len(v) == 0))
    first = next(filled, None)
    try:
        if isinstance(first, Mapping):
            return _structs(values, items_in, depth)
        if isinstance(first, list | np.ndarray) and len(first) and _as_pair(first[0]):
            pairs = [None if v is None else [_as_pair(each) for each in v] for v in values]
            records = [p and [{"key": key, "value": cell} for key, cell in p] for p in pairs]
            return pa.array(records)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeEncodeError):
        pass
    return None


def _structs(values: Sequence[Any], items_in: ItemsIn, depth: int) -> pa.Array | None:
    """Arrow's own conversion fails if a key's values differ in type."""
    is_null = [not isinstance(v, Mapping) for v in values]
    others = itertools.compress(values, is_null)
    if depth > limits.JSON_LEVELS or any(text_of(each) is not None for each in others):
        return None
    fields = {}
    for key, own in _by_key(values).items():
        nested = nested_array(own, items_in, depth + 1)
        if nested is None and all(each is None for each in own):
            nested = pa.nulls(len(own))
        fields[valid_text(key)] = array_of(own, items_in) if nested is None else nested
    if not fields:
        return pa.nulls(len(values), pa.struct([]))
    return pa.StructArray.from_arrays(list(fields.values()), list(fields), mask=pa.array(is_null))


def _by_key(values: Sequence[Any]) -> dict[str, list[Any]]:
    dicts = [each if isinstance(each, Mapping) else {} for each in values]
    keys = dict.fromkeys(itertools.chain.from_iterable(dicts))
    return {str(key): [each.get(key) for each in dicts] for key in keys}


def _as_pair(item: Any) -> Any:
    if isinstance(item, Mapping) and list(item) == ["key", "value"]:
        return tuple(item.values())
    return item if isinstance(item, tuple) and len(item) == 2 else None


def valid_text(text: str) -> str:
    """Return the text with lone surrogates escaped: JSON and Python allow them, and UTF-8 does not."""
    return text.encode(errors="backslashreplace").decode()


def text_of(value: Any) -> str | None:
    """Return a value as a delimited file would hold it, or None if it is missing."""
    if value is None or (isinstance(value, float | np.floating) and np.isnan(value)):
        return None
    if type(value).__name__ in _MISSING_TYPES and str(value) in ("<NA>", "NaT"):
        return None
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, dict | list):
        value = json.dumps(
            value, ensure_ascii=False, separators=(",", ":"), default=str, skipkeys=True
        )
    if isinstance(value, int) and value.bit_length() > 64:
        value = decimal.Decimal(value)  # `str` refuses an integer of thousands of digits.
    return valid_text(str(value))


def large_floats(columns: Mapping[str, Sequence[Any]], places: np.ndarray) -> list[LargeFloat]:
    """Return where floats are too large to be ids. An array of text could not tell."""
    found = []
    for name, values in columns.items():
        kinds = set(map(type, values)) - {type(None)}
        if kinds <= {str, int, bool} or kinds == {float}:
            continue
        if dict in kinds and name.count(".") < limits.JSON_LEVELS:
            inner = {f"{name.strip()}.{key.strip()}": own for key, own in _by_key(values).items()}
            found += large_floats(inner, places)
        for row, value in enumerate(values):
            if isinstance(value, np.ndarray):  # Slow to look through, and its type is kept.
                continue
            is_list = isinstance(value, LISTS)
            if any(map(is_large_float, items_of(value))) if is_list else is_large_float(value):
                found.append(LargeFloat(int(places[row]), name, is_list))
    return found


def is_large_float(value: Any) -> bool:
    return isinstance(value, float) and abs(value) > EXACT_IN_FLOAT


def _lists(values: Sequence[Any], items_in: ItemsIn) -> pa.Array:
    rows = [items_of(v) if isinstance(v, LISTS) else _single(v, items_in) for v in values]
    offsets = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    items = array_of(list(itertools.chain.from_iterable(rows)), None)
    return pa.ListArray.from_arrays(offsets, items, mask=pa.array([v is None for v in values]))


def _single(value: Any, items_in: ItemsIn) -> Sequence[Any]:
    """Return the items of a value that is no list. A number stays one, as in a vector."""
    items = items_in(text_of(value) or "")
    is_kept = type(value) in (int, float) and len(items) == 1 and not is_large_float(value)
    return [value] if is_kept else items


def items_of(value: Any) -> Sequence[Any]:
    """Return the items of one of the LISTS."""
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return value.ravel().tolist() if isinstance(value, np.ndarray) else value
