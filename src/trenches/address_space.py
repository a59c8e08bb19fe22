"""Stays within `ulimit -v`. LLVM, Arrow and new threads abort or hang when they run out of it."""

import mmap
import resource

_BYTES_WITH_ONE_THREAD, _BYTES_FOR_THREAD = 2**31, 2**29


def limit() -> int | None:
    found = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if found == resource.RLIM_INFINITY else found


def require(size: int) -> None:
    """Raise MemoryError unless so many more bytes can be had."""
    if limit():
        try:
            mmap.mmap(-1, size, prot=0).close()
        except OSError:
            raise MemoryError from None


def affordable_threads(wanted: int) -> int:
    most = limit()
    if most is None:
        return wanted
    return max(1, min(wanted, 1 + (most - _BYTES_WITH_ONE_THREAD) // _BYTES_FOR_THREAD))
