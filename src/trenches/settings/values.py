"""Parsers of settings' values, from Python, TOML or a flag. A ValueError says what was expected."""

import codecs
import contextlib
import math
import os
import re
from collections.abc import Callable, Iterable
from typing import Any

from trenches import limits

Parser = Callable[[Any], Any]


def text(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError("a non-empty text")
    return value.strip()


def switch(value: Any) -> bool:
    meaning = {"true": True, "yes": True, "false": False, "no": False}.get(str(value).lower())
    if meaning is None:
        raise ValueError("true or false")
    return meaning


def number(low: float, high: float) -> Parser:
    def parse(value: Any) -> float:
        try:
            parsed = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError, OverflowError):
            parsed = math.nan
        if not low <= parsed <= high:
            raise ValueError(f"a number from {low:g} to {high:g}")
        return parsed

    return parse


def whole(low: int, high: int = 2**53) -> Parser:
    def parse(value: Any) -> int:
        try:
            parsed = number(low, high)(value)
            if parsed.is_integer():
                return int(parsed)
        except ValueError:
            pass
        raise ValueError(f"a whole number from {low:,}" + (f" to {high:,}" if high < 2**53 else ""))

    return parse


def one_of(*choices: str) -> Parser:
    def parse(value: Any) -> str:
        choice = str(value).strip().lower()
        if choice not in choices:
            raise ValueError("one of " + ", ".join(map(repr, choices)))
        return choice

    return parse


def _items(value: Any) -> list[Any]:
    if isinstance(value, str):
        return [item for item in value.split(",") if item.strip()]
    if not isinstance(value, Iterable) or isinstance(value, dict):
        raise ValueError("a list")
    return list(value)


def names(value: Any) -> tuple[str, ...]:
    try:
        return tuple(text(item) for item in _items(value))
    except ValueError:
        raise ValueError("a list of column names") from None


def crosses(value: Any) -> tuple[tuple[str, ...], ...]:
    parsed = []
    for cross in _items(value):
        parts = cross.split(":") if isinstance(cross, str) else _items(cross)
        if len(parts) < 2 or not all(isinstance(part, str) for part in parts):
            raise ValueError("a list of crosses of two or three columns, such as 'country:ad'")
        parsed.append(tuple(part.strip() for part in parts))
    return tuple(parsed)


def spellings(value: Any) -> tuple[str, ...]:
    items = [value] if isinstance(value, int | float) else _items(value)
    if not all(isinstance(item, str | int | float) and str(item).strip() for item in items):
        raise ValueError("a list of texts or numbers, such as '?,-1'")
    return tuple(sorted({str(item).strip() for item in items}))


def some_of(*choices: str) -> Parser:
    return lambda value: tuple(sorted(set(map(one_of(*choices), _items(value)))))


def time_zone(value: Any) -> str:
    import zoneinfo

    name = str(value).strip().lower()
    if name == "utc":
        return "UTC"
    for known in zoneinfo.available_timezones() - {"localtime"}:
        if known.lower() == name:
            return known
    raise ValueError("the name of a time zone, such as 'Europe/Paris'")


def file_name(value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        raise ValueError("the name of a file")
    return text(str(value))


def separator(value: Any) -> str:
    r"""Take a name such as tab, an escape such as \x02 or \002, or the text itself."""
    by_name = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}
    if not isinstance(value, str) or not value:
        raise ValueError("a character or a short text, such as '^'")
    if escape := re.fullmatch(r"\\(?:(?:x|u00)([0-7][0-9a-fA-F])|([01][0-7]{2}))", value):
        return chr(int(escape[1], 16) if escape[1] else int(escape[2], 8))
    return by_name.get(value.lower(), value)


def delimiter(value: Any) -> str:
    character = separator(str(value) or "none")
    if len(character) != 1 or not character.isascii() or character in '"\r\n':
        raise ValueError("one ASCII character, or 'tab'")
    return character


def encoding(value: Any) -> str:
    try:
        "".encode(text(value))
    except (LookupError, ValueError):
        raise ValueError("the name of a text encoding, such as 'latin-1' or 'utf-16'") from None
    return codecs.lookup(value).name


def duration(value: Any) -> float:
    """Return the seconds in a duration such as 1h30m."""
    units = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}
    text = str(value).strip().lower()
    part = r"(\d+\.?\d*|\.\d+)\s*(ms|min|[smhd])\s*"
    if not re.fullmatch(f"({part})+", text) and text != "0":
        raise ValueError("a time with its unit, such as 500ms, 30s, 30m, 1h30m or 2d")
    return float(sum(float(amount) * units[unit] for amount, unit in re.findall(part, text)))


def durations(value: Any) -> tuple[float, ...]:
    """Return the seconds in each of some rising durations, such as 1h,6h,1d."""
    found = tuple(map(duration, str(value).split(",")))
    if found[0] <= 0 or list(found) != sorted(set(found)) or len(found) >= limits.STAGES:
        raise ValueError(f"under {limits.STAGES} times that rise from above 0, such as 1h,6h,1d")
    return found


def half_life(value: Any) -> int | str:
    """Return a number of rows, or a duration as it was spelled."""
    try:
        return whole(1)(value)
    except ValueError:
        with contextlib.suppress(ValueError):
            if 1 <= duration(value) <= 1e12:
                return "".join(str(value).lower().split())
    raise ValueError("a number of rows such as 500000, or a time of 1s or more such as 12h or 7d")


def or_none(parse: Parser) -> Parser:
    """Return a parser that also takes "none", since TOML has no null."""
    return lambda value: None if str(value).strip().lower() in ("none", "false") else parse(value)


def inclusion(value: Any) -> str:
    method, _, amount = str(value).strip().lower().partition(":")
    try:
        return f"{method}:{ {'bloom': whole(1, 255), 'poisson': number(1e-9, 1)}[method](amount) }"
    except (KeyError, ValueError):
        raise ValueError("bloom:N, with N from 1 to 255, or poisson:P, with P up to 1") from None
