"""The first rows of an input, from which its kinds and spellings are settled."""

import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from trenches.cells import arrays, parsing
from trenches.cells.faults import Faults
from trenches.readers.block import Block, Header

SAMPLE_ROWS = 10_000


def take_sample(
    first: Block, rest: Iterator[Block], label: str | None, wait: bool
) -> tuple[Block, Iterator[Block]]:
    """The first good rows as one block, and all the blocks again. A stream does not `wait`."""
    read = [first]
    while wait and sum(map(len, read)) < SAMPLE_ROWS and (block := next(rest, None)) is not None:
        read.append(block)
    read = [_widened(block, read[-1].header) for block in read]
    parts, wanted = [], SAMPLE_ROWS
    for block in read:
        parts.append(_good_rows(block.select(slice(0, wanted)), label))
        wanted -= min(wanted, len(block))
    sample = parts[0] if len(parts) == 1 else _joined(parts)
    return sample, itertools.chain(read, rest)


def _good_rows(block: Block, label: str | None) -> Block:
    faults = Faults(block)
    if label is not None:
        parsing.labels(block, block.header.index(label), faults)
    return block.select(np.flatnonzero(~faults.bad)) if faults else block


def _widened(block: Block, latest: Header) -> Block:
    """With the keys that later rows of an open input have brought."""
    header = block.header
    if header is latest or not latest.is_open:
        return block
    absent = pa.nulls(len(block), pa.string())
    columns = [block.array(header.index(n)) if n in header else absent for n in latest.names]
    return dataclasses.replace(block, header=latest, arrays=dict(enumerate(columns)))


def _joined(parts: list[Block]) -> Block:
    columns = {
        column: _concatenated([part.array(column) for part in parts])
        for column in range(len(parts[0].header.names))
    }
    places = np.concatenate([part.places for part in parts])
    return dataclasses.replace(parts[0], places=places, grid=None, arrays=columns)


def _concatenated(pieces: list[pa.Array]) -> pa.Array:
    """Where types differ, as in JSON, the pieces become text, or lists of text."""
    if len({piece.type for piece in pieces}) == 1 and arrays.plain(pieces[0]) is pieces[0]:
        return pa.concat_arrays(pieces)
    pieces = [arrays.plain(piece) for piece in pieces]
    kinds = {piece.type for piece in pieces if piece.null_count < len(piece)} or {pieces[0].type}
    if len(kinds) == 1:
        kind = kinds.pop()
        return pa.concat_arrays([p if p.type == kind else pa.nulls(len(p), kind) for p in pieces])
    if any(map(arrays.is_list, kinds)):
        return pa.concat_arrays([_as_lists(piece) for piece in pieces])
    if all(map(arrays.is_number, kinds)):
        return pa.concat_arrays([piece.cast(pa.float64(), safe=False) for piece in pieces])
    return pa.concat_arrays([arrays.as_text(piece) for piece in pieces])


def _as_lists(piece: pa.Array) -> pa.Array:
    import pyarrow.compute as pc

    if arrays.is_list(piece.type):
        return piece.cast(pa.list_(pa.string()))
    return pc.ascii_split_whitespace(arrays.spelled(piece))
