"""JSON through the standard library, for whatever the scanner gives up on. It says what is wrong."""

import json
from collections.abc import Iterable
from typing import Any

from trenches import limits
from trenches.errors import quoted
from trenches.keys.column_names import normal_name
from trenches.readers.objects import valid_text

Path = tuple[str, ...]
"""The keys that lead to a value, from the outermost object in."""
Pairs = tuple[tuple[str, Any], ...]
"""An object. A dict would hide a repeated key."""

TOO_DEEP = f"values are nested deeper than the limit of {limits.JSON_LEVELS} levels."
_decode = json.JSONDecoder(object_pairs_hook=tuple).decode


class BadJsonError(Exception):
    pass


def parse(text: bytes) -> Any:
    """Return a JSON value, with each object as its `Pairs`."""
    try:
        return _decode(text.decode())
    except json.JSONDecodeError as error:
        problem = error.msg.removesuffix(" at").removesuffix(" starting")
        rest = error.doc[error.pos :]
        found = f", at {quoted(rest, 20)}" if rest else ""
        reason = f"not valid JSON at character {error.pos + 1}: {problem}{found}."
    except RecursionError:
        reason = TOO_DEEP
    except UnicodeDecodeError:
        reason = "not valid JSON: it is not UTF-8."
    except ValueError:
        reason = "a number has too many digits."
    raise BadJsonError(reason)


def name_of(path: Path) -> str:
    return valid_text(".".join(key.strip() for key in path))


class Columns:
    """The values of some lines, each an object, by column."""

    def __init__(self, lines: Iterable[bytes], objects: set[str]) -> None:
        """`objects` are the normalised names that have held an object. It adds to them."""
        self.faults: dict[int, str] = {}
        """What is wrong with each bad row."""
        self.paths: dict[Path, str] = {}
        """The normalised name for each path that was met."""
        self._found: dict[str, tuple[str, dict[int, Any]]] = {}
        self._objects = objects
        for row, line in enumerate(lines):
            try:
                self._add(row, parse(line))
            except BadJsonError as fault:
                self.faults[row] = str(fault)
            if len(self._found) > limits.COLUMNS + len(self._objects):
                break  # The header refuses them.
        found = self._found.items()
        self.values = {name: own for key, (name, own) in found if own or key not in self._objects}
        """By name, then by row. A null that stands for an absent object is not a column."""

    def _add(self, row: int, pairs: Any) -> None:
        if type(pairs) is not tuple:
            raise BadJsonError('each line must be a JSON object, such as {"click": 1, "ad": "a"}.')
        cells: dict[str, tuple[Path, Any]] = {}
        self._flatten(pairs, (), cells)
        for key, (path, value) in cells.items():
            if key not in self._found:
                self._found[key] = name_of(path), {}
            if value is not None:
                self._found[key][1][row] = value

    def _flatten(self, pairs: Pairs, outer: Path, cells: dict[str, tuple[Path, Any]]) -> None:
        if len(outer) >= limits.JSON_LEVELS:
            raise BadJsonError(TOO_DEEP)
        for key, value in pairs:
            path = (*outer, key)
            name = self.paths.get(path) or self.paths.setdefault(path, normal_name(name_of(path)))
            if type(value) is tuple:
                self._objects.add(name)
                self._flatten(value, path, cells)
            elif name in cells:
                raise BadJsonError(
                    f"the key {quoted(name_of(path))} is there twice, ignoring case."
                )
            else:
                cells[name] = path, _item(value, len(path)) if type(value) is list else value


def _item(value: Any, depth: int) -> Any:
    """Return a list, or an item of one, with its objects as dicts."""
    if not isinstance(value, list | tuple):
        return value
    if depth >= limits.JSON_LEVELS:
        raise BadJsonError(TOO_DEEP)
    if isinstance(value, list):
        return [_item(each, depth + 1) for each in value]
    return {key: _item(each, depth + 1) for key, each in sorted(value, key=lambda pair: pair[0])}
