"""Keeps a run from learning again what the model has learned."""

import collections
import functools
import re
from collections.abc import Mapping, Sequence

from trenches.errors import DataError, Place, SettingsError
from trenches.features.cells.times import is_date
from trenches.jobs.resume.row_checkpoints import RowCheckpoints
from trenches.notices import Notices
from trenches.output.terminal import counted
from trenches.readers.request import Request
from trenches.readers.sources.folders import partition_of
from trenches.readers.sources.frames import Frame
from trenches.readers.sources.source import GrowingSource, Source
from trenches.state.history import History, LearnedFile
from trenches.state.repeated_rows import Repeats, entry_of, find_repeats
from trenches.stores.locations import location

_FEW_FILES = 50
_FEWEST_TABLE_ROWS = 1000
_EXTENSIONS = re.compile(r"(\.[A-Za-z]\w*)+$")
_PERIODS = {"day", "date", "dt", "ds"}
_MOST_NAMED = 3


class Resumption:
    def __init__(
        self, history: History, sources: Sequence[Source], relearn: bool, request: Request
    ) -> None:
        self._history, self._request, self._notices = history, request, request.notices
        self._unrecorded: dict[Source, tuple[LearnedFile, LearnedFile | None]] = {}
        self.skips: dict[Source, int] = {}
        """The rows to pass over at the start of each source."""
        self.sources: list[Source] = []
        """Those that have rows to learn. Each that has an identity is wrapped in `RowCheckpoints`."""
        self._position_names = _resumed(history, sources, relearn, self._notices)
        recognised = history.recognise(sources)
        done = {} if relearn else _done(recognised)
        new = {s: entry for s, (entry, _) in recognised.items() if s not in done and not relearn}
        repeats = find_repeats(list(new), history.files, request, _possible_copies(new))
        for source in sources:
            if source not in recognised:
                self.sources.append(source)
            elif source not in done:
                entry, old = recognised[source]
                expected = {} if relearn else self._set_start(source, entry, old, repeats)
                checked = RowCheckpoints(source, entry, expected)
                self.sources.append(checked)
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
            entry.learned_last_row = old.learned_last_row
            if old.finished and not old.learned_last_row and not source.ends_row(old.size):
                entry.rows -= 1
        if not old or old.finished:
            entry.rows = max(entry.rows, repeats.rows.get(source, 0))
        similar = repeats.similar.get(source)
        is_stopped_midway = old and not old.finished and entry.rows
        if similar and similar is not old and similar.rows > entry.rows and not is_stopped_midway:
            earlier = "its earlier version" if similar.name == entry.name else similar.name
            raise _refusal(
                source, f"it begins with the rows of {earlier}, but other labels or rows follow"
            )
        if entry.rows:
            self._notices.warn(
                f"{source.name}{' has changed' if has_changed else ''}: skipping the first "
                f"{counted(entry.rows, 'row')}, already learned. Use --relearn to learn them again."
            )
        elif entry.name in self._names:
            self._notices.note(f"{source.name} has changed since it was learned: taken as new.")
        elif self._is_written_again(entry.name):
            raise _refusal(source, "its day's folder was learned, and has been written again")
        return old.marks if old and has_changed else {}

    @functools.cached_property
    def _names(self) -> set[str]:
        return {file.name for file in self._history.files}

    @functools.cached_property
    def _by_partition(self) -> dict[str, str]:
        """Return the last learned file of each folder below one with a name such as day=3."""
        by_folder = {file.name.rpartition("/")[0]: file.name for file in self._history.files}
        return {folder: name for folder, name in by_folder.items() if _is_of_a_day(folder)}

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
            checkpoints.mark_start(self._request)
        return entry

    def advance(self, source: Source, rows: int, kept_last_row: bool = False) -> None:
        """Record that so many more rows are learned, or were skipped as bad."""
        if checkpoints := self._checkpoints_of(source):
            checkpoints.advance(rows, kept_last_row or not self._request.settings.skip_bad_rows)
        elif isinstance(source, GrowingSource):
            self._history.positions[self._position_names[source]] = source.position_after(rows)

    def finish(self, source: Source) -> None:
        if checkpoints := self._checkpoints_of(source):
            checkpoints.finish()
        elif isinstance(source, GrowingSource):
            self._history.positions[self._position_names[source]] = source.position_at_end()
        elif isinstance(source, Frame) and source.size >= _FEWEST_TABLE_ROWS:
            for table in source.shuffled_from or [source]:
                self._history.record_table(entry_of(table, self._request))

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


def _done(
    recognised: Mapping[Source, tuple[LearnedFile, LearnedFile | None]],
) -> dict[Source, None]:
    """Return, in order, the sources that are learned to their end or were given before."""
    done: dict[Source, None] = {}
    given = set()
    for source, (entry, old) in recognised.items():
        identity = entry.name, entry.fingerprint
        if identity in given or (old and old.finished and old.size == entry.size):
            done[source] = None
        given.add(identity)
    return done


def _possible_copies(entries: Mapping[Source, LearnedFile]) -> set[Source]:
    """Return the sources of a run that are worth comparing with each other by their rows.

    That costs a look into each. Of many files, or of a store's, only those get it that have the
    same bytes as another, or the same name but for the extensions.
    """
    signs = {s: (_EXTENSIONS.sub("", e.name), e.fingerprint) for s, e in entries.items()}
    counts = collections.Counter(sign for own in signs.values() for sign in own)
    are_few = 1 < len(entries) <= _FEW_FILES
    return {
        source
        for source, (stem, fingerprint) in signs.items()
        if (are_few and not source.is_remote) or counts[stem] > 1 or counts[fingerprint] > 1
    }


def _is_of_a_day(folder: str) -> bool:
    partition = partition_of(folder.split("/"))
    return any(name.lower() in _PERIODS or is_date(v or "") for name, v in partition.items())


def _refusal(source: Source, reason: str) -> DataError:
    return DataError(
        f"{reason}, so some rows would be learned twice. Give only one version of them, to a model "
        "that has not learned the other. To learn all that you give even so, say --relearn.",
        place=Place(source.name),
    )
