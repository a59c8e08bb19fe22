"""Shares out the listed kernels. A process compiles each one that no other has claimed."""

import contextlib
import gc
import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager

from numba.core.registry import cpu_target

from trenches.jit.cache import writable_folder
from trenches.warming.signatures import Signature, listed

_SIGNATURES_FOR_HELPER = 6
_SLOWEST = "trenches.features.cells.listing", "trenches.engine.factors", "trenches.engine.linear"
"""The first helper starts with these groups of kernels, each of which shares much code."""


def is_compiled(signature: Signature) -> bool:
    try:
        return signature.kernel.cache.has(signature.types)
    except AttributeError:  # The list is older than the source, which a test reports.
        return True


def compile_unclaimed(signature: Signature) -> None:
    if not is_compiled(signature):
        signature.kernel.compile_unless_claimed(signature.types)


@contextlib.contextmanager
def helped(signatures: Sequence[Signature], threads: int) -> Iterator[None]:
    """Meanwhile, let forked processes compile the signatures. Call it before starting any thread."""
    count, helpers = min(threads - 1, len(signatures) // _SIGNATURES_FOR_HELPER, 7), []
    cpu_target.target_context.refresh()  # It imports the compiler, once for all.
    try:
        with contextlib.suppress(OSError):  # Whatever no helper does is compiled here.
            for number in range(count):
                # Backwards, since the parent goes forwards, and neighbours share their helpers.
                first = len(signatures) - 1 - number * len(signatures) // (count + 1)
                helpers.append(_helper([signatures[first - n] for n in range(len(signatures))]))
        yield
    finally:
        for helper in helpers:
            os.kill(helper, signal.SIGKILL)
            os.waitpid(helper, 0)


def compiling_ahead(jobs: Sequence[str], threads: int) -> AbstractContextManager[None]:
    """On a first run, let helpers compile the kernels that the jobs will come to later."""
    wanted = [each for each in listed() if each.job in jobs]
    if not wanted or is_compiled(wanted[-1]) or not writable_folder():
        return contextlib.nullcontext()
    first = [each for start in _SLOWEST for each in wanted if each.kernel_name.startswith(start)]
    wanted = [each for each in wanted if each not in first] + first[::-1]
    return helped([each for each in wanted if not is_compiled(each)], threads)


def _helper(signatures: Sequence[Signature]) -> int:
    parent = os.getpid()
    if child := os.fork():
        return child
    try:
        gc.disable()
        for descriptor in range(3):  # So that nobody waits for it at the other end of a pipe.
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
        for each in signatures:
            if os.getppid() == parent:
                compile_unclaimed(each)
    finally:
        os._exit(0)
