"""Compares rows by their values. A repeated row counts as often as it occurs."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


class Tally:
    def __init__(self, hashes: np.ndarray) -> None:
        self._hashes, self._taken = np.sort(hashes), np.zeros(len(hashes) + 1, np.uint32)

    def take(self, hashes: np.ndarray) -> np.ndarray:
        """Return which of the hashes are in the tally, and take those out of it."""
        order = np.argsort(hashes, kind="stable")
        hashes, found = hashes[order], np.empty(len(hashes), bool)
        first, end = (np.searchsorted(self._hashes, hashes, side) for side in ("left", "right"))
        earlier_copies = np.arange(len(hashes)) - np.searchsorted(hashes, hashes)
        found[order] = first + self._taken[first] + earlier_copies < end
        np.add.at(self._taken, first[found[order]], 1)
        return found


def without(hashes: np.ndarray, others: np.ndarray) -> np.ndarray:
    return hashes[~Tally(others).take(hashes)]


def hashes_of(batches: Iterable[Iterable[pa.Array]]) -> np.ndarray:
    """Return a hash of each row in some batches of columns. It holds within one process."""
    hashes, separator = [np.empty(0, np.int64)], pa.scalar(b"\x1f", pa.large_binary())
    for columns in batches:
        cells = [_as_bytes(array).fill_null(b"\0") for array in columns]
        rows = pc.binary_join_element_wise(*cells, separator)
        hashes.append(np.fromiter(map(hash, rows.to_pylist()), np.int64))
    return np.concatenate(hashes)


def _as_bytes(array: pa.Array) -> pa.Array:
    if pa.types.is_nested(array.type):
        array = pa.array(map(repr, array.to_pylist()), pa.string())
    elif pa.types.is_timestamp(array.type):
        array = array.cast(pa.int64())
    return (array if "binary" in str(array.type) else array.cast(pa.string())).cast("large_binary")
