"""Reloads a model file whenever it is replaced."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from trenches.errors import TrenchesError
from trenches.notices import ShowMessage
from trenches.serve.served import Served
from trenches.serve.status import Status

_SECONDS_BETWEEN_POLLS = 0.25


class Reloader:
    def __init__(self, path: Path, load: Callable[[], Served], show: ShowMessage) -> None:
        self._path, self._load, self._show = path, load, show
        self._seen = self._identity()
        self.served = load()
        self.problems: list[str] = []

    def status(self) -> Status:
        return Status(model=self.served.digest, problems=self.problems)

    def _identity(self) -> tuple[int, ...] | None:
        with contextlib.suppress(OSError):
            status = self._path.stat()
            return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return None

    def poll(self) -> None:
        if (identity := self._identity()) != self._seen:
            self._seen = identity
            try:
                self.served, self.problems = self._load(), []
                self._show("note", f"Now serving model {self.served.digest}.")
            except (TrenchesError, OSError, MemoryError) as error:
                self.problems = [f"Keeping model {self.served.digest}: {error}"]
                self._show("warning", self.problems[0])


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
