"""What tells one version of an object from the next."""

from typing import NamedTuple


class Version(NamedTuple):
    size: int
    etag: str | None
    generation: str | None
