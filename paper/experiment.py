"""What an experiment is, and how its figures are written."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from paper.log import Log


class Experiment(NamedTuple):
    title: str
    caption: str
    """What the cells hold."""
    published: Mapping[str, str]
    """The paper's figure for each row that has one."""
    run: Callable[[Log], dict[str, str]]
    """A cell for each row. It raises SettingsError for a log that it cannot use."""
    plot: Callable[[Sequence[Log], Path], None] | None = None


def change(value: float, control: float, decimals: int = 2) -> str:
    return f"{value / control - 1:+.{decimals}%}" if control else "undefined"
