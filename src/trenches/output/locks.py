"""Locks on files, which the system lets go of when a process dies."""

import contextlib
import errno
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from trenches.errors import TrenchesError
from trenches.stores.locations import Location, StorePath

_NO_LOCKS_HERE = errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP


@contextlib.contextmanager
def open_locked(path: Path, waits: bool) -> Iterator[BinaryIO]:
    """Open a file to write, creating it if need be. Unless it `waits`, raise if it is locked."""
    while True:
        with open(path, "wb", opener=_without_emptying) as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | (0 if waits else fcntl.LOCK_NB))
            except OSError as error:
                if not waits or error.errno not in _NO_LOCKS_HERE:
                    raise
            if os.fstat(file.fileno()).st_nlink:  # Else its last holder has just removed it.
                yield file
                return


def _without_emptying(path: str, flags: int) -> int:
    return os.open(path, flags & ~os.O_TRUNC, 0o666)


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
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(open_locked(lock, waits=False))
        except BlockingIOError:
            raise TrenchesError(
                f"{model}: another run is updating it, and one's work would be lost. Run again when "
                "that has finished."
            ) from None
        except OSError as error:
            if error.errno not in _NO_LOCKS_HERE:
                raise
        stack.callback(lock.unlink, missing_ok=True)
        yield
