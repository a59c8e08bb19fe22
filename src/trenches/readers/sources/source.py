"""The contract between an input and the jobs. Resuming knows nothing else of an input.

A source gives blocks, says who it is (`identity`), and says how far it has been read. It gives the
same rows in the same order each time, so a position in it is a number of rows. One that does not,
such as a topic or a table that is rewritten, is a `GrowingSource`, and keeps a position of its own.
"""

import abc
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from trenches.notices import Notices
from trenches.readers.block import Block
from trenches.readers.request import Request


class Identity(NamedTuple):
    """What a model stores to recognise a source in a later run."""

    name: str
    """The same wherever the job is run from, such as an absolute path."""
    size: int
    fingerprint: Callable[[int], str]
    """Returns a hash of the content up to some size, so that a source that has grown is known."""


@dataclasses.dataclass(eq=False)
class Folder:
    """Sources that were given under one name. Some of them may be empty, but not all."""

    name: str
    count: int


class Source(abc.ABC):
    name: str
    """As messages give it."""
    size = 0
    """In bytes or rows, to weigh its part in the progress."""
    is_in_memory = False
    is_stream = False
    """Whether it can be read only once, and may have no end."""
    is_remote = False
    keeps_position = False
    folder: Folder | None = None
    shared_columns: frozenset[str] = frozenset()
    """The normalised names of the columns that come from a context, and so have one value."""

    @abc.abstractmethod
    def blocks(self, request: Request) -> Iterator[Block]:
        """Yield the rows in order. A block's `places` and `share_read` say how far it has come."""

    def identity(self) -> Identity | None:
        """Return None if it cannot be recognised later, like a pipe. Then it is always learned."""
        return None

    def ends_row(self, size: int) -> bool:
        """Return whether its last row was whole when it had this size."""
        return True


Position = dict[str, Any]
"""How far a `GrowingSource` has been learned, as JSON."""


class GrowingSource(Source):
    """A source that says itself where to go on from. The model stores that beside the weights."""

    keeps_position = True

    @abc.abstractmethod
    def resume_from(self, positions: Mapping[str, Position], notices: Notices) -> str:
        """Start after its own position, if a model has one. Return the name to store that under."""

    @abc.abstractmethod
    def position_after(self, rows: int) -> Position:
        """Return the position, now that so many more of the rows that it gave have been learned."""

    @abc.abstractmethod
    def position_at_end(self) -> Position:
        """Return the position, now that all the rows that it gave have been learned."""


def to_check_first(sources: Sequence[Source]) -> list[Source]:
    """Return the sources whose headers are worth reading before the job starts.

    Of a store's objects, only the first and the last are, since each would be fetched twice.
    """
    remote = [source for source in sources if source.is_remote]
    skipped = set(remote[1:-1])
    return [s for s in sources if not (s.is_stream or s.keeps_position or s in skipped)]
