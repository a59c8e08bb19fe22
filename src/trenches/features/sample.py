"""The first rows of an input, from which its kinds and spellings are settled."""

import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from trenches.features import arrays, cells
from trenches.features.faults import Faults
from trenches.readers.block import Block

SAMPLE_ROWS = 10_000


def take_sample(
    first: Block, rest: Iterator[Block], label: str | None, wait: bool
) -> tuple[Block, Iterator[Block]]:
    """The first good rows as one block, and all the blocks again. A stream does not `wait`."""
    read = [first]
    while wait and sum(map(len, read)) < SAMPLE_ROWS and (block := next(rest, None)) is not None:
        read.append(block)
    parts, wanted = [], SAMPLE_ROWS
    for block in read:
        parts.append(_good_rows(block.select(slice(0, wanted)), label))
        wanted -= min(wanted, len(block))
    sample = parts[0] if len(parts) == 1 else _joined(parts)
    return sample, itertools.chain(read, rest)


def _good_rows(block: Block, label: str | None) -> Block:
    faults = Faults(block)
    if label is not None:
        cells.labels(block, block.header.index(label), faults)
    return block.select(np.flatnonzero(~faults.bad)) if faults else block


def _joined(parts: list[Block]) -> Block:
    columns = {
        column: _concatenated([part.array(column) for part in parts])
        for column in range(len(parts[0].header.names))
    }
    places = np.concatenate([part.places for part in parts])
    return dataclasses.replace(parts[0], places=places, grid=None, arrays=columns)


def _concatenated(pieces: list[pa.Array]) -> pa.Array:
    return pa.concat_arrays([arrays.plain(piece) for piece in pieces])
