"""Writes a few dicts as the text of a small block, which spares them the fixed costs of Arrow.

The block is coded like any other. Where a value is unusual or wrong this gives None, and the caller
reads the dicts as a source, which says what is wrong.
"""

import operator
import unicodedata
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from trenches import limits
from trenches.features.cells import cell_keys
from trenches.features.cells.coder import CellCoder, row_keys
from trenches.features.cells.respelling import Respelling
from trenches.features.cells.rows import FeatureNames, FeatureRows
from trenches.features.cells.spaces import has_odd_spaces
from trenches.features.crosses import Crosser, no_names
from trenches.features.schema.schema import LISTS, WEIGHTED_ITEMS, WORDS, Column, Schema
from trenches.jit import kernel
from trenches.jit.machine import match_64_bytes
from trenches.jit.text import Grid, list_matches, read_only
from trenches.keys.column_names import normal_name
from trenches.readers.sources.dicts import Row
from trenches.settings import Settings

_PLAIN = frozenset([str, int, float, bool])
_PLAIN_OR_NONE = _PLAIN | {type(None)}
_MOST_UNUSED_KEYS = 100_000

NamedRows = tuple[FeatureRows, FeatureNames]


class _NotPlainError(Exception):
    pass


class _EmptyGrid(NamedTuple):
    bounds: np.ndarray
    read_only_bounds: np.ndarray
    firsts: np.ndarray

    def filled(self, text: bytes) -> Grid | None:
        """Return the grid of a text, or None if that has the wrong number of cells."""
        data = np.frombuffer(text, np.uint8)
        fits = _find_ends(data, self.bounds) == len(self.bounds) - 1
        return Grid(data, self.read_only_bounds, self.firsts, 1) if fits else None


