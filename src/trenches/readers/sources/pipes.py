"""Standard input and named pipes, which may trickle and never end."""

import contextlib
import fcntl
import io
import os
import select
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from trenches.errors import DataError, Place
from trenches.readers.block import Block
from trenches.readers.byte_streams import Fill
from trenches.readers.formats.decoding import read_blocks
from trenches.readers.request import Request, StoppedError
from trenches.readers.sources.source import Source
from trenches.readers.totals import without_totals

_PIPE_BYTES = 2**20
_POLL_SECONDS, GATHER_SECONDS = 0.1, 0.25


class Pipe(Source):
    """A named pipe, or standard input if there is no path."""

    is_stream = True

    def __init__(self, path: Path | None) -> None:
        self._path, self.name = path, str(path or "standard input")

    @without_totals
    def blocks(self, request: Request) -> Iterator[Block]:
        with self._opened() as pipe, contextlib.suppress(StoppedError):
            yield from read_blocks(_polling(pipe, request.stop), self.name, None, request)

    def _opened(self) -> io.FileIO:
        try:
            if self._path is None:
                return io.FileIO(0, closefd=False)
            # A plain open would wait for a writer, and could not be stopped.
            return io.FileIO(os.open(self._path, os.O_RDONLY | os.O_NONBLOCK))
        except OSError as error:
            raise DataError(f"{error.strerror}.", place=Place(self.name)) from None


def _polling(pipe: io.FileIO, stop: threading.Event) -> Fill:
    """Return a `Fill` that waits for a first byte, and then takes what comes within a moment.

    So a fast pipe fills the buffer, and a slow one does not keep its rows waiting.
    """
    if sys.platform == "linux":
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
                raise StoppedError
            if is_ready and (size := pipe.readinto(out[count:])) is not None:
                count, ended = count + size, size == 0
                deadline = min(deadline, time.monotonic() + GATHER_SECONDS)
        return count

    return fill
