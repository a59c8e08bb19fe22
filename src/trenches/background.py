"""Runs a batch's follow-up work on a second thread, while the next is learned or scored."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any


class BackgroundWorker:
    """Runs one task at a time, in order. An error is raised by the next `run` or by `finish`."""

    def __init__(self) -> None:
        self._thread: ThreadPoolExecutor | None = None
        self._last: Future[None] | None = None

    def run(self, in_background: bool, work: Callable[..., None], *arguments: Any) -> None:
        self._wait()
        if in_background:
            self._thread = self._thread or ThreadPoolExecutor(1)
            self._last = self._thread.submit(work, *arguments)
        else:
            work(*arguments)

    def _wait(self) -> None:
        last, self._last = self._last, None
        if last:
            last.result()

    def finish(self) -> None:
        if self._thread:
            self._thread.shutdown()
            self._thread = None
        self._wait()
