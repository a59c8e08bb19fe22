"""What a reader is told about the job that it reads for."""

import dataclasses
import threading

from trenches.notices import Notices
from trenches.settings import Settings


@dataclasses.dataclass(frozen=True)
class Request:
    settings: Settings
    notices: Notices
    labels: frozenset[str] = frozenset()
    """The folded names that the label column may have."""
    columns: frozenset[str] = frozenset()
    """The folded names of other columns that the job expects."""
    sparse: str | None = None
    """The format of sparse text that the model was trained on, if any."""
    stop: threading.Event = dataclasses.field(default_factory=threading.Event)
    """Set when the job wants no more rows."""
