"""Adds the columns that an input does not hold itself: the parts of structs and maps, and the calendar."""

import dataclasses
import fnmatch
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import types

from trenches import limits
from trenches.cells import arrays, calendar
from trenches.cells.respelling import in_usual_type
from trenches.cells.vectors import is_spark_vector
from trenches.errors import DataError, Place, quoted
from trenches.jit.text import Grid
from trenches.keys.column_names import normal_name
from trenches.readers import scattered
from trenches.readers.block import Block, Header, take
from trenches.readers.tables import rows_in_block
from trenches.settings import Settings


class _Cells(NamedTuple):
    """A column that few rows fill."""

    rows: np.ndarray
    texts: pa.Array
    """Of all its map's values."""
    places: np.ndarray


class DerivedColumns:
    """For the blocks of one input, in order. A map's key stays a column once it has been seen."""

    def __init__(self, settings: Settings) -> None:
        self._ignored = list(map(normal_name, settings.ignore))
        self._calendar = list(map(calendar.column_name, settings.calendar))
        self._keys: dict[str, dict[str, str]] = {}
        """By map: its keys so far, by their normalised names."""
        self._last: tuple[Header, list[str], Header] | None = None

    def pieces(self, block: Block) -> Iterator[Block]:
        """Yield the block with its derived columns, cut up if its maps have very many keys."""
        used = (
            a
            for i, a in block.arrays.items()
            if types.is_nested(a.type) and self._is_used(block.header.names[i])
        )
        keys = max(sum(map(_count_keys, used)), sum(map(len, self._keys.values())))
        step = 2 * rows_in_block(keys) if keys else len(block)
        if step >= len(block):
            yield self.added(block)
        else:
            yield from (
                self.added(block.select(slice(at, at + step))) for at in range(0, len(block), step)
            )

    def added(self, block: Block) -> Block:
        own, found, faults = block.header, dict[str, pa.Array | _Cells](), dict(block.faults)
        parents = dict(own.parents)
        for index, array in block.arrays.items():
            if types.is_nested(array.type) and (name := own.names[index]) not in parents:
                found |= dict(self._parts(name, array, block, parents, faults, 1))
        # The encoder fills these in. Until then, they only need to look like categories.
        for name in () if own.sparse else self._calendar:
            if name not in own:
                found[name] = pa.repeat(pa.scalar("-"), len(block))
        if not found and not parents:
            return block
        if not self._last or self._last[0] is not own or self._last[1] != [*found, *parents]:
            names, is_open = [*own.names, *found], own.is_open or any(parents.values())
            header = Header(
                names, own.source, is_open, None, len(names) - own.stored, parents, own.is_table
            )
            self._last = own, [*found, *parents], header
        columns = dict(enumerate(found.values(), len(own.names)))
        cells = {column: each for column, each in columns.items() if isinstance(each, _Cells)}
        if cells:
            block = block.with_grid(_grid_of(cells, (len(block), len(self._last[2].names))))
        widened = block.with_arrays({n: each for n, each in columns.items() if n not in cells})
        return dataclasses.replace(widened, header=self._last[2], faults=faults)

    def _is_used(self, name: str) -> bool:
        return bool(name) and not any(
            fnmatch.fnmatchcase(normal_name(name), p) for p in self._ignored
        )

    def _parts(
        self,
        name: str,
        array: pa.Array,
        block: Block,
        parents: dict[str, bool],
        faults: dict[int, str],
        depth: int,
    ) -> Iterator[tuple[str, pa.Array]]:
        """Yield the columns inside a struct or a map, and add it to the `parents`."""
        is_map = _is_map(array.type)
        if not (is_map or types.is_struct(array.type)) or is_spark_vector(array.type):
            return
        if not self._is_used(name):
            return
        if depth >= limits.JSON_LEVELS:
            raise DataError(
                f"values are nested deeper than the limit of {limits.JSON_LEVELS} levels.",
                place=Place(block.header.source, column=name),
            )
        parents[name] = is_map
        if is_map:
            inner = self._by_key(name, array, block, faults)
        else:
            inner = zip((field.name for field in array.type), array.flatten(), strict=True)
        for key, values in inner:
            yield (own := f"{name}.{key.strip()}"), values
            if not isinstance(values, _Cells):
                yield from self._parts(own, values, block, parents, faults, depth + 1)

    def _by_key(
        self, name: str, array: pa.Array, block: Block, faults: dict[int, str]
    ) -> Iterator[tuple[str, pa.Array]]:
        array = _as_list(array)
        keys, values = (arrays.plain(in_usual_type(each)) for each in array.flatten().flatten())
        lengths = arrays.list_lengths(array)
        rows = np.repeat(np.arange(len(array)), lengths)
        distinct = arrays.as_valid_text(arrays.as_text(keys)).dictionary_encode()
        known, spellings = self._keys.setdefault(name, {}), distinct.dictionary.to_pylist()
        for text in spellings:
            known.setdefault(normal_name(text), text)
        if len(known) > limits.COLUMNS:
            raise DataError(
                f"its keys are more than the limit of {limits.COLUMNS:,} columns. Leave it out with "
                "--ignore, or store the keys as a list.",
                place=Place(block.header.source, column=name),
            )
        numbers = {key: number for number, key in enumerate(known)}
        of_texts = np.array([numbers[normal_name(text)] for text in spellings], np.int64)
        owners = of_texts[distinct.indices.to_numpy()]
        order = np.argsort(owners, kind="stable")
        groups = np.split(order, np.bincount(owners, minlength=len(known)).cumsum())
        absent = pa.nulls(len(array), values.type)
        is_scattered = len(known) > scattered.FEWEST_COLUMNS and not types.is_nested(values.type)
        texts = arrays.as_text(values) if is_scattered and block.grid is None else None
        for key, places in zip(known.values(), groups, strict=False):
            for row in rows[places[1:][np.diff(rows[places]) == 0]]:
                faults[int(block.places[row])] = (
                    f"the key {quoted(key)} is in {quoted(name)} twice, ignoring case."
                )
            if texts is not None:
                yield key, _Cells(rows[places], texts, places)
            elif len(places):
                chosen = np.full(len(array), -1)
                chosen[rows[places]] = places
                yield key, values.take(pa.array(chosen, mask=chosen < 0))
            else:
                yield key, absent


