"""How a server is to run."""

import dataclasses
from pathlib import Path


@dataclasses.dataclass(frozen=True)
class Options:
    """The flags of `trenches serve`. Times are in seconds."""

    model: Path
    host: str
    port: int
    processes: int
    variant: str | None
    calibrated: bool
    events: str | None
    state: Path | None
    wait: float
    remember: float
    publish: Path | None
    uncertainty: bool
    joined: Path | None
    save_every: float
    max_pending: int
    window: int
