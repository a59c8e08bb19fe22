"""Converts Python values of mixed types to one Arrow array, without changing what any means."""

import decimal
import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

EXACT_IN_FLOAT = 2**53
LISTS = (list, tuple, set, frozenset, np.ndarray)
_MISSING_TYPES = ("NAType", "NaTType", "datetime64", "timedelta64")


def array_of(values: Sequence[Any], may_nest: bool = True) -> pa.Array:
    """Return an array of numbers or booleans where that is exact, and otherwise of text."""
    kinds = set(map(type, values)) - {type(None)}
    if may_nest and any(issubclass(kind, LISTS) for kind in kinds):
        return _lists(values)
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


def nested_array(values: Sequence[Any]) -> pa.Array | None:
    """Return dicts as an array of structs, and lists of pairs as one of maps. Else return None."""
    filled = (v for v in values if v is not None and not (isinstance(v, LISTS) and len(v) == 0))
    first = next(filled, None)
    try:
        if isinstance(first, Mapping):
            return pa.array(values, from_pandas=True)
        if isinstance(first, list | np.ndarray) and len(first) and _as_pair(first[0]):
            pairs = [None if v is None else [_as_pair(each) for each in v] for v in values]
            records = [p and [{"key": key, "value": cell} for key, cell in p] for p in pairs]
            return pa.array(records)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeEncodeError):
        pass
    return None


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


def _lists(values: Sequence[Any]) -> pa.Array:
    rows = [items_of(value) for value in values]
    offsets = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    items = array_of(list(itertools.chain.from_iterable(rows)), may_nest=False)
    return pa.ListArray.from_arrays(offsets, items, mask=pa.array([v is None for v in values]))


def items_of(value: Any) -> Sequence[Any]:
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if isinstance(value, np.ndarray):
        return value.ravel().tolist()
    if isinstance(value, str):  # As it would be split in a block that had no lists.
        return [word.decode() for word in valid_text(value).encode().split()]
    return value if isinstance(value, list | tuple) else [] if value is None else [value]
