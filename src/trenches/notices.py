"""What a run has to tell the user besides its result."""

from collections.abc import Callable

_MOST = 1000


class Notices:
    """Collects notes and warnings, each once, and passes them on as they come."""

    def __init__(self, show: Callable[[str, str], None] | None = None) -> None:
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self._show, self._seen = show, 0
        self._said: set[str] = set()

    def note(self, text: str, about: str | None = None) -> None:
        self._add(self.notes, "note", text, about or text)

    def warn(self, text: str, about: str | None = None) -> None:
        """Of several warnings `about` the same thing, only the first is kept."""
        self._add(self.warnings, "warning", text, about or text)

    def unseen_warnings(self) -> list[str]:
        """Those that have come since the last call."""
        seen, self._seen = self._seen, len(self.warnings)
        return self.warnings[seen:]

    def _add(self, kept: list[str], level: str, text: str, about: str) -> None:
        # A server lives long, and hears whatever its clients send.
        if about not in self._said and len(kept) < _MOST:
            self._said.add(about)
            kept.append(text)
            if self._show:
                self._show(level, text)
