"""A short cut from a few dicts to features, which spares them the fixed costs of a table.

It gives what the encoder gives, or nothing: whatever is odd or wrong is left to the encoder.
"""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import uint64

from trenches import limits
from trenches.features.crosses import Crosser
from trenches.features.rows import Features
from trenches.jit import inline, kernel
from trenches.jit.machine import load_byte, signed
from trenches.jit.text import Grid, find_any, is_blank, read_only, trimmed
from trenches.keys import canonical, feature_keys
from trenches.keys.column_names import normal_name
from trenches.keys.numbers import parse_number
from trenches.readers.block import Block, Header
from trenches.readers.objects import array_of
from trenches.readers.sources.dicts import DICTS, Row
from trenches.schema import schema
from trenches.schema.schema import INTERCEPT_SIGNAL, Column, Schema
from trenches.settings import Settings

# A row is spelled as its cells, each with an END. Each item of a list starts with an ITEM.
_END, _ITEM = 0, 1
_CATEGORY, _NUMBER_CATEGORY, _INTEGER_CATEGORY, _BUCKET, _NUMERIC, _WORDS = range(6)
_PLAIN = frozenset([str, int, float, bool])
_PLAIN_OR_NONE = _PLAIN | {type(None)}
_MOST_WORDS = 256
_MOST_SPELLINGS = 100_000
_ODD = -1


class _NotPlainError(Exception):
    pass


class DictHasher:
    """It reuses its buffers: the features are good until the next call."""

    def __init__(self, planned: Schema, settings: Settings) -> None:
        self.schema, self._settings = planned, settings
        self._intercept = settings.has_intercept
        self.largest = limits.HUGE_NUMBER
        """Numeric values from here on are left to the encoder, for its warning."""
        used = [(s, column) for s, column in enumerate(planned.columns, 1) if column.holds]
        used.sort(key=lambda each: each[1].kind == schema.WORDS)
        plan = [(_how_taken(column), signal, column.seed) for signal, column in used]
        self._plan = np.array(plan, np.uint64).reshape(-1, 3)
        self._blank = dict.fromkeys((column.name for _, column in used), "")
        self._form = "%s\0" * len(used)
        self._columns = {normal_name(name): name for name in self._blank}
        self._unsettled = {normal_name(planned.columns[place].name) for place in planned.unsettled}
        self._unused: set[Any] = set()
        self._crosser = Crosser.of(planned) if planned.crosses else None
        self._has_values = any(c.kind in (schema.NUMERIC, schema.WORDS) for _, c in used)
        self._out = Features.empty(0, 0, valued=True, traced=False)

    @property
    def names(self) -> list[str]:
        """Of the columns, in the order in which a row is spelled."""
        return list(self._blank)

    @classmethod
    def of_column(cls, column: Column, settings: Settings) -> "DictHasher":
        alone = Schema("", None, None, None, (column,), (), ())
        return cls(alone, Settings(buckets_per_octave=settings.buckets_per_octave))

    def column_keys(self, rows: Sequence[Row]) -> np.ndarray | None:
        """Each row's key in the only column, or MISSING."""
        ((wanted, name),) = self._columns.items()
        cells = [
            {name: row[name]}
            if name in row
            else {k: row[k] for k in row if normal_name(str(k)) == wanted}
            for row in rows
        ]
        text = self.spelled(cells, learning=False)
        if not text or (features := self.hash(text, len(rows), learning=False)) is None:
            return None
        lasts = features.keys[features.offsets[1:] - 1]
        return np.where(lasts == feature_keys.INTERCEPT, feature_keys.MISSING, lasts)

    def accept(self, row: Row) -> None:
        """Pass over the row's unknown keys from now on: the encoder has said that they are."""
        for key in row:
            if normal_name(str(key)) not in self.schema.known_names:
                self._pass_over(key)

    def _pass_over(self, key: Any) -> None:
        """Within bounds, since a server hears whatever its clients send."""
        if len(self._unused) < _MOST_SPELLINGS and len(str(key)) <= limits.NAME_BYTES:
            self._unused.add(key)

    def spelled(self, rows: Sequence[Row], learning: bool) -> bytes | None:
        try:
            text = "".join([self._spelled(row, learning) for row in rows])
            return (text if text.isascii() else unicodedata.normalize("NFC", text)).encode()
        except (_NotPlainError, ValueError, TypeError):
            return None

    def block(self, text: bytes, rows: int) -> Block:
        """Spelled rows as the encoder takes them."""
        header, places, width = Header(self._blank, DICTS), np.arange(rows) + 1, len(self._blank)
        if b"\1" not in text:
            data = np.frombuffer(text, np.uint8)
            bounds = read_only(np.append(-1, np.flatnonzero(data == _END)).astype(np.int32))
            firsts = np.arange(rows, dtype=np.int32) * width
            return Block(header, places, grid=Grid(data, bounds, firsts, 1))
        cells = [c.split("\1")[1:] if c[:1] == "\1" else c for c in text.decode().split("\0")[:-1]]
        return Block(header, places, arrays={i: array_of(cells[i::width]) for i in range(width)})

    def hash(self, text: bytes, rows: int, learning: bool) -> Features | None:
        data = np.frombuffer(text, np.uint8)
        if len(self._out.keys) <= len(data) + rows:
            self._out = Features.empty(0, 2 * (len(data) + rows), valued=True, traced=False)
        _, found, values, signals, _ = self._out
        offsets, settings = np.zeros(rows + 1, np.int64), self._settings
        size = _hash_rows(
            data, self._plan, self._intercept, settings.buckets_per_octave,
            self.largest if learning else limits.VALUE, offsets, found, values, signals,
        )  # fmt: skip
        if size == _ODD:
            return None
        values = values[:size] if self._has_values else None
        features = Features(offsets, found[:size], values, signals[:size])
        return self._crossed(features, self._crosser) if self._crosser else features

    def _crossed(self, base: Features, crosser: Crosser) -> Features | None:
        size = crosser.lengths(base).sum()
        if size > limits.FEATURES_IN_ROW:
            return None
        crossed = crosser.apply(base, int(size))[0]
        is_too_large = self._has_values and np.abs(crossed.values).max(initial=0) > limits.VALUE
        return None if is_too_large else crossed

    def _spelled(self, row: Row, learning: bool) -> str:
        cells = {**self._blank, **row}
        if len(cells) > len(self._blank):
            self._place_others(cells, learning)
        values = tuple(cells.values())
        types = set(map(type, values))
        if not types <= _PLAIN:
            if not types <= _PLAIN_OR_NONE:
                return self._with_lists(values)
            values = tuple(["" if value is None else value for value in values])
        text = self._form % values
        if "\1" in text:
            raise _NotPlainError
        return text

    def _with_lists(self, values: tuple[Any, ...]) -> str:
        cells = []
        for value in values:
            is_list = type(value) in (list, tuple)
            items = value if is_list else [value.item() if _is_numpy(value) else value]
            texts = ["" if item is None else str(item) for item in items]
            allowed = {str, int} if is_list else _PLAIN_OR_NONE
            if not set(map(type, items)) <= allowed or "\1" in "".join(texts):
                raise _NotPlainError
            cells.append("\1" * is_list + "\1".join(texts))
        return self._form % tuple(cells)

    def _place_others(self, cells: dict[Any, Any], learning: bool) -> None:
        """Move the values of keys that are spelled another way, and drop those of no feature."""
        for key in list(cells)[len(self._blank) :]:
            value = cells.pop(key)
            if key in self._unused and not (learning and self.schema.is_open):
                continue
            name = normal_name(str(key))
            if name in self._columns and cells[self._columns[name]] == "":
                cells[self._columns[name]] = value
            elif name in self._columns or name not in self.schema.known_names:
                raise _NotPlainError
            elif name not in self._unsettled:
                self._pass_over(key)
            elif learning and value is not None:
                raise _NotPlainError


