"""Writes files atomically: each is replaced completely or not at all."""

import contextlib
import errno
import fcntl
import glob
import math
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from trenches.output.locks import open_locked
from trenches.stores.locations import Location, StorePath
from trenches.stores.writing import check_can_upload, uploading

_MOST_LINKS = 8
_BYTES_FOR_WRITEBACK = 2**16


def check_writable(path: Location) -> None:
    """Raise now, before any work is done, the error that writing to the path would raise."""
    if isinstance(path, StorePath):
        check_can_upload(path)
        return
    if path.is_dir():
        raise OSError(errno.EISDIR, "It is a folder, not a file", str(path))
    descriptor = _descriptor(path)
    if descriptor is not None:
        with _errors_naming(path):
            os.write(descriptor, b"")
        return
    if _is_device(path):
        return
    if not path.resolve().parent.is_dir():
        raise OSError(errno.ENOENT, "Its folder does not exist", str(path))
    with _errors_naming(path):
        draft = draft_of(path.resolve())
        draft.touch()
        draft.unlink()


@contextlib.contextmanager
def replacing(path: Location) -> Iterator[BinaryIO]:
    """Yield a temporary file, which takes the path's place once it is whole and on disk."""
    if isinstance(path, StorePath):
        with uploading(path) as spooled:
            yield spooled
        return
    descriptor = _descriptor(path)
    if descriptor is not None:
        sys.stdout.flush()
        # Opening it by name would truncate a file that the shell opened for appending.
        with _errors_naming(path), os.fdopen(descriptor, "wb", closefd=False) as stream:
            yield stream
        return
    if _is_device(path):
        with _errors_naming(path), path.open("wb") as device:
            yield device
        return
    target = path.resolve()
    _remove_dead_drafts(target)
    draft = draft_of(target)
    try:
        with _errors_naming(path, draft), open_locked(draft, math.inf, needs_lock=False) as file:
            yield file
            file.flush()
            sync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
            _sync_folder(target.parent)
    finally:
        draft.unlink(missing_ok=True)


def sync(descriptor: int) -> None:
    """Wait until a file is on the disk. On macOS, `fsync` leaves it in the drive's cache."""
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        with contextlib.suppress(OSError):  # Not every file system has it.
            fcntl.fcntl(descriptor, full_sync)
            return
    os.fsync(descriptor)


def _remove_dead_drafts(target: Path) -> None:
    """Remove what killed runs left of this file. A live run keeps its draft locked."""
    for draft in target.parent.glob(f".{glob.escape(target.name[:50])}.{'[0-9a-f]' * 8}.part"):
        with contextlib.suppress(OSError), open_locked(draft):
            draft.unlink()


def flush_early(file: BinaryIO, size: int) -> None:
    """Flush, and start writing the last `size` bytes to disk, so that a final fsync has little to do."""
    file.flush()
    if size >= _BYTES_FOR_WRITEBACK and sys.platform == "linux":
        with contextlib.suppress(OSError):  # A pipe or a terminal.
            os.posix_fadvise(file.fileno(), file.tell() - size, size, os.POSIX_FADV_DONTNEED)


def _descriptor(path: Path) -> int | None:
    """Return the file descriptor that a path such as /dev/stdout or /dev/fd/3 names, if any."""
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and path.parent.resolve() == Path("/dev/fd").resolve():
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def is_stream(path: Location) -> bool:
    """Return whether the path is a pipe, a device, or a name for an open file such as /dev/stdout."""
    return isinstance(path, Path) and (_descriptor(path) is not None or _is_device(path))


def _is_device(path: Path) -> bool:
    return path.exists() and not path.is_file() and not path.is_dir()


def draft_of(path: Path, suffix: str = "part") -> Path:
    """Return a new name for a temporary file beside the path."""
    return path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.{suffix}")


def _sync_folder(folder: Path) -> None:
    with contextlib.suppress(OSError):  # Some systems cannot sync a folder.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            sync(descriptor)
        finally:
            os.close(descriptor)


@contextlib.contextmanager
def _errors_naming(path: Path, draft: Path | None = None) -> Iterator[None]:
    """Put the user's path in an OSError that names no file, or names the temporary file."""
    try:
        yield
    except OSError as error:
        if draft is None or error.filename in (None, str(draft)):
            error.filename = str(path)
        raise
