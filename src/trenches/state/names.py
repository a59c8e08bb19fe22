"""The names of the features whose weight has been non-zero."""

import threading
from collections import deque
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from trenches.cells.arrays import as_valid_text
from trenches.engine.table.table import Table
from trenches.features.batch import Batch
from trenches.readers.block import take

_MOST_PIECES = 4096
_MOST_WAITING = 2


class Names:
    def __init__(self, keys: np.ndarray | None = None, texts: pa.Array | None = None) -> None:
        """`keys` are sorted, and `texts` are large_binary."""
        self._keys = np.empty(0, np.uint64) if keys is None else keys
        self._texts = pa.nulls(0, pa.large_binary()) if texts is None else texts
        self._pieces: list[tuple[np.ndarray, pa.Array]] = []
        self._known: Table | None = None
        self._waiting: deque[tuple[Batch, np.ndarray]] = deque()
        self._lock = threading.RLock()
        self.backlog: Callable[[], None] = lambda: None
        """Adds what someone has held back. It is called before names are read."""

    @classmethod
    def of_texts(cls, keys: np.ndarray, texts: list[str]) -> "Names":
        order = np.argsort(keys)
        return cls(keys[order], take(pa.array(texts, pa.large_binary()), order))

    def add(self, batch: Batch, places: np.ndarray) -> None:
        """Ask for the features at `places` to be named. Any thread may `catch_up` on that."""
        if len(places):
            self._waiting.append((batch, places.copy()))
        if len(self._waiting) > _MOST_WAITING:
            self.catch_up()

    def catch_up(self) -> None:
        with self._lock:
            while self._waiting:
                self._name(*self._waiting.popleft())

    def _name(self, batch: Batch, places: np.ndarray) -> None:
        places = places[self._are_new(batch.features.keys[places])]
        keys, firsts = np.unique(batch.features.keys[places], return_index=True)
        if len(keys):
            self._keep(keys, batch.names(places[firsts]))

    def add_texts(self, keys: np.ndarray, texts: pa.Array) -> None:
        """Each key once."""
        with self._lock:
            new = np.flatnonzero(self._are_new(keys))
            self._keep(keys[new], take(texts, new))

    def _are_new(self, keys: np.ndarray) -> np.ndarray:
        if self._known is None:
            self._known = Table([[]], len(self._keys))
            self._known.admit(self._keys)
        return self._known.find(keys) == 0

    def _keep(self, keys: np.ndarray, texts: pa.Array) -> None:
        assert self._known is not None
        self._pieces.append((keys, texts.view(pa.binary())))
        self._known.admit(keys)
        if len(self._pieces) > max(_MOST_PIECES, len(self._keys) // 100):
            self._merge()

    def sorted(self) -> tuple[np.ndarray, pa.Array]:
        with self._lock:
            self.backlog()
            self.catch_up()
            self._merge()
            return self._keys, self._texts

    def _merge(self) -> None:
        if self._pieces:
            keys = np.concatenate([self._keys, *(keys for keys, _ in self._pieces)])
            texts = [self._texts, *(texts.cast(pa.large_binary()) for _, texts in self._pieces)]
            self._pieces, order = [], np.argsort(keys)
            self._keys, self._texts = keys[order], take(pa.concat_arrays(texts), order)

    def only(self, keys: np.ndarray) -> "Names":
        known, texts = self.sorted()
        kept = np.flatnonzero(np.isin(known, keys, assume_unique=True))
        return Names(known[kept], take(texts, kept))

    def of(self, keys: np.ndarray) -> pa.Array:
        """Null for a key that has no name."""
        known, texts = self.sorted()
        if not len(known):
            return pa.nulls(len(keys), pa.string())
        places = np.minimum(np.searchsorted(known, keys), len(known) - 1)
        return as_valid_text(texts.take(pa.array(places, mask=known[places] != keys)))
