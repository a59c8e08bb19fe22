"""Turns Ctrl-C and SIGTERM into a request to stop, so that no batch is left half learned."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def on_signals(stop: Callable[[], None], *signals: signal.Signals) -> Iterator[list[int]]:
    """Call `stop` on each signal, and yield the list of those received. Main thread only."""
    arrived: list[int] = []

    def handle(number: int, _: Any) -> None:
        arrived.append(number)
        stop()

    is_main = threading.current_thread() is threading.main_thread()
    before = {each: signal.signal(each, handle) for each in signals if is_main}
    try:
        yield arrived
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
