"""Tells the new rows in a rewritten file from those that were copied into it."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trenches.readers.block import Block


class KnownRows:
    """Holds a hash of each row of some blocks. Each is matched once, so a repeated row counts."""

    def __init__(self, blocks: Iterable[Block]) -> None:
        hashes = np.concatenate([np.empty(0, np.int64), *map(_hashes, blocks)])
        self._hashes, self._left = np.unique(hashes, return_counts=True)

    def others_in(self, block: Block) -> Block:
        if not len(self._hashes):
            return block
        hashes = _hashes(block)
        places = np.minimum(np.searchsorted(self._hashes, hashes), len(self._hashes) - 1)
        rows = np.flatnonzero(self._hashes[places] == hashes)
        rows = rows[np.argsort(places[rows], kind="stable")]
        earlier_copies = np.arange(len(rows)) - np.searchsorted(places[rows], places[rows])
        known = rows[earlier_copies < self._left[places[rows]]]
        np.subtract.at(self._left, places[known], 1)
        return block.select(np.delete(np.arange(len(block)), known))


def _hashes(block: Block) -> np.ndarray:
    cells = [_as_bytes(array) for array in block.arrays.values()]
    rows = pc.binary_join_element_wise(
        *cells,
        pa.scalar(b"\x1f", pa.large_binary()),
        null_handling="replace",
        null_replacement="\0",
    )
    return np.fromiter(map(hash, rows.to_pylist()), np.int64, len(rows))


def _as_bytes(array: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_nested(array.type):
        array = pa.array(map(repr, array.to_pylist()), pa.string())
    elif "binary" not in str(array.type):
        array = array.cast(pa.string())
    return array.cast(pa.large_binary())