class DictCoder:
    """For one thread at a time. In its text a byte 0 ends each cell, and 1 starts a list's item."""

    def __init__(
        self,
        schema: Schema,
        settings: Settings,
        by: Column | None = None,
        only: Collection[str] | None = None,
    ) -> None:
        """`by` is a column to slice by. Rows that have a context hold `only` the named columns."""
        self.schema, self._settings = schema, settings
        used = [(signal, c) for signal, c in enumerate(schema.columns, 1) if c.holds]
        used = [(signal, c) for signal, c in used if only is None or c.name in only]
        self.columns = [column for _, column in used]
        """In the order of a row's cells."""
        per_octave = settings.buckets_per_octave
        self._coder = CellCoder(
            [column.as_input(place, signal) for place, (signal, column) in enumerate(used)],
            schema.name_prefixes, per_octave, settings.has_intercept and only is None, True,
        )  # fmt: skip
        self._slicer, places = None, {normal_name(c.name): n for n, c in enumerate(self.columns)}
        if by and (normal_name(by.name) in places or only is None or by.name in only):
            place = places.get(normal_name(by.name), len(used))
            self.columns[place : place + 1] = [by]
            self._slicer = CellCoder([by.as_input(place)], ["", ""], per_octave, False, True)
        self.names = [column.name for column in self.columns]
        self._takes_lists = [column.kind == WORDS for column in self.columns]
        self._has_words = any(self._takes_lists)
        self._blank, self._form = dict.fromkeys(self.names, ""), "%s\0" * len(self.names)
        self._columns = {normal_name(name): name for name in self.names}
        self._unsettled = {normal_name(schema.columns[place].name) for place in schema.unsettled}
        self._parents = {name.partition(".")[0] for name in schema.known_names if "." in name}
        self._unused: set[Any] = set()
        self._crosser = Crosser.of(schema) if schema.crosses else None
        self._borrowed = None
        if self._crosser and only is not None:
            is_own = np.isin(np.arange(1 + len(schema.columns)), [signal for signal, _ in used])
            self._crosser, self._borrowed = self._crosser.beside_context(is_own)
        self.has_self_cross = any(len(set(parts)) < len(parts) for parts in schema.crosses)
        self._room = self._room_for(1)
        self._respelling = Respelling(schema.reads, settings.missing)
        self.has_missing_spellings = bool(settings.missing)
        self._missing = [each.encode() for each in self._respelling.missing]
        self._has_spellings = schema.reads.reads_spellings
        self._has_lists = self._has_spellings and any(c.holds == LISTS for c in self.columns)
        # A row is often predicted and then learned, so the last one is kept.
        self._last: tuple[list[Any], list[Any], tuple[bytes, FeatureRows]] | None = None

    @staticmethod
    def can_code(schema: Schema, settings: Settings) -> bool:
        """Return whether the model's cells are coded as they stand, with nothing worked out first."""
        if any(column.pad or column.holds == WEIGHTED_ITEMS for column in schema.columns):
            return False
        return not (schema.sparse or schema.has_vectors or settings.calendar or settings.separator)

    def derived(self, by: Column | None, only: Collection[str] | None = None) -> "DictCoder":
        """Return another coder of the model, which passes over the same unknown keys."""
        coder = DictCoder(self.schema, self._settings, by, only)
        coder._unused = self._unused
        return coder

    def can_pass_over(self, key: str) -> bool:
        return normal_name(key) not in self._parents

    def accept(self, row: Row) -> None:
        """Pass over the row's unknown keys from now on, since the user has been told of them."""
        for key in row:
            name = normal_name(str(key))
            if name not in self.schema.known_names and self.can_pass_over(str(key)):
                self._pass_over(key)

    def _pass_over(self, key: Any) -> None:
        # Within bounds, since a server hears whatever its clients send.
        if len(self._unused) < _MOST_UNUSED_KEYS and len(str(key)) <= limits.NAME_BYTES:
            self._unused.add(key)

    def as_text(self, rows: Sequence[Row], learning: bool) -> bytes | None:
        try:
            if len(rows) == 1:
                text = self._row_text(rows[0], learning)
            else:
                text = "".join([self._row_text(row, learning) for row in rows])
            return (text if text.isascii() else unicodedata.normalize("NFC", text)).encode()
        except (_NotPlainError, ValueError, TypeError):
            return None

    def code_dict(self, row: Row) -> tuple[bytes, FeatureRows] | None:
        """Return the text and features of one row that is plain enough to learn."""
        keys, values, last = list(row), list(row.values()), self._last
        # Values are compared by identity, since 1 equals True.
        if last and keys == last[0] and all(map(operator.is_, values, last[1])):
            return last[2]
        if (text := self.as_text([row], True)) and (coded := self.code(text, 1, True)):
            if not self._has_words or _PLAIN_OR_NONE.issuperset(map(type, values)):  # Lists change.
                self._last = keys, values, (text, coded)
            return text, coded
        return None

    def code(self, text: bytes, rows: int, learning: bool) -> FeatureRows | None:
        grid = self.grid_of(text, rows)
        base = grid and self.uncrossed(grid, learning)
        return base and self.crossed(base)

    def grid_of(self, text: bytes, rows: int) -> Grid | None:
        """Return the cells of a text. They are good until the next call."""
        if len(self._room.firsts) != rows:
            self._room = self._room_for(rows)
        if self._has_lists and b"[" in text:
            return None
        if self._has_spellings and not text.isascii() and has_odd_spaces(np.frombuffer(text, "u1")):
            return None
        return self._filled(self._room, text)

    def uncrossed(self, grid: Grid, learning: bool = False) -> FeatureRows | None:
        features, _, problems = self._coder.code(len(grid.firsts), grid, {})
        # To be learned, a huge value must be checked.
        is_wrong = problems and (learning or any(p.problem != cell_keys.HUGE for p in problems))
        stage = self.schema.stage_signal  # A stage must be checked too.
        has_stage = stage and (learning or (features.signals == stage).any())
        return None if is_wrong or has_stage else features

    def crossed(self, base: FeatureRows, context: FeatureRows | None = None) -> FeatureRows | None:
        """Return the rows with their crosses, those with an uncrossed `context` among them."""
        if self._crosser is None:
            return base
        if context and self._borrowed is not None:
            context = context.only(np.flatnonzero(self._borrowed[context.signals]))
        crossed = self._crossed(base.with_context(context) if context else base, no_names)
        return crossed[0] if crossed else None

    @property
    def has_slices(self) -> bool:
        return self._slicer is not None

    def slice_keys(self, grid: Grid) -> np.ndarray | None:
        """Return the key of each row's slice, MISSING if it has none. None if a cell is odd."""
        assert self._slicer
        features, _, problems = self._slicer.code(len(grid.firsts), grid, {})
        return None if problems else row_keys(features)

    def names_of(self, keys: np.ndarray, text: bytes) -> tuple[np.ndarray, pa.Array]:
        """Return some keys of rows that `code` took, each once, and their names. For any thread."""
        rows = text.count(0) // len(self.names)
        grid = self._filled(self._room_for(rows), text)
        coded = self._crossed(*self._coder.code(rows, grid, {})[:2])
        assert coded
        keys, places, _ = np.intersect1d(coded[0].keys, keys, return_indices=True)
        return keys, coded[1](places)

    def _filled(self, room: _EmptyGrid, text: bytes) -> Grid | None:
        grid = room.filled(text)
        for spelling in self._missing:
            if spelling[:1] in text and spelling in text:  # One byte is found far sooner.
                return grid and self._respelling.blanked(grid, np.arange(len(self.names)))
        return grid

    def _room_for(self, rows: int) -> _EmptyGrid:
        bounds = np.full(rows * len(self.names) + 1, -1, np.int32)
        firsts = np.arange(rows, dtype=np.int32) * len(self.names)
        return _EmptyGrid(bounds, read_only(bounds), firsts)

    def _crossed(self, base: FeatureRows, names: FeatureNames) -> NamedRows | None:
        crosser = self._crosser
        if crosser is None:
            return base, names
        size = crosser.lengths(base).sum()
        if size > limits.FEATURES_IN_ROW:
            return None
        crossed = crosser.apply(base, names, int(size))[:2]
        return None if np.abs(crossed[0].values).max(initial=0) > limits.VALUE else crossed

    def _row_text(self, row: Row, learning: bool) -> str:
        cells = {**self._blank, **row}
        if len(cells) > len(self._blank):
            self._place_others(cells, learning)
        values = tuple(cells.values())
        if not _PLAIN.issuperset(map(type, values)):
            if not _PLAIN_OR_NONE.issuperset(map(type, values)):
                return self._with_lists(values)
            values = tuple(["" if value is None else value for value in values])
        text = self._form % values
        if "\1" in text:
            raise _NotPlainError
        return text

    def _with_lists(self, values: tuple[Any, ...]) -> str:
        cells = []
        for value, takes_lists in zip(values, self._takes_lists, strict=True):
            is_list = takes_lists and type(value) in (list, tuple)
            items = value if is_list else [value.item() if _is_numpy(value) else value]
            texts = ["" if item is None else str(item) for item in items]
            allowed = {str, int} if is_list else _PLAIN_OR_NONE
            if not set(map(type, items)) <= allowed or "\1" in "".join(texts):
                raise _NotPlainError
            cells.append("\1".join(["", *texts] if is_list else texts))
        return self._form % tuple(cells)

    def _place_others(self, cells: dict[Any, Any], learning: bool) -> None:
        """Move the values of keys that differ in case or spaces, and drop those of no feature."""
        for key in list(cells)[len(self._blank) :]:
            value = cells.pop(key)
            name = normal_name(str(key))
            is_unused = key in self._unused and name not in self._columns
            if is_unused and not (learning and self.schema.is_open):
                continue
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


@kernel
def _find_ends(data: np.ndarray, bounds: np.ndarray) -> int:
    """Note where the cells end, from `bounds[1]` on, and return how many there are."""
    count = start = 0
    while start + 64 <= len(data) and count + 64 < len(bounds):
        count = list_matches(match_64_bytes(data, start, 0), start, bounds[1:], count, 16)
        start += 64
    for at in range(start, len(data)):
        if count + 1 < len(bounds):
            bounds[np.uint64(count + 1)] = at
        count += data[at] == 0
    return count
