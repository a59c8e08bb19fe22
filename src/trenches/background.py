"""Runs work on a second thread, while the caller goes on to the next batch or chunk."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any


def overlapped(
    work: Callable[[Any], Any], items: Iterable[Any], in_background: bool
) -> Iterator[Any]:
    """Like `map`, but work on a second thread, one item ahead of the caller."""
    if not in_background:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(1) as thread:
        started: list[Future[Any]] = []
        for item in items:
            started.append(thread.submit(work, item))
            if len(started) > 1:
                yield started.pop(0).result()
        yield from (each.result() for each in started)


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
