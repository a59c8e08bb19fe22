"""Keeps compiled kernels on disk, one file for each kernel, signature and processor.

Numba's own cache cannot be read from a read-only install, misses edits to other files, and may mix
up what two processes compile at once.
"""

import contextlib
import fcntl
import functools
import hashlib
import os
import pickle
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

_CHECKSUM_BYTES = 32


def folders() -> list[Path]:
    """Return where kernels are looked for. New ones go to the first that can be written."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "trenches")]
    return [Path(__file__).parents[1] / "__pycache__" / "kernels", Path(user_cache_dir("trenches"))]


def writable_folder() -> Path | None:
    for folder in folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None


@functools.cache
def _platform() -> str:
    versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__
    processor = cpu_target.target_context.codegen().magic_tuple()
    return repr([versions, processor, numba.config.BOUNDSCHECK, int(numba.config.OPT)])


class KernelCache(NullCache):
    def __init__(self, name: str) -> None:
        """`name` tells the kernel and the state of its sources."""
        self._name = name

    def file_name(self, signature: Any) -> str:
        key = hashlib.sha256(f"{_platform()}{tuple(signature)}".encode()).hexdigest()
        return f"{self._name}-{key[:20]}.kernel"

    def has(self, signature: Any) -> bool:
        return self._read(signature) is not None

    def _read(self, signature: Any) -> bytes | None:
        for folder in folders():
            with contextlib.suppress(OSError):
                stored = (folder / self.file_name(signature)).read_bytes()
                if hashlib.sha256(stored[_CHECKSUM_BYTES:]).digest() == stored[:_CHECKSUM_BYTES]:
                    return stored[_CHECKSUM_BYTES:]
        return None

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        stored = self._read(signature)
        return stored and CompileResult._rebuild(target_context, *pickle.loads(stored))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals or not (folder := writable_folder()):
            return
        stored, path = dumps(compiled._reduce()), folder / self.file_name(signature)
        draft = path.with_suffix(f".{os.urandom(6).hex()}.part")
        try:
            draft.write_bytes(hashlib.sha256(stored).digest() + stored)
            draft.replace(path)
        except OSError:  # A full disk costs the next run a compile, and must not fail this one.
            draft.unlink(missing_ok=True)

    @contextlib.contextmanager
    def claimed(self, signature: Any, waits: bool) -> Iterator[bool]:
        """Hold the right to compile a signature. Give False if another process has it."""
        folder = writable_folder()
        with contextlib.ExitStack() as held:
            is_ours = True
            try:
                if folder:
                    path = (folder / self.file_name(signature)).with_suffix(".lock")
                    how = fcntl.LOCK_EX if waits else fcntl.LOCK_EX | fcntl.LOCK_NB
                    fcntl.flock(held.enter_context(path.open("a")), how)
                    held.callback(path.unlink, missing_ok=True)
            except OSError as error:  # Without locks, two processes only do the same work.
                is_ours = not isinstance(error, BlockingIOError)
            yield is_ours
