"""The real logs of the comparison. They are not part of the project."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple


class RealLog(NamedTuple):
    name: str
    file: str
    """Its path within a folder of logs."""
    target: float
    """The held-out LogLoss that `--auto` should reach."""
    label: str = "label"
    time: str | None = "time"
    ignored: tuple[str, ...] = ()
    training_rows: int | None = None
    """The rest of the file is held out. If None, `test.csv` beside the file is."""

    @property
    def flags(self) -> list[str]:
        """Return the flags that give the columns their roles."""
        time = [f"--time={self.time}"] if self.time else []
        return [*time, *(f"--ignore={name}" for name in self.ignored)]


LOGS = [
    RealLog("discounts", "discounts/train.csv", 0.335),
    RealLog("flights", "flights/train.csv", 0.453),
    RealLog("movies", "movies/train.csv", 0.391),
    RealLog("avazu", "avazu/train.csv", 0.4025, "click", None, ("id",), 35_000),
    RealLog(
        "open-bandit/men",
        "open-bandit/men.csv",
        0.0370,
        "click",
        "timestamp",
        ("propensity_score",),
        8000,
    ),
]
LARGER = [log for log in LOGS if log.training_rows is None]


class Split(NamedTuple):
    log: RealLog
    train: Path
    test: Path


def find_split(log: RealLog, folders: Sequence[Path], scratch: Path) -> Split | None:
    """Return the log's two files, or None if no folder has it. One file is cut in `scratch`."""
    path = next((each / log.file for each in folders if (each / log.file).is_file()), None)
    if path is None:
        return None
    if log.training_rows is None:
        return Split(log, path, path.with_name("test.csv"))
    header, *lines = path.read_bytes().splitlines(keepends=True)
    train, test = (scratch / f"{path.parent.name}-{part}.csv" for part in ("train", "test"))
    train.write_bytes(b"".join([header, *lines[: log.training_rows]]))
    test.write_bytes(b"".join([header, *lines[log.training_rows :]]))
    return Split(log, train, test)
