"""Bytes as they arrive: from a file, or from a pipe that may trickle and never end."""

import contextlib
import io
import select
import sys
import threading
import time

import numpy as np

from trenches.jit.memory import pooled
from trenches.readers.chunks import Fill

_MAGIC_BYTES = 10
_PIPE_BYTES = 2**20
_POLL_SECONDS, _GATHER_SECONDS = 0.1, 0.25


class Stopped(Exception):
    """The job wants no more rows. Unlike an end of input, this leaves a partial line unread."""


def gathering(pipe: io.FileIO, stop: threading.Event) -> Fill:
    """Waits for a first byte, then takes what comes within a moment.

    So a fast pipe fills the buffer, and a slow one does not keep its rows waiting.
    """
    if sys.platform == "win32":  # It cannot poll a pipe.
        return lambda out: pipe.readinto(out) or 0
    if sys.platform == "linux":
        import fcntl

        with contextlib.suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    poller = select.poll()
    poller.register(pipe, select.POLLIN)
    ended = False

    def fill(out: memoryview) -> int:
        nonlocal ended
        count, deadline = 0, float("inf")
        while not ended and count < len(out) and (left := deadline - time.monotonic()) > 0:
            is_ready = poller.poll(1000 * min(left, _POLL_SECONDS))
            if stop.is_set():
                raise Stopped
            if is_ready and (size := pipe.readinto(out[count:])) is not None:
                count, ended = count + size, size == 0
                deadline = min(deadline, time.monotonic() + _GATHER_SECONDS)
        return count

    return fill


def peeked(fill: Fill, size: int) -> tuple[bytes, Fill]:
    """The first bytes, enough to know a format by, and all the bytes again.

    It reads up to `size` at once, so that looking does not cut a first block short.
    """
    buffer, count = memoryview(pooled(size, np.uint8).data), 0
    while count < _MAGIC_BYTES and b"\n" not in bytes(buffer[:count]):
        if not (more := fill(buffer[count:])):
            break
        count += more
    held = buffer[:count]

    def fill_again(out: memoryview) -> int:
        nonlocal held
        if not held:
            return fill(out)
        given = min(len(held), len(out))
        out[:given], held = held[:given], held[given:]
        return given

    return bytes(held[:_MAGIC_BYTES]), fill_again


class Filled(io.RawIOBase):
    """A file for Arrow to read, which takes a short read for the end."""

    def __init__(self, fill: Fill) -> None:
        self._fill = fill

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: object) -> int:
        out, count = memoryview(buffer), 0  # type: ignore[arg-type]
        while count < len(out) and (size := self._fill(out[count:])):
            count += size
        return count
