"""The notes and warnings of a run."""

import hashlib
from collections.abc import Callable

_MOST = 1000

ShowMessage = Callable[[str, str], None]
"""Takes the level, such as "warning", and the text."""


class Notices:
    """Collects notes and warnings, each once, and passes them on as they come."""

    def __init__(self, show: ShowMessage | None = None, spell: Callable[[str], str] = str) -> None:
        self.said: list[str] = []
        """The digests of the standing notes that the model's earlier runs, or this one, gave."""
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self.problems: dict[str, str] = {}
        """What each failed check saw, in a run that cannot stop."""
        self._show, self._spell, self._seen = show, spell, 0
        self._topics: set[str] = set()

    def note(self, text: str, about: str | None = None) -> None:
        self._add(self.notes, "note", text, about or text)

    def standing_note(self, text: str, about: str | None = None) -> None:
        """Give a note that would hold for each of a model's logs, unless it has been given before."""
        digest = hashlib.sha256((about or text).encode(errors="replace")).hexdigest()[:12]
        if digest not in self.said and len(self.said) < _MOST:
            self.said.append(digest)
            self.note(text, about)

    def warn(self, text: str, about: str | None = None) -> None:
        """Of several warnings `about` the same thing, only the first is kept."""
        self._add(self.warnings, "warning", text, about or text)

    def problem(self, check: str, text: str) -> None:
        self.problems[check] = text
        self.warn(text, about=check)

    def unseen_warnings(self) -> list[str]:
        """Return the warnings added since the last call."""
        seen, self._seen = self._seen, len(self.warnings)
        return self.warnings[seen:]

    def _add(self, kept: list[str], level: str, text: str, about: str) -> None:
        # Capped, because a server's clients could cause new warnings without end.
        if about not in self._topics and len(kept) < _MOST:
            self._topics.add(about)
            kept.append(self._spell(text))
            if self._show:
                self._show(level, text)
