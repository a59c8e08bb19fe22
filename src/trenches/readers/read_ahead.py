"""The threads that split, decode and encode blocks ahead of the job that uses them."""

import itertools
import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Of blocks in each `map`, so that memory does not grow with the number of cores.
_MOST_AHEAD = 6


class ReadAhead:
    """A pool of threads. With `threads=1` there is none, and the caller does all the work."""

    def __init__(self, threads: int = 1) -> None:
        self.threads = threads
        self._pool = ThreadPoolExecutor(threads) if threads > 1 else None
        self._feeders: dict[threading.Thread, threading.Semaphore] = {}
        self._is_closed = False

    def submit(self, work: Callable[[], Result]) -> Callable[[], Result]:
        """Start some work, and return a function that waits for its result."""
        return self._pool.submit(work).result if self._pool else work

    def map(self, function: Callable[[Item], Result], items: Iterator[Item]) -> Iterator[Result]:
        """Yield `function` of each item, in order. An error is raised in its turn.

        It works ahead by one item for each thread. The items are taken on a
        thread of their own, so that waiting for a pipe does not hold back a finished result.
        """
        if self._pool is None:
            yield from map(function, items)
            return
        results: queue.SimpleQueue[Callable[[], Result] | BaseException | None]
        results = queue.SimpleQueue()
        room = threading.Semaphore(min(self.threads, _MOST_AHEAD))

        def feed(pool: ThreadPoolExecutor) -> None:
            try:
                while room.acquire() and not self._is_closed:
                    results.put(pool.submit(function, next(items)).result)
                results.put(CancelledError())
            except BaseException as error:
                results.put(None if isinstance(error, StopIteration) else error)

        feeder = threading.Thread(target=feed, args=[self._pool], daemon=True)
        self._feeders[feeder] = room
        feeder.start()
        while (wait := results.get()) is not None:
            if isinstance(wait, BaseException):
                raise wait
            result = wait()
            room.release()
            yield result
        self._feeders.pop(feeder, None)

    def close(self) -> None:
        """End all the threads. The caller must first unblock any that waits for a pipe."""
        self._is_closed = True
        for room in list(self._feeders.values()):
            room.release()
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
        while self._feeders:  # The first may start others until it has ended.
            feeder = next(iter(self._feeders.copy()))
            feeder.join()
            self._feeders.pop(feeder, None)


def started(items: Iterator[Item]) -> Iterator[Item]:
    """Return the same items, with the first computed now. The rest stay lazy, to bound memory."""
    return itertools.chain(list(itertools.islice(items, 1)), items)
