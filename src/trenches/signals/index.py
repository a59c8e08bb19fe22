"""The registry's contents in memory, and queries on them."""

import dataclasses
import functools
import re
from collections.abc import Iterator
from typing import Any

from trenches.errors import TrenchesError, quoted, suggestion
from trenches.keys.column_names import normal_name

PROPOSED, APPROVED, DEPRECATED, RETIRED = STATUSES = "proposed", "approved", "deprecated", "retired"


@dataclasses.dataclass
class Version:
    name: str
    version: int
    column: str
    kind: str
    status: str = PROPOSED
    owner: str = ""
    description: str = ""
    platforms: list[str] = dataclasses.field(default_factory=list)
    """Where it is available; everywhere if empty. The same goes for `domains`."""
    domains: list[str] = dataclasses.field(default_factory=list)
    scan: dict[str, Any] | None = None

    @property
    def title(self) -> str:
        return f"{self.name}@{self.version}"

    def unavailable_in(self, platform: str | None, domain: str | None) -> str:
        """Return the platform or domain in which it is unavailable, in words, or an empty text."""
        for what, wanted, known in (
            ("platform", platform, self.platforms),
            ("domain", domain, self.domains),
        ):
            if wanted and known and normal_name(wanted) not in map(normal_name, known):
                return f"{what} {quoted(wanted)}"
        return ""


@dataclasses.dataclass
class Consumer:
    name: str
    system: str = "trenches"
    platform: str | None = None
    domain: str | None = None
    production: bool = False
    active: bool = True
    signals: list[str] = dataclasses.field(default_factory=list)
    """The versions that it uses, as NAME@VERSION."""


def split_title(title: str) -> tuple[str, int | None]:
    found = re.fullmatch(r"(.+)@(\d{1,9})", title.strip(), re.DOTALL)
    return (found[1], int(found[2])) if found else (title.strip(), None)


@dataclasses.dataclass
class Index:
    signals: dict[str, list[Version]]
    """Each signal's versions, oldest first, by normalised name."""
    consumers: dict[str, Consumer]

    def versions(self) -> Iterator[Version]:
        return (version for name in sorted(self.signals) for version in self.signals[name])

    def find(self, title: str) -> Version:
        """Return the version called NAME@VERSION, or the newest for a bare NAME."""
        name, number = split_title(title)
        if not (versions := self.signals.get(normal_name(name))):
            raise TrenchesError(
                f"There is no signal {quoted(name)}.{suggestion(name, self.signals)}"
            )
        for each in reversed(versions):
            if number in (None, each.version):
                return each
        raise TrenchesError(
            f"{quoted(name)} has no version {number}. The newest is {versions[-1].version}."
        )

    @functools.cached_property
    def by_column(self) -> dict[str, list[Version]]:
        found: dict[str, list[Version]] = {}
        for each in self.versions():
            found.setdefault(normal_name(each.column), []).append(each)
        return found

    def in_column(
        self, column: str, platform: str | None = None, domain: str | None = None
    ) -> Version | None:
        """Return the column's signal, preferring a usable version and then the newest."""
        order = [RETIRED, PROPOSED, DEPRECATED, APPROVED]
        return max(
            self.by_column.get(normal_name(column), []),
            key=lambda v: (
                v.status != RETIRED,
                not v.unavailable_in(platform, domain),
                order.index(v.status),
                v.version,
            ),
            default=None,
        )

    def successor(self, version: Version, user: Consumer) -> Version | None:
        newer = (
            v
            for v in reversed(self.signals[normal_name(version.name)])
            if v.version > version.version
        )
        return next(
            (
                v
                for v in newer
                if v.status == APPROVED and not v.unavailable_in(user.platform, user.domain)
            ),
            None,
        )

    def users(self, version: Version) -> list[Consumer]:
        return [
            each
            for each in self.consumers.values()
            if each.active and version.title in each.signals
        ]

    def alerts(self) -> Iterator[dict[str, Any]]:
        for user in self.consumers.values():
            for version in map(self.find, user.signals if user.active else ()):
                successor = self.successor(version, user)
                if successor or version.status == DEPRECATED:
                    found = {"model": user.name, "signal": version.title, "status": version.status}
                    yield found | {"successor": successor and successor.title}

    def unused(self) -> list[Version]:
        used = {title for each in self.consumers.values() if each.active for title in each.signals}
        return [
            each for each in self.versions() if each.status != RETIRED and each.title not in used
        ]
