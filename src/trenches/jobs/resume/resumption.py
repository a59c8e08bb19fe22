"""Keeps a run from learning again what the model has learned."""

from collections.abc import Sequence

from trenches.jobs.resume.row_checkpoints import RowCheckpoints
from trenches.notices import Notices
from trenches.output.terminal import counted
from trenches.readers.sources.source import Source
from trenches.state.history import History, LearnedFile

_MOST_NAMED = 3


class Resumption:
    def __init__(
        self, history: History, sources: Sequence[Source], relearn: bool, notices: Notices
    ) -> None:
        self._history = history
        self._unrecorded: dict[Source, tuple[LearnedFile, LearnedFile | None]] = {}
        self.skips: dict[Source, int] = {}
        """The rows to pass over at the start of each source."""
        self.sources: list[Source] = []
        """Those that have rows to learn. Each that has an identity is wrapped in `RowCheckpoints`."""
        known, done = {file.name for file in history.files}, []
        recognised = history.recognise(sources)
        for source in sources:
            if source not in recognised:
                self.sources.append(source)
                continue
            entry, old = recognised[source]
            expected: dict[str, str] = {}
            if relearn:
                pass
            elif old is None:
                if entry.name in known:
                    notices.note(f"{source.name} has changed since it was learned: taken as new.")
            elif old.finished and old.size == entry.size:
                done.append(source)
                continue
            else:
                has_changed = not old.finished and not old.has_bytes_of(entry)
                entry.rows, entry.cursor = old.rows, old.cursor if old.has_bytes_of(entry) else 0
                expected = old.marks if has_changed else {}
                notices.warn(
                    f"{source.name}{' has changed' if has_changed else ''}: skipping the first "
                    f"{counted(old.rows, 'row')}, already learned. "
                    "Use --relearn to learn them again."
                )
            self.sources.append(checked := RowCheckpoints(source, entry, expected))
            self._unrecorded[checked] = entry, old
            if old and not relearn:
                self.skips[checked] = old.rows
        if done:
            names = ", ".join(source.name for source in done[:_MOST_NAMED])
            more = f" and {len(done) - _MOST_NAMED:,} more" if len(done) > _MOST_NAMED else ""
            notices.warn(f"Skipping {names}{more}: already learned. Use --relearn to learn again.")

    def entry(self, source: Source) -> LearnedFile:
        """Return the source's entry in the history, for a caller that updates it itself."""
        entry = self._unrecorded[source][0]
        if checkpoints := self._checkpoints_of(source):
            checkpoints.mark_start()
        return entry

    def advance(self, source: Source, rows: int) -> None:
        if checkpoints := self._checkpoints_of(source):
            checkpoints.advance(rows)

    def finish(self, source: Source) -> None:
        if checkpoints := self._checkpoints_of(source):
            checkpoints.finish()

    def _checkpoints_of(self, source: Source) -> RowCheckpoints | None:
        """Return the source if it has checkpoints. The first call enters it in the history."""
        if source in self._unrecorded:
            self._history.record(*self._unrecorded.pop(source))
        return source if isinstance(source, RowCheckpoints) else None
