"""The bytes of a model file: its header, chunks and checksums. See `docs/model-file.md`.

    "TRENCHES" | version: u64 | chunks ... | manifest: JSON | its length: u64 | SHA-256

The final SHA-256 covers all but the chunks, whose own SHA-256s are in the manifest.
"""

import hashlib
import json
import os
import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np

from trenches.background import overlapped
from trenches.errors import ModelFileError
from trenches.output.files import flush_early

VERSION = 2
_MAGIC = b"TRENCHES"
_HEAD, _TAIL = struct.Struct("<8sQ"), struct.Struct("<Q32s")
HEAD_BYTES = _HEAD.size

Columns = Mapping[str, np.ndarray]
ChunkEntry = dict[str, Any]


class DamagedError(ModelFileError):
    """A model file is cut short or altered."""


def _digested(columns: Columns) -> tuple[Columns, str]:
    """Return the columns as contiguous arrays, and their SHA-256."""
    digest = hashlib.sha256()
    columns = {name: np.ascontiguousarray(values) for name, values in columns.items()}
    for values in columns.values():
        digest.update(values.data.cast("B"))
    return columns, digest.hexdigest()


class Writer:
    def __init__(self, file: BinaryIO, offset: int | None = None, threads: int | None = 1) -> None:
        """With an `offset`, continue from there in a file that another writer began."""
        self._file, self.threads, self._head = file, threads, _HEAD.pack(_MAGIC, VERSION)
        self._offset = file.write(self._head) if offset is None else file.seek(offset)

    def chunks(self, chunks: Iterable[Columns]) -> list[ChunkEntry]:
        """Write each chunk while the next is being gathered and hashed."""
        return list(overlapped(self._write, map(_digested, chunks), self.threads != 1))

    def chunk(self, columns: Columns) -> ChunkEntry:
        """Write the columns one after another, and return what the manifest needs to find them."""
        return self._write(_digested(columns))

    def _write(self, digested: tuple[Columns, str]) -> ChunkEntry:
        entry: ChunkEntry = {"offset": self._offset, "columns": []}
        for name, values in digested[0].items():
            self._offset += self._file.write(values.data.cast("B"))
            entry["columns"].append({"name": name, "type": values.dtype.str, "count": len(values)})
        flush_early(self._file, self._offset - entry["offset"])
        return entry | {"sha256": digested[1]}

    def finish(self, manifest: dict[str, Any]) -> None:
        text = json.dumps(manifest, allow_nan=False).encode()
        self._file.write(text + _TAIL.pack(len(text), hashlib.sha256(self._head + text).digest()))


class Reader:
    def __init__(self, file: BinaryIO, name: str, threads: int | None = 1) -> None:
        self._file, self._name, self._threads = file, name, threads
        head, size = file.read(_HEAD.size), file.seek(0, os.SEEK_END)
        if not head.startswith(_MAGIC):
            raise ModelFileError(f"{name}: not a Trenches model, or a damaged one.")
        room = size - _HEAD.size - _TAIL.size
        if room < 0:
            raise self.damaged()
        file.seek(size - _TAIL.size)
        length, checksum = _TAIL.unpack(file.read())
        if length > min(room, 2**31):
            raise self.damaged()
        file.seek(size - _TAIL.size - length)
        text = file.read(length)
        if hashlib.sha256(head + text).digest() != checksum:
            raise self.damaged()
        version = _HEAD.unpack(head)[1]
        if version > VERSION:
            raise ModelFileError(
                f"{name}: its format is version {version}, and this Trenches reads up to "
                f"{VERSION}. Upgrade Trenches."
            )
        self.manifest: dict[str, Any] = json.loads(text)
        self._unread = room - length

    def damaged(self) -> DamagedError:
        return DamagedError(f"{self._name}: the model file is damaged: cut short or altered.")

    def chunks(self, entries: list[ChunkEntry]) -> Iterator[Columns]:
        """Yield each chunk's columns, while the next chunk is read and checked."""
        return overlapped(self._chunk, entries, self._threads != 1 and len(entries) > 1)

    def _chunk(self, entry: ChunkEntry) -> Columns:
        types = [np.dtype((column["type"], (column["count"],))) for column in entry["columns"]]
        size = sum(each.itemsize for each in types)
        self._unread -= size
        self._file.seek(entry["offset"])
        data = bytearray(size if self._unread >= 0 else 0)
        self._file.readinto(data)  # type: ignore[attr-defined]
        if hashlib.sha256(data).hexdigest() != entry["sha256"]:
            raise self.damaged()
        columns, offset = {}, 0
        for column, each in zip(entry["columns"], types, strict=True):
            columns[column["name"]] = np.frombuffer(data, each.base, column["count"], offset)
            offset += each.itemsize
        return columns

    def finish(self) -> None:
        """Check, after reading every chunk, that checksums have covered every byte."""
        if self._unread:
            raise self.damaged()
