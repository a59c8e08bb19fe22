"""How a server is to run."""

import dataclasses
from pathlib import Path

from trenches.stores.locations import Location


@dataclasses.dataclass(frozen=True)
class Options:
    """The flags of `trenches serve`. Times are in seconds."""

    model: Location
    host: str
    port: int
    processes: int
    variant: str | None
    calibrated: bool
    events: str | None
    state: Path | None
    stage_ends: tuple[float, ...]
    """The last is the wait."""
    is_staged: bool
    remember: float
    publish: Location | None
    uncertainty: bool
    joined: Path | None
    save_every: float
    max_pending: int
    window: int
    explore: float
    allow: tuple[str, ...]
