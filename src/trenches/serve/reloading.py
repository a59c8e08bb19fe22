"""Reloads a model file whenever it is replaced."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from trenches.errors import StoreError, TrenchesError
from trenches.notices import ShowMessage
from trenches.serve.served import Served
from trenches.serve.status import Status
from trenches.stores.locations import Location, StorePath, version_of

_SECONDS_BETWEEN_POLLS, _SECONDS_BETWEEN_REQUESTS = 0.25, 2


class Reloader:
    def __init__(self, path: Location, load: Callable[[], Served], show: ShowMessage) -> None:
        self._path, self._load, self._show = path, load, show
        self._seen, self._next_poll = version_of(path), 0.0
        self.served = load()
        self.problems: list[str] = []

    def status(self) -> Status:
        return Status(model=self.served.digest, problems=self.problems)

    def poll(self) -> None:
        if time.monotonic() < self._next_poll:
            return
        if isinstance(self._path, StorePath):  # Each request costs money.
            self._next_poll = time.monotonic() + _SECONDS_BETWEEN_REQUESTS
        try:
            version = version_of(self._path)
        except StoreError as error:
            version = (str(error),)
        if version != self._seen:
            self._seen = version
            try:
                self.served, self.problems = self._load(), []
                self._show("note", f"Now serving model {self.served.digest}.")
            except (TrenchesError, OSError, MemoryError) as error:
                self.problems = [f"Keeping model {self.served.digest}: {error}"]
                self._show("warning", self.problems[0])
                if isinstance(error.__context__, StoreError) and len(version or ()) > 1:
                    self._seen = ()  # The download failed, and the model may be sound: try again.


@contextlib.contextmanager
def repeating(work: Callable[[], None]) -> Iterator[None]:
    stop = threading.Event()

    def repeat() -> None:
        while not stop.wait(_SECONDS_BETWEEN_POLLS):
            work()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
