"""Writes an object whole or not at all: first to a temporary file, then in one upload."""

import contextlib
import secrets
import tempfile
from collections.abc import Iterator
from typing import BinaryIO

from trenches.errors import StoreError, temporary_space
from trenches.stores.locations import StorePath


@contextlib.contextmanager
def uploading(path: StorePath) -> Iterator[BinaryIO]:
    with temporary_space(f"a copy of {path}"), tempfile.TemporaryFile() as file:
        yield file
        file.flush()
        stored = path.bucket.write(path.key, file, path.replaces)
    path.replaces = path.replaces and stored


def check_can_upload(path: StorePath) -> None:
    """Raise now what an upload would raise, by storing an empty, hidden object and deleting it."""
    if path.is_writable:
        return
    if path.ends_in_slash or not path.key:
        raise StoreError(f"{path}/: it is a folder. Add a name for the object.")
    trial = path.parent / f".{path.name[:50]}.{secrets.token_hex(4)}.part"
    try:
        with uploading(trial):
            pass
    except StoreError as error:
        raise StoreError(str(error).replace(str(trial), str(path))) from None
    with contextlib.suppress(StoreError):  # Credentials may allow writing, but no deleting.
        path.bucket.delete(trial.key)
    path.is_writable = True
