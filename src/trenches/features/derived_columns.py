"""Adds the columns that an input does not hold itself: the parts of structs and maps, and the calendar."""

import dataclasses
import fnmatch
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import types

from trenches import limits
from trenches.errors import DataError, Place, quoted
from trenches.features.cells import arrays, calendar
from trenches.features.cells.respelling import in_usual_type
from trenches.features.cells.vectors import is_spark_vector
from trenches.keys.column_names import normal_name
from trenches.readers import scattered
from trenches.readers.block import Block, Header
from trenches.readers.scattered import Scattered
from trenches.readers.tables import rows_in_block
from trenches.settings import Settings


class _Cells(NamedTuple):
    """The values of a map of very many keys."""

    names: list[str]
    owners: np.ndarray
    """Which of the names each has."""
    rows: np.ndarray
    texts: pa.Array


class DerivedColumns:
    """For the blocks of one input, in order. A map's key stays a column once it has been seen."""

    def __init__(self, settings: Settings) -> None:
        self._ignored = list(map(normal_name, settings.ignore))
        self._calendar = list(map(calendar.column_name, settings.calendar))
        self._keys: dict[str, dict[str, str]] = {}
        """By map: its keys so far, by their normalised names."""
        self._last: tuple[Header, list[str], Header] | None = None

    def pieces(self, block: Block) -> Iterator[Block]:
        """Yield the block with its derived columns, cut up if very many of them need an array."""
        whole = block.whole_arrays.items()
        used = [
            a for i, a in whole if types.is_nested(a.type) and self._is_used(block.header.names[i])
        ]
        keys = sum(map(_count_keys, used))
        keys = keys and max(keys, sum(map(len, self._keys.values())))
        step = 2 * rows_in_block(keys) if keys else len(block)
        if step >= len(block):
            yield self.added(block)
            return
        for start in range(0, len(block), step):
            yield self.added(block.select(slice(start, start + step)))

    def added(self, block: Block) -> Block:
        own, found, faults = block.header, dict[str, pa.Array | _Cells](), dict(block.faults)
        parents = dict(own.parents)
        for index, array in block.whole_arrays.items():
            if types.is_nested(array.type) and (name := own.names[index]) not in parents:
                found |= dict(self._parts(name, array, block, parents, faults, 1))
        # The encoder fills these in. Until then, they only need to look like categories.
        for name in () if own.sparse else self._calendar:
            if name not in own:
                found[name] = pa.repeat(pa.scalar("-"), len(block))
        if not found and not parents:
            return block
        if not self._last or self._last[0] is not own or self._last[1] != [*found, *parents]:
            self._last = own, [*found, *parents], own.widened(found, parents)
        header, columns = self._last[2], dict(enumerate(found.values(), len(own.names)))
        widened = block.with_arrays({n: a for n, a in columns.items() if not isinstance(a, _Cells)})
        maps = {id(each): each for each in found.values() if isinstance(each, _Cells)}.values()
        if maps:
            places = dict(zip(found, columns, strict=True))
            owners = [np.array([places[name] for name in m.names])[m.owners] for m in maps]
            rows = np.concatenate([m.rows for m in maps])
            texts = pa.concat_arrays([m.texts for m in maps])
            shape = len(block), len(header.names)
            cells = Scattered.of(shape, widened.arrays, rows, np.concatenate(owners), texts)
            widened = dataclasses.replace(widened, arrays=cells)
        elif isinstance(widened.arrays, Scattered):
            cells = dataclasses.replace(widened.arrays, width=len(header.names))
            widened = dataclasses.replace(widened, arrays=cells)
        return dataclasses.replace(widened, header=header, faults=faults)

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
            own = f"{name}.{key.strip()}"
            yield own, values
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
        order, names = np.argsort(owners, kind="stable"), list(known.values())
        for cell in order[1:][(np.diff(owners[order]) == 0) & (np.diff(rows[order]) == 0)]:
            faults[int(block.places[rows[cell]])] = (
                f"the key {quoted(names[owners[cell]])} is in {quoted(name)} twice, ignoring case."
            )
        is_plain = block.grid is None and not isinstance(block.arrays, Scattered)
        if len(known) > scattered.FEWEST_COLUMNS and is_plain and not types.is_nested(values.type):
            texts = arrays.as_text(values)
            cells = _Cells([f"{name}.{key.strip()}" for key in names], owners, rows, texts)
            yield from ((key, cells) for key in names)
            return
        groups = np.split(order, np.bincount(owners, minlength=len(known)).cumsum())
        absent = pa.nulls(len(array), values.type)
        for key, places in zip(names, groups, strict=False):
            if len(places):
                chosen = np.full(len(array), -1)
                chosen[rows[places]] = places
                yield key, values.take(pa.array(chosen, mask=chosen < 0))
            else:
                yield key, absent


def _count_keys(array: pa.Array) -> int:
    """Return how many keys hold lists or objects."""
    if not types.is_nested(array.type):
        return 0
    if types.is_struct(array.type):
        return sum(map(_count_keys, array.flatten()))
    if not _is_map(array.type):
        return 0
    keys, values = _as_list(array).flatten().flatten()
    return len(arrays.as_text(keys).unique()) if types.is_nested(values.type) else 0


def _as_list(pairs: pa.Array) -> pa.Array:
    return pairs.view(pa.list_(pairs.type.field(0))) if types.is_map(pairs.type) else pairs


def _is_map(kind: pa.DataType) -> bool:
    """Polars has no maps, and gives each as a list of keys and values."""
    items = kind.value_type if arrays.is_list(kind) else pa.null()
    return types.is_map(kind) or (
        types.is_struct(items) and [field.name for field in items] == ["key", "value"]
    )
