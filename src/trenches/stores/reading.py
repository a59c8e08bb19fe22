"""Reads an object as a file, in pieces that other threads fetch ahead."""

import contextlib
import dataclasses
import io
import itertools
import os
import threading
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor

from trenches.errors import StoreError
from trenches.stores.buckets import Bucket
from trenches.stores.versions import Version

_PIECE_BYTES = 2**20
_PIECES_AHEAD = 8
# Parquet's columns are read side by side, each in its own piece.
_MOST_PIECES, _MOST_READ_PIECES = 128, 8


@dataclasses.dataclass
class _Piece:
    data: Future[memoryview]
    unread: int


class _Pieces:
    """The pieces held, of all objects, with the most recently used last."""

    def __init__(self) -> None:
        self._held: dict[tuple[Bucket, str, Version, int], _Piece] = {}
        self._lock, self._pool = threading.Lock(), ThreadPoolExecutor(_PIECES_AHEAD)

    def fetch(self, bucket: Bucket, key: str, version: Version, start: int) -> _Piece:
        name, stop = (bucket, key, version, start), min(start + _PIECE_BYTES, version.size)
        with self._lock:
            piece = self._held.pop(name, None)
            if piece is None:
                data = self._pool.submit(bucket.read, key, version, start, stop, False)
                piece = _Piece(data, stop - start)
                self._make_room()
            self._held[name] = piece
        return piece

    def _make_room(self) -> None:
        read = [name for name, piece in self._held.items() if piece.unread <= 0]
        for name in read[:-_MOST_READ_PIECES]:
            del self._held[name]
        for name in list(itertools.islice(self._held, max(0, len(self._held) + 1 - _MOST_PIECES))):
            self._held.pop(name).data.cancel()


pieces = _Pieces()
os.register_at_fork(after_in_child=pieces.__init__)  # type: ignore[misc]


class ObjectReader(io.RawIOBase):
    """Reads one version of an object, and raises if that is replaced meanwhile."""

    def __init__(self, bucket: Bucket, key: str, version: Version) -> None:
        self._object, self._size = (bucket, key, version), version.size
        self._at, self._last_start = 0, -1
        self._asked: set[int] = set()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def read(self, size: int = -1) -> bytes:
        stop = self._size if size < 0 else min(self._at + size, self._size)
        return b"".join(iter(lambda: self._next_bytes(stop), b""))

    def readinto(self, buffer: object) -> int:
        out, first = memoryview(buffer).cast("B"), self._at  # type: ignore[arg-type]
        while data := self._next_bytes(min(first + len(out), self._size)):
            out[self._at - first - len(data) : self._at - first] = data
        return self._at - first

    def _next_bytes(self, stop: int) -> memoryview | bytes:
        """Return the bytes up to `stop` or to the end of the piece, and move past them."""
        if self._at >= stop:
            return b""
        start = self._at - self._at % _PIECE_BYTES
        piece = pieces.fetch(*self._object, start)
        if start != self._last_start and stop > _PIECE_BYTES // 2:  # A header needs no more.
            self._fetch_after(start)
        data = self._data_of(piece, start)[self._at - start : stop - start]
        self._at, self._last_start = self._at + len(data), start
        piece.unread -= len(data)
        return data

    def _fetch_after(self, start: int) -> None:
        count = _PIECES_AHEAD if start - _PIECE_BYTES == self._last_start else 1
        for following in range(start, self._size, _PIECE_BYTES)[1 : 1 + count]:
            if following not in self._asked:
                self._asked.add(following)
                pieces.fetch(*self._object, following)

    def _data_of(self, piece: _Piece, start: int) -> memoryview:
        with contextlib.suppress(StoreError, CancelledError):
            return piece.data.result()
        # Only the thread that waits for a piece retries, so that no other delays an exit.
        (bucket, key, version), again = self._object, Future[memoryview]()
        stop = min(start + _PIECE_BYTES, self._size)
        again.set_result(bucket.read(key, version, start, stop, True))
        piece.data = again
        return again.result()
