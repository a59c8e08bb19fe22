"""JSON Lines through the standard parser, one line at a time: slow, but it takes any mix of types."""

import functools
import json
from typing import Any

from trenches import limits
from trenches.errors import quoted
from trenches.keys.column_names import normal_name
from trenches.readers.formats.json_bulk import Lines
from trenches.readers.objects import valid_text

_TOO_DEEP = f"values are nested deeper than the limit of {limits.JSON_LEVELS} levels."
# An object is a tuple of its pairs, so that a repeated key is seen.
_decode = json.JSONDecoder(object_pairs_hook=tuple).decode


class _BadRow(Exception):
    pass


def parse_exactly(lines: Lines) -> tuple[dict[str, dict[int, Any]], dict[int, str]]:
    """Return each column's values by their row, and what is wrong with each bad line."""
    columns: dict[str, tuple[str, dict[int, Any]]] = {}
    faults: dict[int, str] = {}
    parents: set[str] = set()
    normalised, data = functools.cache(normal_name), lines.data.data
    for row, (start, stop) in enumerate(
        zip(lines.starts.tolist(), lines.stops.tolist(), strict=True)
    ):
        cells: dict[str, tuple[str, Any]] = {}
        try:
            for name, value in _cells(_object(str(data[start:stop], "utf-8")), "", 1, parents):
                if (key := normalised(name)) in cells:
                    raise _BadRow(f"the key {quoted(name)} is there twice, ignoring case.")
                cells[key] = name, value
        except _BadRow as fault:
            faults[int(lines.numbers[row])] = str(fault)
            continue
        for key, (name, value) in cells.items():
            if key not in columns:
                columns[key] = valid_text(name), {}
            if value is not None:
                columns[key][1][row] = value
        if len(columns) > limits.COLUMNS + len(parents):
            break  # The header refuses them.
    # A null that stands for an absent object is not a column.
    return {name: found for name, found in columns.values() if found or name not in parents}, faults


def _object(line: str) -> tuple[tuple[str, Any], ...]:
    try:
        pairs = _decode(line)
    except json.JSONDecodeError as error:
        problem = error.msg.removesuffix(" at").removesuffix(" starting")
        found = f", at {quoted(line[error.pos :], 20)}" if line[error.pos :] else ""
        raise _BadRow(f"not valid JSON at character {error.colno}: {problem}{found}.") from None
    except RecursionError:
        raise _BadRow(_TOO_DEEP) from None
    except ValueError:
        raise _BadRow("a number has too many digits.") from None
    if not isinstance(pairs, tuple):
        raise _BadRow('each line must be a JSON object, such as {"click": 1, "ad": "a"}.')
    return pairs


def _cells(
    pairs: tuple[tuple[str, Any], ...], prefix: str, depth: int, parents: set[str]
) -> list[tuple[str, Any]]:
    if depth > limits.JSON_LEVELS:
        raise _BadRow(_TOO_DEEP)
    cells = []
    for key, value in pairs:
        name = prefix + key.strip()
        if type(value) is tuple:
            parents.add(name)
            cells += _cells(value, name + ".", depth + 1, parents)
        else:
            cells.append((name, _item(value, depth + 1) if type(value) is list else value))
    return cells


def _item(value: Any, depth: int) -> Any:
    """Return a list, or an item of one, with its objects as dicts."""
    if not isinstance(value, list | tuple):
        return value
    if depth > limits.JSON_LEVELS:
        raise _BadRow(_TOO_DEEP)
    if isinstance(value, list):
        return [_item(each, depth + 1) for each in value]
    return {key: _item(each, depth + 1) for key, each in sorted(value, key=lambda pair: pair[0])}