def _grid_of(columns: dict[int, _Cells], shape: tuple[int, int]) -> Grid:
    maps = {id(each.texts): each.texts for each in columns.values()}
    starts = dict(zip(maps, itertools.accumulate(map(len, maps.values()), initial=0), strict=False))
    places = np.concatenate([starts[id(each.texts)] + each.places for each in columns.values()])
    rows = np.concatenate([each.rows for each in columns.values()])
    owners = np.repeat(list(columns), [len(each.rows) for each in columns.values()])
    once = np.unique(rows * shape[1] + owners, return_index=True)[1]  # A repeat is a bad row.
    texts = take(pa.concat_arrays(list(maps.values())), places[once])
    return scattered.grid_of(rows[once], owners[once], texts, shape)


def _count_keys(array: pa.Array) -> int:
    if not types.is_nested(array.type):
        return 0
    if types.is_struct(array.type):
        return sum(map(_count_keys, array.flatten()))
    if not _is_map(array.type):
        return 0
    return len(arrays.as_text(_as_list(array).flatten().field(0)).unique())


def _as_list(pairs: pa.Array) -> pa.Array:
    return pairs.view(pa.list_(pairs.type.field(0))) if types.is_map(pairs.type) else pairs


def _is_map(kind: pa.DataType) -> bool:
    """Polars has no maps, and gives each as a list of keys and values."""
    items = kind.value_type if arrays.is_list(kind) else pa.null()
    return types.is_map(kind) or (
        types.is_struct(items) and [field.name for field in items] == ["key", "value"]
    )
