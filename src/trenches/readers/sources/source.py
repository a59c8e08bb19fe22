"""The contract between an input and the jobs. Resuming knows nothing else of an input.

A source gives blocks, says who it is (`identity`), and says how far it has been read. It gives the
same rows in the same order each time, so a position in it is a number of rows.
"""

import abc
import dataclasses
from collections.abc import Callable, Iterator
from typing import NamedTuple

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
    folder: Folder | None = None

    @abc.abstractmethod
    def blocks(self, request: Request) -> Iterator[Block]:
        """Yield the rows in order. A block's `places` and `share_read` say how far it has come."""

    def identity(self) -> Identity | None:
        """Return None if it cannot be recognised later, like a pipe. Then it is always learned."""
        return None

    def ends_row(self, size: int) -> bool:
        """Return whether its last row was whole when it had this size."""
        return True
