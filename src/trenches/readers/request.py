"""What a reader is told about the job that it reads for."""

import dataclasses
import string
import threading

from trenches.notices import Notices
from trenches.readers.objects import words_in
from trenches.readers.read_ahead import ReadAhead
from trenches.settings import Settings


class StoppedError(Exception):
    """The job wants no more rows. Unlike an end of input, this leaves a partial line unread."""


@dataclasses.dataclass(frozen=True)
class Request:
    settings: Settings
    notices: Notices
    labels: frozenset[str] = frozenset()
    """The normalised names that the label column may have."""
    columns: frozenset[str] = frozenset()
    """The normalised names of other columns that the job expects."""
    sparse: str | None = None
    """The format of sparse text that the model was trained on, if any."""
    reads_nested: bool = True
    """Whether Python's dicts and pairs are structs and maps. To an old model, they are text."""
    takes_text: bool = False
    """Whether cells may be given as text, whatever their type: the job copies none to its output."""
    roles: tuple[str, ...] = ()
    """The columns, such as the label, that every row must have."""
    features: frozenset[str] | None = None
    """If the job needs no labels, the normalised names of the columns that it does need."""
    stop: threading.Event = dataclasses.field(default_factory=threading.Event)
    """Set when the job wants no more rows."""
    pool: ReadAhead = dataclasses.field(default_factory=ReadAhead)
    """The threads that a reader may give work to."""
    missing: tuple[str, ...] = ()
    """The spellings of a missing cell, besides those that every model knows."""

    def items_in(self, text: str) -> list[str]:
        """Return the items that a cell of text would have in a block without lists."""
        cell = text.strip(string.whitespace)
        if not cell or cell in self.missing:
            return []
        return text.split(self.settings.separator) if self.settings.separator else words_in(text)
