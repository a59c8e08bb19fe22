"""Keeps a run from learning again what the model has learned."""

from collections.abc import Sequence

from trenches.jobs.resume.row_checkpoints import RowCheckpoints
from trenches.notices import Notices
from trenches.output.terminal import counted
from trenches.readers.sources.inputs import File, Source
from trenches.state.history import History, LearnedFile

_MOST_NAMED = 3


class Resumption:
    def __init__(
        self, history: History, sources: Sequence[Source], relearn: bool, notices: Notices
    ) -> None:
        self._history = history
        self._checkpoints: dict[Source, RowCheckpoints] = {}
        self._unrecorded: dict[Source, tuple[LearnedFile, LearnedFile | None]] = {}
        self.skips: dict[Source, int] = {}
        """The rows to pass over at the start of each source."""
        files = [source for source in sources if isinstance(source, File)]
        known = {file.name for file in history.files}
        done = []
        for source, (entry, old) in zip(
            files, history.recognise([f.path for f in files]), strict=True
        ):
            expected: dict[str, str] = {}
            if relearn:
                pass
            elif old is None:
                if entry.name in known:
                    notices.note(f"{source.name} has changed since it was learned: taken as new.")
            elif old.finished and old.size == entry.size:
                done.append(source)
            else:
                self.skips[source] = entry.rows = old.rows
                has_changed = not old.finished and not old.has_bytes_of(entry)
                entry.cursor = old.cursor * old.has_bytes_of(entry)
                expected = old.marks if has_changed else {}
                notices.warn(
                    f"{source.name}{' has changed' * has_changed}: skipping the first "
                    f"{counted(old.rows, 'row')}, already learned. "
                    "Use --relearn to learn them again."
                )
            self._unrecorded[source] = entry, old
            self._checkpoints[source] = checkpoints = RowCheckpoints(source.name, entry, expected)
            source.follower = checkpoints.follow
        if done:
            names = ", ".join(source.name for source in done[:_MOST_NAMED])
            more = f" and {len(done) - _MOST_NAMED:,} more" if len(done) > _MOST_NAMED else ""
            notices.warn(f"Skipping {names}{more}: already learned. Use --relearn to learn again.")
        skipped = set(done)
        self.sources = [source for source in sources if source not in skipped]

    def entry(self, source: Source) -> LearnedFile:
        """For a caller that keeps it up itself."""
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
        if source in self._unrecorded:
            self._history.record(*self._unrecorded.pop(source))
        return self._checkpoints.get(source)
