"""What happens when a check fails: the run stops, unless the check is allowed or it cannot stop."""

import dataclasses
from collections.abc import Collection

from trenches.errors import DataError, Place
from trenches.notices import Notices


class CheckError(DataError):
    """A check has stopped the run."""


@dataclasses.dataclass
class Guard:
    allowed: Collection[str]
    """The names of the checks to let pass, from `settings.declared.CHECKS`."""
    notices: Notices
    can_stop: bool = True
    """False for an endless stream and for the server, which report a problem and go on."""

    def is_watching(self, check: str) -> bool:
        return check not in self.allowed

    def fail(self, check: str, seen: str, remedy: str, place: Place | None = None) -> None:
        """Stop the run, and say what was `seen`, how to mend it, and how to go on anyway."""
        if check in self.allowed:
            return
        if self.can_stop:
            anyway = f"To go on anyway, give --allow {check}."
            raise CheckError(f"{seen} {remedy} {anyway}", place=place)
        self.notices.problem(check, f"{place}: {seen} {remedy}" if place else f"{seen} {remedy}")

    def passed(self, check: str) -> None:
        """Take back a problem, now that later rows are fine."""
        self.notices.problems.pop(check, None)
