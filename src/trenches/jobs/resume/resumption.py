"""Keeps a run from learning again what the model has learned."""

import functools
from collections.abc import Sequence

from trenches.errors import SettingsError
from trenches.jobs.resume.repeated_rows import Repeats, find_repeats
from trenches.jobs.resume.row_checkpoints import RowCheckpoints
from trenches.notices import Notices
from trenches.output.terminal import counted
from trenches.readers.request import Request
from trenches.readers.sources.source import GrowingSource, Source
from trenches.state.history import History, LearnedFile
from trenches.stores.locations import location

_MOST_NAMED = 3


class Resumption:
    def __init__(
        self, history: History, sources: Sequence[Source], relearn: bool, request: Request
    ) -> None:
        self._history, self._notices = history, request.notices
        self._unrecorded: dict[Source, tuple[LearnedFile, LearnedFile | None]] = {}
        self.skips: dict[Source, int] = {}
        """The rows to pass over at the start of each source."""
        self.sources: list[Source] = []
        """Those that have rows to learn. Each that has an identity is wrapped in `RowCheckpoints`."""
        self._position_names = _resumed(history, sources, relearn, self._notices)
        recognised = history.recognise(sources)
        to_check = {} if relearn else recognised
        done = {s: None for s, (new, old) in to_check.items() if old and _is_done(new, old)}
        changed = [
            s for s, (_, old) in to_check.items() if s not in done and (not old or old.finished)
        ]
        repeats = find_repeats(changed, history.files, request)
        for source in sources:
            if source not in recognised:
                self.sources.append(source)
            elif source not in done:
                entry, old = recognised[source]
                expected = {} if relearn else self._set_start(source, entry, old, repeats)
                self.sources.append(checked := RowCheckpoints(source, entry, expected))
                self._unrecorded[checked] = entry, old
                if entry.rows:
                    self.skips[checked] = entry.rows
        if done:
            names = ", ".join(source.name for source in list(done)[:_MOST_NAMED])
            more = f" and {len(done) - _MOST_NAMED:,} more" if len(done) > _MOST_NAMED else ""
            self._notices.warn(
                f"Skipping {names}{more}: already learned. Use --relearn to learn again."
            )

    def _set_start(
        self, source: Source, entry: LearnedFile, old: LearnedFile | None, repeats: Repeats
    ) -> dict[str, str]:
        """Set how many of the source's rows are learned, and return the marks that those must have."""
        has_changed = bool(old and not old.finished and not old.has_bytes_of(entry))
        if old:
            entry.rows, entry.cursor = old.rows, old.cursor if old.has_bytes_of(entry) else 0
            entry.rows -= old.finished and not source.ends_row(old.size)
        entry.rows = max(entry.rows, repeats.rows.get(source, 0))
        if entry.rows:
            self._notices.warn(
                f"{source.name}{' has changed' if has_changed else ''}: skipping the first "
                f"{counted(entry.rows, 'row')}, already learned. Use --relearn to learn them again."
            )
        elif similar := repeats.similar.get(source):
            self._notices.warn(
                f"{source.name} begins with the rows of {similar.name}, which the model has learned, "
                "but goes on differently. It is taken as new, so some rows are learned twice."
            )
        elif entry.name in self._names:
            self._notices.note(f"{source.name} has changed since it was learned: taken as new.")
        elif self._is_written_again(entry.name):
            self._notices.warn(
                f"{location(source.name).parent} has been written again since it was learned, and not with "
                "the same rows in the same order. It is taken as new, so rows may be learned twice."
            )
        return old.marks if old and has_changed else {}

    @functools.cached_property
    def _names(self) -> set[str]:
        return {file.name for file in self._history.files}

    @functools.cached_property
    def _by_partition(self) -> dict[str, str]:
        """Return the last learned file of each folder with a name such as day=3."""
        by_folder = {file.name.rpartition("/")[0]: file.name for file in self._history.files}
        return {
            folder: name for folder, name in by_folder.items() if "=" in folder.rpartition("/")[2]
        }

    def _is_written_again(self, name: str) -> bool:
        """Return whether the last learned file of this one's partition has gone. It asks only once."""
        last = self._by_partition.pop(name.rpartition("/")[0], None)
        if last is None:
            return False
        return not location(last).is_file()

    def entry(self, source: Source) -> LearnedFile:
        """Return the source's entry in the history, for a caller that updates it itself."""
        entry = self._unrecorded[source][0]
        if checkpoints := self._checkpoints_of(source):
            checkpoints.mark_start()
        return entry

    def advance(self, source: Source, rows: int) -> None:
        if checkpoints := self._checkpoints_of(source):
            checkpoints.advance(rows)
        elif isinstance(source, GrowingSource):
            self._history.positions[self._position_names[source]] = source.position_after(rows)

    def finish(self, source: Source) -> None:
        if checkpoints := self._checkpoints_of(source):
            checkpoints.finish()
        elif isinstance(source, GrowingSource):
            self._history.positions[self._position_names[source]] = source.position_at_end()

    def _checkpoints_of(self, source: Source) -> RowCheckpoints | None:
        """Return the source if it has checkpoints. The first call enters it in the history."""
        if source in self._unrecorded:
            self._history.record(*self._unrecorded.pop(source))
        return source if isinstance(source, RowCheckpoints) else None


def _resumed(
    history: History, sources: Sequence[Source], relearn: bool, notices: Notices
) -> dict[Source, str]:
    """Set where each growing source starts, and return the name of its position."""
    names: dict[Source, str] = {}
    for source in sources:
        if isinstance(source, GrowingSource):
            name = source.resume_from({} if relearn else history.positions, notices)
            if name in names.values():
                raise SettingsError(f"{source.name} is given twice.")
            names[source] = name
    return names


def _is_done(entry: LearnedFile, old: LearnedFile) -> bool:
    return old.finished and old.size == entry.size
