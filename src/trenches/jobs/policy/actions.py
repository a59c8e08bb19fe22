"""The candidates that a policy chooses among, when it is judged on a log."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trenches import limits
from trenches.engine.vocabulary.table import Table
from trenches.errors import DataError, listed
from trenches.features.cells import arrays
from trenches.features.cells.coder import key_column
from trenches.features.schema.roles import missing_column
from trenches.features.schema.schema import Column, Schema
from trenches.readers.block import Block, take

_ROWS_FOR_ACTION = 5
"""With fewer, a column may be the same in all of an action's rows by chance."""


class Actions(NamedTuple):
    table: Table
    """Their keys. A candidate's id is its number from 1."""
    cells: dict[str, pa.Array]
    """By column: each candidate's cell."""

    def expanded(self, block: Block) -> Block:
        """Return each row once for each candidate, with that candidate's cells."""
        count, header = self.table.size, block.header
        numbers = np.tile(np.arange(count), len(block))
        cells = {
            header.index(n): take(own, numbers) for n, own in self.cells.items() if n in header
        }
        return block.select(np.repeat(np.arange(len(block)), count)).with_arrays(cells)


def keys_of(block: Block, names: Sequence[str]) -> np.ndarray:
    """Return the key of each row's action, or 0 where all of its cells are empty."""
    for name in names:
        if name not in block.header:
            raise missing_column(block.header, name, "which is given as the action")
    return np.bitwise_xor.reduce([_cell_keys(block, name) for name in names])


def _cell_keys(block: Block, name: str) -> np.ndarray:
    if name not in block.header:
        return np.zeros(len(block), np.uint64)
    place = block.header.index(name)
    if place in block.arrays and pa.types.is_nested(block.arrays[place].type):
        block = block.with_arrays({place: arrays.formatted(block.arrays[place])})
    return key_column(block, Column(name).as_input(place))[0]


def distinct_actions(
    blocks: Iterable[Block], names: Sequence[str], schema: Schema, are_candidates: bool
) -> Actions:
    """Return the distinct actions, each with the cells of its first row in the model's columns.

    From a log, only the columns that the action decides are taken, such as an ad's advertiser.
    """
    table, rows = Table([]), 0
    given = [own.name for own in map(schema.column, names) if own]
    others = [
        c.name for c in schema.columns if c.name not in (*given, schema.position, schema.stage)
    ]
    cells: dict[str, list[pa.Array]] = {name: [] for name in (*given, *others)}
    firsts = {name: np.zeros(1, np.uint64) for name in others}
    for block in blocks:
        known, ids = table.size, table.admit(keys_of(block, names)).ids
        if table.size > limits.ROWS_IN_REQUEST:
            raise DataError(
                f"{block.header.source}: there are more than the limit of {limits.ROWS_IN_REQUEST:,} "
                f"values of {listed(names)}. Give fewer, in a file of --candidates."
            )
        numbers, places = np.unique(ids, return_index=True)
        new, rows = places[numbers > known], rows + len(block)
        for name in list(cells):
            is_own = are_candidates and name in block.header
            if name in firsts and not are_candidates:
                keys = _cell_keys(block, name)
                firsts[name] = np.append(firsts[name], keys[new])
                is_own = bool((firsts[name][ids] == keys)[ids > 0].all())
            if is_own or name in given:
                cells[name].append(_cells_at(block, name, new))
            else:
                del cells[name]
    for name in () if are_candidates else firsts.keys() & cells.keys():
        if rows < _ROWS_FOR_ACTION * table.size or len(np.unique(firsts[name][1:])) < 2:
            del cells[name]
    return Actions(table, {name: _joined(own) for name, own in cells.items() if own})


def _cells_at(block: Block, name: str, rows: np.ndarray) -> pa.Array:
    if name not in block.header:
        return pa.nulls(len(rows), pa.string())
    return arrays.plain(take(block.array(block.header.index(name)), rows))


def _joined(parts: list[pa.Array]) -> pa.Array:
    is_alike = len({each.type for each in parts}) == 1
    return pa.concat_arrays(parts if is_alike else list(map(arrays.formatted, parts)))
