"""The names of the features that have had a weight or a vector, and of calibrated slices."""

import dataclasses
import threading
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from trenches.features.cells.arrays import as_valid_text
from trenches.readers.block import take

# New names are merged into the sorted ones once they take about as much memory as those do.
_FEWEST_MERGED, _COST_OF_PIECE = 2**18, 50
_MOST_WAITING = 2**14

Namer = Callable[[np.ndarray, bytes], tuple[np.ndarray, pa.Array]]
"""Takes keys and the text of rows that hold them, and returns those keys and their names."""


@dataclasses.dataclass(slots=True)
class RowText:
    """Rows from which names can be made later. Naming many rows' features at once is faster."""

    text: bytes
    features: int
    namer: Namer
    can_wait: bool
    """Whether their names are the same when they are joined to other rows."""


class Names:
    def __init__(self, keys: np.ndarray | None = None, texts: pa.Array | None = None) -> None:
        """`keys` are sorted, and `texts` are large_binary."""
        self._keys = np.empty(0, np.uint64) if keys is None else keys
        self._texts = pa.nulls(0, pa.large_binary()) if texts is None else texts
        self._pieces: list[tuple[np.ndarray, pa.Array]] = []
        self._unmerged = 0
        self._waiting: dict[Namer, list[tuple[np.ndarray, bytes]]] = {}
        self._waiting_size = 0
        self._lock = threading.RLock()

    def add(self, keys: np.ndarray, texts: pa.Array | RowText) -> None:
        """Name some keys. One that has a name keeps it."""
        with self._lock:
            if isinstance(texts, RowText):
                self._waiting.setdefault(texts.namer, []).append((keys, texts.text))
                self._waiting_size += texts.features
                if self._waiting_size >= _MOST_WAITING or not texts.can_wait:
                    self._add_waiting()
                return
            self._pieces.append((keys, texts))
            self._unmerged += len(keys) + _COST_OF_PIECE
            if self._unmerged > max(_FEWEST_MERGED, len(self._keys)):
                self.sorted()

    def _add_waiting(self) -> None:
        waiting, self._waiting, self._waiting_size = self._waiting, {}, 0
        for namer, pairs in waiting.items():
            keys, rows = zip(*pairs, strict=True)
            self.add(*namer(np.concatenate(keys), b"".join(rows)))

    def sorted(self) -> tuple[np.ndarray, pa.Array]:
        """Return all keys in rising order, and their names."""
        with self._lock:
            self._add_waiting()
            if self._pieces:
                keys, texts = zip(*self._pieces, strict=True)
                new = pa.chunked_array([each.view(pa.binary()) for each in texts])
                texts = pa.concat_arrays([self._texts, *new.cast(pa.large_binary()).chunks])
                self._keys, firsts = np.unique(
                    np.concatenate([self._keys, *keys]), return_index=True
                )
                self._texts, self._pieces, self._unmerged = take(texts, firsts), [], 0
            return self._keys, self._texts

    @property
    def is_empty(self) -> bool:
        return not len(self.sorted()[0])

    def keep(self, is_kept: Callable[[np.ndarray], np.ndarray]) -> None:
        """Drop every name but those whose keys `is_kept` marks."""
        with self._lock:
            known, texts = self.sorted()
            kept = np.flatnonzero(is_kept(known))
            self._keys, self._texts = known[kept], take(texts, kept)

    def only(self, keys: np.ndarray) -> "Names":
        known, texts = self.sorted()
        kept = np.flatnonzero(np.isin(known, keys, assume_unique=True))
        return Names(known[kept], take(texts, kept))

    def of(self, keys: np.ndarray) -> pa.Array:
        """Return the keys' names, with null for one that has none."""
        known, texts = self.sorted()
        if not len(known):
            return pa.nulls(len(keys), pa.string())
        places = np.minimum(np.searchsorted(known, keys), len(known) - 1)
        return as_valid_text(texts.take(pa.array(places, mask=known[places] != keys)))
