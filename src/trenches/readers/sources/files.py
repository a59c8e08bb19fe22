"""Ordinary files, alone or as the parts of a folder."""

import dataclasses
import hashlib
import itertools
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from trenches.errors import DataError, Place
from trenches.readers.block import Block
from trenches.readers.formats import compression
from trenches.readers.formats.decoding import read_blocks
from trenches.readers.request import Request
from trenches.readers.sources import folders
from trenches.readers.sources.source import Folder, Identity, Source

_MAGIC_BYTES = 10
# Stored fingerprints depend on these.
_WHOLE_BYTES = 2**24
_PIECES, _PIECE_BYTES = 256, 2**14


class File(Source):
    def __init__(self, path: Path, folder: Folder | None = None) -> None:
        self.path, self.name, self.folder = path, str(path), folder
        self.partition = folders.partition_of(path.relative_to(folder.name)) if folder else {}
        try:
            status = path.stat()
            if not stat.S_ISREG(status.st_mode):
                raise DataError("this is not an ordinary file.", place=Place(self.name))
            path.open("rb").close()
        except OSError as error:
            raise DataError(f"{error.strerror}.", place=Place(self.name)) from None
        self.size = status.st_size

    def blocks(self, request: Request) -> Iterator[Block]:
        with self.path.open("rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size

            def check_whole() -> None:
                if (now := os.fstat(file.fileno()).st_size) < size:
                    raise DataError(
                        f"it was cut from {size:,} to {now:,} bytes while it was being read. Run "
                        "again when it is whole.",
                        place=Place(self.name),
                    )

            def fill(out: memoryview) -> int:
                count = file.readinto(out)
                check_whole()
                return count

            blocks = read_blocks(fill, self.name, self.path, request)
            for block in folders.with_partition(blocks, self.partition):
                share = block.share_read or min(1.0, file.tell() / max(1, self.size))
                yield dataclasses.replace(block, share_read=share)
            check_whole()

    def identity(self) -> Identity:
        return Identity(str(self.path.resolve()), self.path.stat().st_size, self._fingerprint)

    def ends_row(self, size: int) -> bool:
        with self.path.open("rb") as file:
            if compression.is_compressed(file.read(_MAGIC_BYTES)):
                return True
            file.seek(max(0, size - 2))  # Two bytes on each side, for UTF-16.
            before, after = file.read(2).strip(b"\0"), file.read(2).strip(b"\0")
        return before.endswith((b"\n", b"\r")) or after[:1] in b"\r\n"

    def _fingerprint(self, size: int) -> str:
        """Return a hash of the first `size` bytes, or of evenly spaced pieces if they are many.

        Hive-style folders (`day=3`) count too: the same bytes under another day are other rows.
        """
        above = reversed(self.path.absolute().parent.parts)
        partition = itertools.takewhile(lambda name: "=" in name, above)
        digest = hashlib.sha256(os.fsencode("/".join(partition)))
        with self.path.open("rb") as file:
            if size <= _WHOLE_BYTES:
                digest.update(file.read(size))
            else:
                for piece in range(_PIECES):
                    file.seek(piece * (size - _PIECE_BYTES) // (_PIECES - 1))
                    digest.update(file.read(_PIECE_BYTES))
        return digest.hexdigest()[:32]


def files_in(path: Path) -> list[Source]:
    """Return the data files in a folder, at any depth."""
    if not (paths := list(folders.parts_of(path))):
        raise DataError("there are no data files in this folder.", place=Place(str(path)))
    folder = Folder(str(path), len(paths))
    return [File(each, folder) for each in paths]
