"""Keeps a run from learning again what the model has learned."""

from collections.abc import Sequence

from trenches.model.history import History, LearnedFile
from trenches.notices import Notices
from trenches.output.terminal import counted
from trenches.readers.sources import File, Source

_MOST_NAMED = 3


class Resumption:
    def __init__(
        self, history: History, sources: Sequence[Source], relearn: bool, notices: Notices
    ) -> None:
        self._history = history
        self._entries: dict[Source, LearnedFile] = {}
        self._unrecorded: dict[Source, LearnedFile | None] = {}
        self.skips: dict[Source, int] = {}
        """The rows to pass over at the start of each source."""
        files = [source for source in sources if isinstance(source, File)]
        done = []
        for source, (entry, old) in zip(
            files, history.recognise([f.path for f in files]), strict=True
        ):
            self._entries[source], self._unrecorded[source] = entry, old
            if old is None or relearn:
                continue
            if old.finished and old.size == entry.size:
                done.append(source)
            else:
                self.skips[source] = entry.rows = old.rows
                notices.warn(
                    f"{source.name}: skipping the first {counted(old.rows, 'row')}, already learned. "
                    "Use --relearn to learn them again."
                )
        if done:
            names = ", ".join(source.name for source in done[:_MOST_NAMED])
            more = f" and {len(done) - _MOST_NAMED:,} more" if len(done) > _MOST_NAMED else ""
            notices.warn(f"Skipping {names}{more}: already learned. Use --relearn to learn again.")
        skipped = set(done)
        self.sources = [source for source in sources if source not in skipped]

    def advance(self, source: Source, rows: int) -> None:
        if entry := self._entry(source):
            entry.rows += rows

    def finish(self, source: Source) -> None:
        if entry := self._entry(source):
            entry.finished = True

    def _entry(self, source: Source) -> LearnedFile | None:
        if source in self._unrecorded:
            self._history.record(self._entries[source], self._unrecorded.pop(source))
        return self._entries.get(source)
