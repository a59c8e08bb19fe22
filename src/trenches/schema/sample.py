"""Samples the rows from which column kinds, decimal marks and the time format are inferred."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from trenches.cells import arrays, parsing
from trenches.cells.faults import Faults
from trenches.jit.text import Grid
from trenches.readers import scattered
from trenches.readers.block import Block, Header, cells_by_column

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
    places = [latest.index(name) for name in header.names]
    columns = {places[i]: array for i, array in block.arrays.items()}
    if block.grid is None:
        absent = dict.fromkeys(range(len(latest.names)), pa.nulls(len(block), pa.string()))
        return dataclasses.replace(block, header=latest, arrays=absent | columns)
    grid = scattered.widened(block.grid, np.array(places[: _grid_width(block)]), len(latest.names))
    return dataclasses.replace(block, header=latest, grid=grid, arrays=columns)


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
    columns = dict(enumerate(map(_concatenated, zip(*map(_columns, parts), strict=True))))
    places = np.concatenate([part.places for part in parts])
    return dataclasses.replace(parts[0], places=places, grid=None, arrays=columns)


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
    import pyarrow.compute as pc

    if arrays.is_list(piece.type):
        return piece.cast(pa.list_(pa.string()))
    return pc.ascii_split_whitespace(arrays.formatted(piece))
