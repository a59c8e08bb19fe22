"""The candidates that a policy chooses among, when it is judged on a log."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trenches import limits
from trenches.engine.vocabulary.table import Table
from trenches.errors import DataError, listed, quoted
from trenches.features.cells import arrays
from trenches.features.cells.coder import key_column
from trenches.features.schema.roles import missing_column
from trenches.features.schema.schema import Column
from trenches.keys.hashing import GOLDEN
from trenches.notices import Notices
from trenches.readers.block import Block, take

_ROWS_FOR_ACTION = 5
"""With fewer, a column may be the same in all of an action's rows by chance."""
_DECIDED, _PARTLY_DECIDED = 0.95, 0.5
"""Shares of a column's variety that the action explains. The first leaves room for stray cells."""
_MOST_OTHER_VALUES = 50_000


class Actions(NamedTuple):
    table: Table
    """Their keys. A candidate's id is its number from 1."""
    keys: np.ndarray
    """In the order of the ids."""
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
    blocks: Iterable[Block], names: Sequence[str], columns: Sequence[str]
) -> Actions:
    """Return the distinct actions, each with its first row's cells in the `columns` that are there."""
    table, keys, present = Table([]), [np.zeros(0, np.uint64)], set[str]()
    cells: dict[str, list[pa.Array]] = {name: [] for name in columns}
    for block in blocks:
        own = keys_of(block, names)
        known, ids = table.size, table.admit(own).ids
        if table.size > limits.ROWS_IN_REQUEST:
            raise DataError(
                f"{block.header.source}: there are more than the limit of {limits.ROWS_IN_REQUEST:,} "
                f"values of {listed(names)}. Give fewer, in a file of --candidates."
            )
        numbers, places = np.unique(ids, return_index=True)
        new = places[numbers > known]
        keys.append(own[new])
        present.update(name for name in columns if name in block.header)
        for name in columns:
            cells[name].append(_cells_at(block, name, new))
    found = {name: _joined(parts) for name, parts in cells.items() if name in present}
    return Actions(table, np.concatenate(keys), found)


class Tally(NamedTuple):
    """The distinct pairs of an action and a value of one column, with the rows of each."""

    actions: np.ndarray
    values: np.ndarray
    rows: np.ndarray
    cells: pa.Array

    def at(self, places: np.ndarray) -> "Tally":
        actions, values, rows, cells = self
        return Tally(actions[places], values[places], rows[places], take(cells, places))

    def merged(self, other: "Tally") -> "Tally":
        actions, values, rows = map(np.append, self[:3], other[:3])
        _, firsts, pairs = np.unique(
            actions * GOLDEN + values, return_index=True, return_inverse=True
        )
        cells = take(_joined([self.cells, other.cells]), firsts)
        return Tally(actions[firsts], values[firsts], np.bincount(pairs, rows), cells)

    def usual(self) -> "Tally":
        """Return each action's commonest pair, in the order of the actions' keys."""
        order = np.lexsort((-self.rows, self.actions))
        return self.at(order[np.unique(self.actions[order], return_index=True)[1]])

    def explained(self) -> float:
        """Return Goodman and Kruskal's λ: the share of wrong guesses that knowing the action saves."""
        usual, rows = self.usual(), self.rows.sum()
        if not rows or rows < _ROWS_FOR_ACTION * len(usual.actions):
            return 0.0
        commonest = np.bincount(np.unique(self.values, return_inverse=True)[1], self.rows).max()
        return float((usual.rows.sum() - commonest) / max(rows - commonest, 1))


class Links:
    """Finds in a log the columns that the action decides, such as an ad's advertiser."""

    def __init__(self, names: Sequence[str], columns: Sequence[str]) -> None:
        self._names, keys = names, np.zeros(0, np.uint64)
        self._tallies = dict.fromkeys(columns, Tally(keys, keys, np.zeros(0), pa.nulls(0)))

    def add(self, block: Block) -> None:
        actions, rows = keys_of(block, self._names), np.arange(len(block))
        for name, old in list(self._tallies.items()):
            cells = _cells_at(block, name, rows)
            own = old.merged(Tally(actions, _cell_keys(block, name), np.ones(len(block)), cells))
            self._tallies[name] = own
            if len(own.actions) - len(np.unique(own.actions)) > _MOST_OTHER_VALUES:
                del self._tallies[name]

    def decided(self, notices: Notices) -> dict[str, Tally]:
        """Return, for each such column, the actions' usual values."""
        found = {}
        for name, whole in self._tallies.items():
            # An empty cell is a gap in the log, or else is a value like any other.
            filled = whole.at(np.flatnonzero(whole.values))
            share, tally = max(((t.explained(), t) for t in (filled, whole)), key=lambda t: t[0])
            if share >= _DECIDED:
                blank = whole.at(np.flatnonzero(~np.isin(whole.actions, tally.actions)))
                found[name] = tally.merged(blank).usual()
            elif share > _PARTLY_DECIDED:
                notices.warn(
                    f"Column {quoted(name)} follows the action only in part, so it stays as logged. "
                    "If it belongs to the action, name it in --action or give it in --candidates."
                )
        return found


def _cells_at(block: Block, name: str, rows: np.ndarray) -> pa.Array:
    if name not in block.header:
        return pa.nulls(len(rows), pa.string())
    return arrays.plain(take(block.array(block.header.index(name)), rows))


def _joined(parts: list[pa.Array]) -> pa.Array:
    parts = [each for each in parts if len(each)] or parts[:1]
    is_alike = len({each.type for each in parts}) == 1
    return pa.concat_arrays(parts if is_alike else list(map(arrays.formatted, parts)))
