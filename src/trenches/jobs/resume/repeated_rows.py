"""Finds learned rows in sources whose bytes are new: renamed and grown, packed anew, split or merged."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from trenches.errors import DataError
from trenches.jobs.resume.row_digests import FIRST_ROWS, RowDigests
from trenches.notices import Notices
from trenches.readers.block import Block
from trenches.readers.request import Request
from trenches.readers.sources.folders import partition_of
from trenches.readers.sources.source import Source
from trenches.state.history import LearnedFile

FEWEST_ROWS = 16
"""Shorter files can be alike by chance."""


@dataclasses.dataclass
class Repeats:
    rows: dict[Source, int] = dataclasses.field(default_factory=dict)
    """How many of each source's first rows have been learned."""
    similar: dict[Source, LearnedFile] = dataclasses.field(default_factory=dict)
    """The sources that begin as a learned file did, but are not the same."""


class _Rows(NamedTuple):
    source: Source
    block: Block


class _Reader:
    """Reads some sources as one run of rows, from which rows can be taken and put back."""

    def __init__(self, sources: Sequence[Source], request: Request) -> None:
        self._held: list[_Rows] = []
        self._rows = (_Rows(each, block) for each in sources for block in each.blocks(request))

    def take(self, count: int) -> Iterator[_Rows]:
        while count and (found := self._held.pop() if self._held else next(self._rows, None)):
            source, block = found
            if len(block) > count:
                self._held.append(_Rows(source, block.select(slice(count, None))))
                block = block.select(slice(count))
            count -= len(block)
            yield _Rows(source, block)

    def peek(self, count: int) -> list[_Rows]:
        found = list(self.take(count))
        self._held += reversed(found)
        return found


def find_repeats(
    sources: Sequence[Source], learned: Sequence[LearnedFile], request: Request
) -> Repeats:
    """Match the learned files against the rows from the start of each source on."""
    by_start: dict[str, list[LearnedFile]] = {}
    for file in sorted(learned, key=lambda file: file.rows):
        if file.digests and file.rows >= FEWEST_ROWS:
            by_start.setdefault(file.digests[0], []).append(file)
    repeats, request = Repeats(), dataclasses.replace(request, notices=Notices())
    for number, source in enumerate(sources if by_start else ()):
        if source not in repeats.rows:
            reader = _Reader(sources[number:], request)
            with contextlib.suppress(DataError):  # The run itself will report it.
                while _match_next(reader, by_start, repeats):
                    pass
    return repeats


def _match_next(reader: _Reader, by_start: dict[str, list[LearnedFile]], repeats: Repeats) -> bool:
    """Note the longest learned file that the coming rows repeat. Return whether to go on after it."""
    start, firsts = RowDigests(), reader.peek(FIRST_ROWS + 1)
    for _, block in firsts:
        start.add(block)
    lengths = range(FEWEST_ROWS, start.rows + 1)
    candidates = [
        file
        for rows in lengths
        for file in by_start.get(start.of_first(rows), ())
        if not _are_other_partitions(file.name, firsts[0].source.name)
    ]
    digests, read, matched, is_whole = RowDigests(), list[tuple[Source, int]](), 0, False
    for file in candidates:
        for source, block in reader.take(file.rows - digests.rows):
            digests.add(block)
            read.append((source, len(block)))
        _, but_last, last = digests.result()
        is_whole = digests.rows == file.rows and [but_last, last] == file.digests[1:]
        if digests.rows == file.rows and but_last == file.digests[1]:
            matched = file.rows - (not is_whole)
    if candidates and not matched:
        repeats.similar[firsts[0].source] = candidates[-1]
    for (source, rows), before in zip(
        read, itertools.accumulate((n for _, n in read), initial=0), strict=False
    ):
        if before < matched:
            repeats.rows[source] = repeats.rows.get(source, 0) + min(rows, matched - before)
    return is_whole


def _are_other_partitions(first: str, second: str) -> bool:
    """Return whether two files lie under folders such as day=1 and day=2, which makes rows differ."""
    partitions = [partition_of(PurePath(name).parent.parts) for name in (first, second)]
    return any(partitions[1].get(name, value) != value for name, value in partitions[0].items())
