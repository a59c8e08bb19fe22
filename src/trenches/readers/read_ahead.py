"""Reading and hashing, run beside their consumer behind a bounded queue, in input order."""

import itertools
import queue
import threading
from collections.abc import Callable, Generator, Iterator
from typing import Generic, TypeVar

Item = TypeVar("Item")

_MOST_WORKERS = 4
_SPARE_TASKS = 1


def run_ahead(
    tasks: Iterator[Iterator[Item]], threads: int, stop: threading.Event
) -> Generator[Item, None, None]:
    """Chain lazy iterators, working out the first item of each in advance on other threads.

    Sets `stop` when it is closed, which must unblock `tasks`.
    """
    if threads == 1:
        yield from itertools.chain.from_iterable(tasks)
        return
    workers = min(threads, _MOST_WORKERS)
    ahead = _Ahead(tasks, workers + _SPARE_TASKS)
    pool = [threading.Thread(target=ahead.work, daemon=True) for _ in range(workers)]
    for thread in pool:
        thread.start()
    try:
        while (items := ahead.next()) is not None:
            yield from items
    finally:
        stop.set()
        ahead.close(workers)
        for thread in pool:
            thread.join()


class _Ahead(Generic[Item]):
    def __init__(self, tasks: Iterator[Iterator[Item]], depth: int) -> None:
        self._tasks, self._open = tasks, True
        self._turn, self._room = threading.Lock(), threading.Semaphore(depth)
        self._results: queue.SimpleQueue[Callable[[], Iterator[Item] | BaseException | None]]
        self._results = queue.SimpleQueue()

    def work(self) -> None:
        while self._room.acquire() and self._open:
            result: queue.SimpleQueue[Iterator[Item] | BaseException | None] = queue.SimpleQueue()
            try:
                with self._turn:
                    self._results.put(result.get)
                    task = next(self._tasks, None) if self._open else None
                result.put(task and itertools.chain(list(itertools.islice(task, 1)), task))
            except BaseException as error:
                result.put(error)

    def next(self) -> Iterator[Item] | None:
        result = self._results.get()()
        self._room.release()
        if isinstance(result, BaseException):
            raise result
        return result

    def close(self, workers: int) -> None:
        self._open = False
        self._room.release(workers)
