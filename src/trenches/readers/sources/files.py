"""Files and the objects of a store, alone or as the parts of a folder."""

import dataclasses
import functools
import hashlib
import itertools
import os
import stat
from collections.abc import Iterator
from typing import BinaryIO

from trenches.errors import DataError, Place
from trenches.keys.column_names import normal_name
from trenches.readers.block import Block
from trenches.readers.formats import compression
from trenches.readers.formats.decoding import read_blocks
from trenches.readers.request import Request
from trenches.readers.sources import folders
from trenches.readers.sources.source import Folder, Identity, Source
from trenches.readers.totals import without_totals
from trenches.stores.locations import Location, StorePath, read_in_order, size_of

_MAGIC_BYTES = 10
# Stored fingerprints depend on these.
_WHOLE_BYTES = 2**24
_PIECES, _PIECE_BYTES = 256, 2**14


class File(Source):
    def __init__(self, path: Location, folder: Folder | None = None, depth: int = 0) -> None:
        """`depth` is how many folders lie between the given `folder` and the file."""
        self.path, self.name, self.folder, self._depth = path, str(path), folder, depth
        self._remembered_fingerprint = functools.cache(self._fingerprint)
        if isinstance(path, StorePath):
            path.listed = path.found()
            self.size, self.is_remote = path.listed.size, True
            return
        try:
            status = path.stat()
            if not stat.S_ISREG(status.st_mode):
                raise DataError("this is not an ordinary file.", place=Place(self.name))
            path.open("rb").close()
        except OSError as error:
            raise DataError(f"{error.strerror}.", place=Place(self.name)) from None
        self.size = status.st_size

    def partition(self, request: Request) -> folders.Partition:
        """Return the columns that folders' names give. Those above the given folder must be known."""
        names = self.path.absolute().parent.parts
        cut = len(names) - self._depth
        known = request.columns | request.labels
        above = folders.partition_of(names[:cut])
        wanted = {name: value for name, value in above.items() if normal_name(name) in known}
        return {**wanted, **folders.partition_of(names[cut:])}

    @without_totals
    def blocks(self, request: Request) -> Iterator[Block]:
        with self.path.open("rb", buffering=0) as file:
            size = self._size_of(file)

            def check_whole() -> None:
                now = self._size_of(file)
                if now < size:
                    raise DataError(
                        f"it was cut from {size:,} to {now:,} bytes while it was being read. Run "
                        "again when it is whole.",
                        place=Place(self.name),
                    )

            def fill(out: memoryview) -> int:
                count = file.readinto(out)  # type: ignore[attr-defined]
                check_whole()
                return count

            blocks = read_blocks(fill, self.name, self.path, request)
            for block in folders.with_partition(blocks, self.partition(request)):
                share = block.share_read or min(1.0, file.tell() / max(1, self.size))
                yield dataclasses.replace(block, share_read=share)
            check_whole()

    def _size_of(self, file: BinaryIO) -> int:
        return self.size if self.is_remote else os.fstat(file.fileno()).st_size

    def identity(self) -> Identity:
        return Identity(str(self.path.resolve()), size_of(self.path), self._remembered_fingerprint)

    def ends_row(self, size: int) -> bool:
        with self.path.open("rb") as file:
            if compression.form_of(file.read(_MAGIC_BYTES), self.name):
                return True
            file.seek(max(0, size - 2))  # Two bytes on each side, for UTF-16.
            before, after = file.read(2).strip(b"\0"), file.read(2).strip(b"\0")
        return before.endswith((b"\n", b"\r")) or after[:1] in b"\r\n"

    def _fingerprint(self, size: int) -> str:
        """Return a hash of the first `size` bytes, or of evenly spaced pieces if they are many.

        Hive-style folders (`day=3`) count too: the same bytes under another day are other rows.
        An object's ETag stands for its bytes, so that none need be fetched.
        """
        above = reversed(self.path.absolute().parent.parts)
        partition = itertools.takewhile(lambda name: "=" in name, above)
        digest = hashlib.sha256(os.fsencode("/".join(partition)))
        if isinstance(self.path, StorePath):
            etag = self.path.found().etag or self.name
            digest.update(f"{etag.strip(chr(34))} {size == self.size}".encode())
            return digest.hexdigest()[:32]
        with self.path.open("rb") as file:
            if size <= _WHOLE_BYTES:
                digest.update(file.read(size))
            else:
                for piece in range(_PIECES):
                    file.seek(piece * (size - _PIECE_BYTES) // (_PIECES - 1))
                    digest.update(file.read(_PIECE_BYTES))
        return digest.hexdigest()[:32]


def files_of(name: str, root: Location, paths: list[Location]) -> list[Source]:
    """Return the sources for some files below a folder, which were given under one name."""
    folder = Folder(name, len(paths))
    read_in_order(paths)
    return [File(each, folder, len(each.parts) - len(root.parts) - 1) for each in paths]
