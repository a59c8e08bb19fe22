"""A log of impressions or clicks, as good rows with their ids and times."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trenches.errors import DataError, SettingsError, quoted
from trenches.features.cells import arrays, decimals, parsing, times
from trenches.features.cells.faults import Faults
from trenches.features.cells.respelling import READINGS, Respelling
from trenches.features.schema.roles import missing_column
from trenches.features.schema.sample import Lookahead, take_sample
from trenches.join.rules import NEVER, TICKS_IN_SECOND
from trenches.keys.column_names import normal_name
from trenches.notices import Notices
from trenches.readers.block import Block, Header, take
from trenches.readers.request import Request
from trenches.readers.sources.source import Source, to_check_first
from trenches.settings import Settings

CLICK = "click"
_INEXACT_ID = "is a float too large to have kept its digits. Save the ids as text or integers."
_RESPELLING = Respelling(READINGS[1])


class Events(NamedTuple):
    block: Block
    ids: pa.Array
    """Canonical texts, as bytes because a binary id need not be UTF-8."""
    ticks: np.ndarray


class Log:
    def __init__(
        self,
        sources: Sequence[Source],
        on: str,
        time: str,
        settings: Settings,
        notices: Notices,
        keep: Sequence[str] = (),
    ) -> None:
        """`keep` are further columns that it must have."""
        self.keep, self.unclicked_rows = keep, 0
        """How many rows of an earlier join's output had no click, and so no id to join on."""
        first = sources[0]
        self.name = first.folder.name if first.folder else first.name
        self.rows = self.skipped_rows = 0
        self.first_tick, self.last_tick = -NEVER, NEVER
        self._sources, self._on, self._time = sources, on, time
        self._settings, self._notices = settings, notices
        # The id is passed as the label, so that a row of only separators counts as blank.
        self._request = Request(
            settings, notices, frozenset([normal_name(on)]), frozenset([normal_name(time)])
        )
        self._first_fault = ""

    def check_headers(self) -> None:
        """Check every file's header first, so that a mistake in the last one fails early."""
        for source in to_check_first(self._sources):
            first = next(source.blocks(self._request), None)
            if first is not None and not first.header.is_open:
                self._check(first.header)

    def events(self, normalises_decimals: bool = False) -> Iterator[Events]:
        """Yield the good rows. With `normalises_decimals`, decimal commas become points."""
        absent, header = list(self.keep), None
        for source in self._sources:
            for events in self._events_of(source, normalises_decimals):
                header = events.block.header
                absent = [name for name in absent if name not in header]
                yield events
        if header and absent:  # In JSON Lines, a key may first come in the last row.
            raise missing_column(header, absent[0], "which --keep names")
        if self.unclicked_rows:
            self._notices.note(
                f"Left out, as they have no click and no {quoted(self._on)}: {self.unclicked_rows:,}."
            )
        if self.skipped_rows and not self.rows:
            raise DataError(f"Every row is bad. The first: {self._first_fault}")
        if self.skipped_rows:
            self._notices.warn(
                f"Bad rows skipped: {self.skipped_rows:,}. The first: {self._first_fault}"
            )

    def _events_of(self, source: Source, normalises_decimals: bool) -> Iterator[Events]:
        blocks = Lookahead(source.blocks(self._request))
        first = next(blocks, None)
        if first is None:
            return
        sample = take_sample(first, blocks, None, wait=True)
        self._check(sample.header)
        sample = _RESPELLING.applied(sample, [sample.header.index(self._time)])
        time_format = self._time_format(sample)
        marks = self._decimal_marks(sample) if normalises_decimals else {}
        del first, sample  # Or they would stay in memory to the end of the file.
        for block in blocks:
            events = self._good_events(decimals.normalised(block, marks), time_format)
            self.rows += len(events.block)
            if len(events.block):
                self.first_tick = min(self.first_tick, int(events.ticks.min()))
                self.last_tick = max(self.last_tick, int(events.ticks.max()))
                yield events

    def _check(self, header: Header) -> None:
        if header.sparse:
            raise DataError(
                f"{header.source} is read as {header.sparse}, which has no columns to join on. "
                "If it is misread, say --format."
            )
        for name, flag in (
            (self._on, "--on"),
            (self._time, "--time"),
            *((n, "--keep") for n in self.keep),
        ):
            if name not in header and not (flag == "--keep" and header.is_open):
                raise missing_column(header, name, f"which {flag} names")
            if name in header:
                header.index(name)  # Refuses a name that two columns have.

    def _time_format(self, sample: Block) -> str:
        column, given = sample.header.index(self._time), self._settings.time_format
        if not given:
            return times.find_format(sample, column)
        if not _reads_any_time(sample, column, given):
            # There is one flag for two logs, and it may be meant for the other.
            with contextlib.suppress(DataError):
                found = times.find_format(sample, column)
                if _reads_any_time(sample, column, found):
                    self._notices.note(
                        f"{self.name}: --time-format does not fit, so its times are read as "
                        f"{quoted(found)}."
                    )
                    return found
        return given

    def _decimal_marks(self, sample: Block) -> dict[int, str]:
        """Return each column's decimal mark, where `train` could not detect it in the output."""
        if sample.delimiter != ";" and not self._settings.decimal:
            return {}
        header = sample.header
        others = set(range(len(header.names))) - {header.index(self._on), header.index(self._time)}
        return decimals.find_marks(sample, sorted(others), self._settings.decimal)

    def _good_events(self, block: Block, time_format: str) -> Events:
        faults = Faults(block)
        on, time = block.header.index(self._on), block.header.index(self._time)
        respelled = _RESPELLING.applied(block, [on, time])
        id_cells = arrays.text_cells(respelled, on)
        ids = parsing.canonical_texts(*id_cells).view(pa.binary())
        is_missing = np.diff(np.frombuffer(ids.buffers()[1], np.int32, len(ids) + 1)) == 0
        if CLICK in block.header and is_missing.any() and not faults:
            is_unclicked = is_missing & (
                parsing.labels(block, block.header.index(CLICK), faults) == 0
            )
            if is_unclicked.any() and not faults:
                self.unclicked_rows += int(is_unclicked.sum())
                return self._good_events(block.select(np.flatnonzero(~is_unclicked)), time_format)
        faults.add(is_missing, lambda _: "the id is missing.", on)
        faults.add_cells(parsing.inexact_cells(*id_cells), on, _INEXACT_ID)
        seconds = times.seconds(respelled, time, time_format, faults)
        faults.add(np.isnan(seconds), lambda _: "the time is missing.", time)
        if faults.error:
            if not self._settings.skip_bad_rows:
                raise faults.error
            good = np.flatnonzero(~faults.bad)
            self.skipped_rows += len(block) - len(good)
            self._first_fault = self._first_fault or str(faults.error)
            block, ids, seconds = block.select(good), take(ids, good), seconds[good]
        return Events(block, ids, np.rint(seconds * TICKS_IN_SECOND).astype(np.int64))


def tick_of(text: str, time_format: str | None) -> int:
    """Return the time that --until gives: in ISO form, in `time_format`, or counted from 1970."""
    block = Block(Header(["--until"], "--until"), np.ones(1, int), arrays={0: pa.array([text])})
    with contextlib.suppress(DataError):
        fits = time_format and _reads_any_time(block, 0, time_format)
        spelling = time_format if time_format and fits else times.find_format(block, 0)
        seconds = times.seconds(block, 0, spelling, Faults(block))[0]
        if np.isfinite(seconds):
            return int(np.rint(seconds * TICKS_IN_SECOND))
    raise SettingsError(f"--until takes a time such as 2025-01-07T06:00Z, not {quoted(text)}.")


def _reads_any_time(sample: Block, column: int, time_format: str) -> bool:
    return bool(np.isfinite(times.seconds(sample, column, time_format, Faults(sample))).any())
