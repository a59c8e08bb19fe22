"""Takes up a model file whenever it is replaced."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from trenches.errors import TrenchesError
from trenches.serve.served import Served
from trenches.serve.status import Status

_SECONDS_BETWEEN_LOOKS = 0.25


class Reloader:
    def __init__(
        self, path: Path, load: Callable[[], Served], say: Callable[[str, str], None]
    ) -> None:
        self._path, self._load, self._say = path, load, say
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

    def look(self) -> None:
        if (identity := self._identity()) != self._seen:
            self._seen = identity
            try:
                self.served, self.problems = self._load(), []
                self._say("note", f"Now serving model {self.served.digest}.")
            except (TrenchesError, OSError, MemoryError) as error:
                self.problems = [f"Keeping model {self.served.digest}: {error}"]
                self._say("warning", self.problems[0])


@contextlib.contextmanager
def repeating(work: Callable[[], None]) -> Iterator[None]:
    stop = threading.Event()

    def repeat() -> None:
        while not stop.wait(_SECONDS_BETWEEN_LOOKS):
            work()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
