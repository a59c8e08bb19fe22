"""Samples the rows from which column kinds, decimal marks and the time format are inferred."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from trenches.features.cells import arrays, parsing
from trenches.features.cells.faults import Faults
from trenches.jit.text import Grid
from trenches.readers import compute as pc
from trenches.readers import scattered
from trenches.readers.block import Block, Header, cells_by_column
from trenches.readers.scattered import Scattered

SAMPLE_ROWS = 10_000


class Lookahead(Iterator[Block]):
    """An iterator over blocks, to which those that were read ahead can be put back."""

    def __init__(self, blocks: Iterator[Block]) -> None:
        self._blocks, self._held = blocks, list[Block]()

    def __next__(self) -> Block:
        return self._held.pop() if self._held else next(self._blocks)

    def put_back(self, blocks: list[Block]) -> None:
        self._held += reversed(blocks)


def take_sample(first: Block, rest: Lookahead, label: str | None, wait: bool) -> Block:
    """Return the good rows among the next SAMPLE_ROWS as one block, and put all it read back.

    Without `wait`, as for a stream, only `first` is sampled.
    """
    read = [first]
    while wait and sum(map(len, read)) < SAMPLE_ROWS and (block := next(rest, None)) is not None:
        read.append(block)
    read = [_widened(block, read[-1].header) for block in read]
    parts, wanted = [], SAMPLE_ROWS
    for block in read:
        parts.append(_good_rows(block.select(slice(0, wanted)), label))
        wanted -= min(wanted, len(block))
    rest.put_back(read)
    return parts[0] if len(parts) == 1 else _joined(parts)


def _good_rows(block: Block, label: str | None) -> Block:
    faults = Faults(block)
    if label is not None:
        parsing.labels(block, block.header.index(label), faults)
    return block.select(np.flatnonzero(~faults.bad)) if faults else block


def _widened(block: Block, latest: Header) -> Block:
    """Return the block with null columns for the keys that later JSON rows have added."""
    header = block.header
    if header is latest or not latest.is_open:
        return block
    places = np.array([latest.index(name) for name in header.names], int)
    if len(latest.names) > scattered.FEWEST_COLUMNS:
        own = _as_scattered(block)
        whole = {int(places[column]): array for column, array in own.whole.items()}
        shape = len(block), len(latest.names)
        wide = Scattered.of(shape, whole, own.rows, places[own.columns], own.texts)
        return dataclasses.replace(block, header=latest, grid=None, arrays=wide)
    columns = {int(places[column]): array for column, array in block.arrays.items()}
    new = np.setdiff1d(np.arange(len(latest.names)), places).tolist()
    absent = dict.fromkeys(new, pa.nulls(len(block), pa.string()))
    return dataclasses.replace(block, header=latest, arrays=absent | columns)


def _as_scattered(block: Block) -> Scattered:
    if isinstance(block.arrays, Scattered):
        return block.arrays
    whole, none = dict(enumerate(_columns(block))), np.empty(0, int)
    return Scattered(len(block), len(whole), whole, none, none, pa.array([], pa.string()))


def _grid_width(block: Block) -> int:
    columns = reversed(range(len(block.header.names)))
    return 1 + next((column for column in columns if column not in block.arrays), -1)


def _columns(block: Block) -> list[pa.Array]:
    """Return every column. Those in a grid are copied out together, which is much faster."""
    rows = len(block)
    cells = cells_by_column(block.grid, 0, _grid_width(block)) if block.grid else pa.nulls(0)
    return [
        block.arrays[column] if column in block.arrays else cells.slice(column * rows, rows)
        for column in range(len(block.header.names))
    ]


def _joined(parts: list[Block]) -> Block:
    pieces, places = list(map(_as_scattered, parts)), np.concatenate([p.places for p in parts])
    filled = sorted({column for piece in pieces for column in piece.whole})
    arrays: Mapping[int, pa.Array] = {n: _concatenated([p[n] for p in pieces]) for n in filled}
    if len(filled) < pieces[0].width:
        firsts = np.cumsum([0, *map(len, parts)])
        rows = np.concatenate([p.rows + first for p, first in zip(pieces, firsts, strict=False)])
        columns = np.concatenate([piece.columns for piece in pieces])
        texts = pa.concat_arrays([piece.texts for piece in pieces])
        arrays = Scattered.of((len(places), pieces[0].width), arrays, rows, columns, texts)
    return dataclasses.replace(parts[0], places=places, grid=None, arrays=arrays)


def _concatenated(pieces: Sequence[pa.Array]) -> pa.Array:
    """Return the pieces as one array. If their types differ, it is of floats, text or lists."""
    pieces = _without_empty_text(pieces)
    if len({piece.type for piece in pieces}) == 1 and arrays.plain(pieces[0]) is pieces[0]:
        return pa.concat_arrays(pieces)
    pieces = [arrays.plain(piece) for piece in pieces]
    kinds = {piece.type for piece in pieces if piece.null_count < len(piece)} or {pieces[0].type}
    if len(kinds) == 1:
        kind = kinds.pop()
        return pa.concat_arrays([p if p.type == kind else pa.nulls(len(p), kind) for p in pieces])
    if all(arrays.is_list(kind) and arrays.is_number(kind.value_type) for kind in kinds):
        floats = pa.list_(pa.float64())
        if any(pa.types.is_floating(kind.value_type) for kind in kinds):
            filled = [p if p.type in kinds else pa.nulls(len(p), floats) for p in pieces]
            return pa.concat_arrays([piece.cast(floats, safe=False) for piece in filled])
    if any(map(arrays.is_list, kinds)):
        return pa.concat_arrays([_as_lists(piece) for piece in pieces])
    if all(map(arrays.is_number, kinds)):
        return pa.concat_arrays([piece.cast(pa.float64(), safe=False) for piece in pieces])
    return pa.concat_arrays([arrays.as_text(piece) for piece in pieces])


def _without_empty_text(pieces: Sequence[pa.Array]) -> Sequence[pa.Array]:
    """Where a column of lists is absent from a grid, its empty cells must not make it one of text."""
    if not any(arrays.is_list(piece.type) for piece in pieces):
        return pieces
    are_empty = (p.type == pa.string() and not Grid.of(arrays.as_text(p)).size(0) for p in pieces)
    return [
        pa.nulls(len(p)) if is_empty else p for p, is_empty in zip(pieces, are_empty, strict=True)
    ]


def _as_lists(piece: pa.Array) -> pa.Array:
    if arrays.is_list(piece.type):
        return piece.cast(pa.list_(pa.string()))
    return pc.ascii_split_whitespace(arrays.formatted(piece))