def _is_numpy(value: Any) -> bool:
    return isinstance(value, np.integer | np.float64 | np.bool_ | np.str_)


def _how_taken(column: Column) -> int:
    if column.kind != schema.CATEGORICAL:
        return {schema.BUCKET: _BUCKET, schema.NUMERIC: _NUMERIC}.get(column.kind or "", _WORDS)
    held = {schema.INTEGERS: _INTEGER_CATEGORY, schema.FRACTIONS: _NUMBER_CATEGORY}
    return held.get(column.holds or "", _CATEGORY)


@inline
def _add_words(
    data: np.ndarray, at: int, stop: int, seed: uint64, out: np.ndarray, counts: np.ndarray
) -> int:
    is_list, size = at < stop and load_byte(data, at) == _ITEM, 0
    while at < stop:
        end = at
        while end < stop and not (data[end] == _ITEM if is_list else is_blank(data[end])):
            end += 1
        key, place = canonical.category_key(seed, data, at, end, False)[0], 0
        while place < size and out[place] != key:
            place += 1
        if place == _MOST_WORDS:
            return _ODD
        if place < size:
            counts[place] += 1
        elif key != feature_keys.MISSING:
            out[size], counts[size], size = key, 1.0, size + 1
        at = end + 1
    return size


@inline
def _add_number(
    data: np.ndarray, start: int, stop: int, largest: float, values: np.ndarray, at: int
) -> int:
    start, stop = trimmed(data, start, stop)
    if start == stop or canonical.is_null_word(data, start, stop):
        return 0
    values[at], is_number = parse_number(data, start, stop)
    return 1 if is_number and abs(values[at]) < largest else _ODD


@kernel
def _hash_rows(
    data: np.ndarray,
    plan: np.ndarray,
    intercept: bool,
    per_octave: int,
    largest: float,
    offsets: np.ndarray,
    out: np.ndarray,
    values: np.ndarray,
    signals: np.ndarray,
) -> int:
    at = start = 0
    for row in range(len(offsets) - 1):
        out[at], values[at], signals[at] = feature_keys.INTERCEPT, 1.0, INTERCEPT_SIGNAL
        at += intercept
        for column in range(len(plan)):
            how, seed = signed(plan[column, 0]), plan[column, 2]
            stop = find_any(data, start, _END, _END, _END)
            if how == _WORDS:
                added = _add_words(data, start, stop, seed, out[at:], values[at:])
            elif load_byte(data, start) == _ITEM:
                added = _ODD
            elif how == _NUMERIC:
                added = _add_number(data, start, stop, largest, values, at)
                out[at], added = (
                    feature_keys.numeric_key(seed),
                    added * (added < 0 or values[at] != 0),
                )
            elif how == _BUCKET:
                added = _add_number(data, start, stop, limits.VALUE, values, at)
                out[at], values[at] = feature_keys.bucket_key(seed, values[at], per_octave), 1.0
            else:
                key, form = canonical.category_key(seed, data, start, stop, how != _CATEGORY)
                is_odd = form == canonical.INEXACT or (
                    form == canonical.FRACTION and how == _INTEGER_CATEGORY
                )
                out[at], values[at], added = (
                    key,
                    1.0,
                    _ODD if is_odd else int(key != feature_keys.MISSING),
                )
            if added == _ODD:
                return _ODD
            for i in range(added):
                signals[at + i] = plan[column, 1]
            at, start = at + added, stop + 1
        offsets[row + 1] = at
    return at if start == len(data) else _ODD
