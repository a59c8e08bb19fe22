"""A Kafka topic as a source. Its position is its id and the next offset of each partition."""

import contextlib
import dataclasses
import functools
from collections import deque
from collections.abc import Iterator, Mapping

import numpy as np

from trenches.errors import DataError, Place, SettingsError
from trenches.notices import Notices
from trenches.readers.block import Block
from trenches.readers.chunks import Chunks
from trenches.readers.formats.dialects import warn_of_dialect
from trenches.readers.formats.json_lines import read_json_lines
from trenches.readers.formats.sparse import read_lines
from trenches.readers.request import Request, StoppedError
from trenches.readers.sources.kafka.connection import Connection, client_settings, reset_of
from trenches.readers.sources.kafka.lines import MessageLines
from trenches.readers.sources.kafka.messages import GO_ON_ADVICE, MADE_AGAIN, messages_of
from trenches.readers.sources.source import GrowingSource, Position
from trenches.settings import Settings

_MOST_BAD_AT_START = 1000


class Topic(GrowingSource):
    def __init__(self, url: str, settings: Settings) -> None:
        if settings.format not in (None, "jsonl", "vw"):
            raise SettingsError("A topic's messages are JSON (--format jsonl) or vw text.")
        self._client_settings = client_settings(settings.kafka_config)
        with contextlib.closing(Connection(url, self._client_settings)) as connection:
            cluster, self._id, partitions = connection.describe()
            self._ranges = connection.ranges(partitions)
        self.name, self.is_stream = url, not settings.until_end
        self._topic, self._cluster = f"kafka {connection.topic} ", cluster
        self._reset = reset_of(self._client_settings)
        self._starts = {n: own[self._reset == "latest"] for n, own in self._ranges.items()}
        self._ends = {n: end for n, (_, end) in self._ranges.items()}
        self._next, self._is_resumed = dict(self._starts), False
        self._unlearned: deque[tuple[np.ndarray, np.ndarray]] | None = None
        """The partitions and offsets of the rows that were given, while a position is kept."""
        self.size, self._has_ended = 1, False

    def resume_from(self, positions: Mapping[str, Position], notices: Notices) -> str:
        name, self._unlearned = self._topic + self._cluster, deque()
        saved_id = positions.get(name, {}).get("topic_id")
        self._id = self._id or saved_id
        if saved_id and saved_id != self._id:
            if not self._reset:
                raise DataError(f"{MADE_AGAIN} {GO_ON_ADVICE}", place=Place(self.name))
            notices.warn(f"{self.name}: {MADE_AGAIN} Going on from its {self._reset} offsets.")
            self._is_resumed = True
        elif name in positions:
            saved = {int(n): offset for n, offset in positions[name]["offsets"].items()}
            numbers = sorted(saved.keys() | self._ranges.keys())
            starts = {n: self._checked_start(n, saved.get(n), notices) for n in numbers}
            self._starts = {n: start for n, start in starts.items() if n in self._ranges}
            self._next, self._is_resumed = dict(self._starts), True
        elif any(other.startswith(self._topic) for other in positions):
            notices.warn(
                f"{self.name}: the model has learned a topic of this name on another cluster. This one "
                "is taken as new."
            )
        return name

    def _checked_start(self, partition: int, saved: int | None, notices: Notices) -> int:
        first, end = self._ranges.get(partition, (0, 0))
        if saved is None or first <= saved <= end:
            return first if saved is None else saved
        place = Place(f"{self.name}, partition {partition}")
        problem = f"the model stopped at offset {saved}, but " + (
            f"retention has deleted the messages before {first}: {first - saved:,} were never learned."
            if saved < first
            else f"the partition ends at {end}. The topic may have been made anew."
        )
        if not self._reset:
            raise DataError(f"{problem} {GO_ON_ADVICE}", place=place)
        start = end if self._reset == "latest" else first
        notices.warn(f"{place}: {problem} Going on from offset {start}.")
        return start

    def position_after(self, rows: int) -> Position:
        while rows and self._unlearned:
            partitions, offsets = self._unlearned.popleft()
            if rows < len(offsets):
                self._unlearned.appendleft((partitions[rows:], offsets[rows:]))
            # A partition's offsets rise, so the last of each is the one that stays.
            numbers, lasts = np.unique(partitions[:rows][::-1], return_index=True)
            self._next |= zip(
                numbers.tolist(), (offsets[:rows][::-1][lasts] + 1).tolist(), strict=True
            )
            rows -= min(rows, len(offsets))
        next_offsets = {str(number): offset for number, offset in sorted(self._next.items())}
        return {"offsets": next_offsets, "topic_id": self._id}

    def position_at_end(self) -> Position:
        self._unlearned = None
        if self._has_ended:  # Deletions and the marks of transactions have offsets too.
            self._next = {n: max(offset, self._ends[n]) for n, offset in self._next.items()}
        return self.position_after(0)

    def blocks(self, request: Request) -> Iterator[Block]:
        if self._unlearned is not None:
            self._unlearned.clear()
        form = request.settings.format or ("vw" if request.sparse else None)
        ends = None if self.is_stream else self._ends
        connection = Connection(self.name, self._client_settings)
        with contextlib.closing(connection), contextlib.suppress(StoppedError):
            messages = messages_of(connection, self.name, self._id, self._starts, ends, request)
            on_no_rows = functools.partial(self._on_no_rows, request)
            lines = MessageLines(messages, form, self.is_stream, on_no_rows)
            if not lines.is_empty:
                yield from self._blocks_of(lines, request)
            elif self._is_resumed:
                request.notices.note(f"{self.name} has no new messages.")
            else:
                after = " after its end, where auto.offset.reset starts" * (self._reset == "latest")
                raise DataError(f"there are no messages in it{after}.", place=Place(self.name))
            self._has_ended = True

    def _on_no_rows(self, request: Request, count: int, fault: str) -> None:
        """Keep a followed topic of another format from being skipped for ever."""
        if self.is_stream and request.settings.skip_bad_rows and not self._is_resumed:
            if count >= _MOST_BAD_AT_START:
                raise DataError(
                    f"none of its first {count:,} messages is a row: {fault} If rows follow, get "
                    "past these with --until-end --skip-bad-rows.",
                    place=Place(self.name),
                )
            request.notices.warn(f"{self.name}: no row yet: {fault}", about="no row yet")

    def _blocks_of(self, lines: MessageLines, request: Request) -> Iterator[Block]:
        chunks = Chunks(lines.fill, self.name, "utf-8", is_stream=True)
        if lines.form == "vw":
            warn_of_dialect(chunks, "vw", request.notices)
            blocks = read_lines(chunks, self.name, "vw", request.pool)
        else:
            blocks = read_json_lines(chunks, self.name, request, request.roles)
        total, rows = sum(self._ends[n] - start for n, start in self._starts.items()), 0
        try:
            for block in blocks:
                partitions, offsets, faults = lines.origins_of(block.places)
                if faults and not block.header.names:
                    line = min(faults)
                    raise DataError(
                        f"no message is a row. This is the first: {faults[line]}",
                        place=Place(self.name, line),
                    )
                if self._unlearned is not None:
                    self._unlearned.append((partitions, offsets))
                rows += len(block)
                yield dataclasses.replace(
                    block,
                    faults={**block.faults, **faults},
                    share_read=None if self.is_stream else min(1, rows / total),
                    relocated=functools.partial(_in_topic, block.places, partitions, offsets),
                )
        except DataError as error:
            if error.place is None or error.line is None:
                raise
            own = np.array([error.line])
            place = _in_topic(own, *lines.origins_of(own)[:2], error.place)
            raise DataError(error.reason, place=place) from None


def _in_topic(
    lines: np.ndarray, partitions: np.ndarray, offsets: np.ndarray, place: Place
) -> Place:
    row = int(np.searchsorted(lines, place.line or 0))
    if row == len(lines):  # A sample of several blocks has only the first one's origins.
        return place._replace(line=None)
    name = f"{place.file}, partition {partitions[row]}"
    return Place(name, int(offsets[row]), place.column, "offset")
