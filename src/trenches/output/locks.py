"""Locks on files, which the system lets go of when a process dies."""

import contextlib
import errno
import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from trenches.errors import TrenchesError
from trenches.stores.locations import Location, StorePath

_NO_LOCKS_HERE = errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP
_SECONDS_FOR_FOLDER = 2  # The learner of a killed server takes a moment to end.


def open_locked(path: Path, seconds: float = 0, needs_lock: bool = True) -> BinaryIO:
    """Open a file to write, creating it if need be. Raise if it stays locked for `seconds`.

    Unless it `needs_lock`, a file system without locks gives the file unlocked.
    """
    deadline = time.monotonic() + seconds
    while True:
        file = open(path, "wb", opener=_without_emptying)  # noqa: SIM115
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno in _NO_LOCKS_HERE and not needs_lock:
                return file
            file.close()
            if not isinstance(error, BlockingIOError) or time.monotonic() >= deadline:
                raise
            time.sleep(0.02)
        else:
            if os.fstat(file.fileno()).st_nlink:  # Else its last holder has just removed it.
                return file
            file.close()


def _without_emptying(path: str, flags: int) -> int:
    return os.open(path, flags & ~os.O_TRUNC, 0o666)


def lock_folder(path: Path) -> BinaryIO:
    """Return a state folder's lock. It holds until every process that inherits it has ended."""
    path.mkdir(parents=True, exist_ok=True)
    try:
        return open_locked(path / "lock", _SECONDS_FOR_FOLDER)
    except BlockingIOError:
        raise TrenchesError(f"{path}: another learner is using this state.") from None
    except OSError as error:
        if error.errno not in _NO_LOCKS_HERE:
            raise
        raise TrenchesError(
            f"{path}: its file system has no locks, so a second learner could damage the state. "
            "Give --state a folder on a local disk."
        ) from None


@contextlib.contextmanager
def updating(model: Location) -> Iterator[None]:
    """Keep other runs from replacing a model between the reading of it and the saving.

    A store has no locks. There, the save fails if another run has saved first.
    """
    if isinstance(model, StorePath):
        model.replaces = model.replaces or model.version()
        yield
        return
    target = model.resolve()
    lock = target.with_name(f".{target.name[:200]}.lock")
    try:
        file = open_locked(lock, needs_lock=False)
    except BlockingIOError:
        raise TrenchesError(
            f"{model}: another run is updating it, and one's work would be lost. Run again when "
            "that has finished."
        ) from None
    with file:
        try:
            yield
        finally:
            lock.unlink(missing_ok=True)
