"""Finds learned rows in sources whose bytes are new: renamed and grown, packed anew, split or merged."""

import contextlib
import dataclasses
from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from trenches.errors import DataError
from trenches.notices import Notices
from trenches.readers.block import Block
from trenches.readers.request import Request
from trenches.readers.sources.folders import partition_of
from trenches.readers.sources.source import Source
from trenches.state.history import LearnedFile
from trenches.state.row_digests import FEWEST_ROWS, FIRST_ROWS, RowDigests


@dataclasses.dataclass
class Repeats:
    rows: dict[Source, int] = dataclasses.field(default_factory=dict)
    """How many of each source's first rows have been learned."""
    similar: dict[Source, LearnedFile] = dataclasses.field(default_factory=dict)
    """The sources that begin as a learned file did, but go on otherwise or have other labels."""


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
    sources: Sequence[Source],
    learned: Sequence[LearnedFile],
    request: Request,
    possible_copies: Collection[Source] = (),
) -> Repeats:
    """Match the rows from the start of each source on against the learned files.

    The `possible_copies` are also matched against those of them that come earlier.
    """
    matcher = _Matcher(learned, dataclasses.replace(request, notices=Notices()))
    has_learned = bool(matcher.by_start)
    for number, source in enumerate(sources):
        may_be_copy = source in possible_copies
        if may_be_copy or (has_learned and source not in matcher.repeats.rows):
            with contextlib.suppress(DataError):  # The run itself will report it.
                matcher.match(sources[number:], may_be_copy)
    return matcher.repeats


def entry_of(source: Source, request: Request) -> LearnedFile:
    """Read a whole source, and return an entry with the digests of its rows."""
    digests = RowDigests(request.labels)
    for block in source.blocks(request):
        digests.add(block)
    entry = LearnedFile(source.name, source.size, "", digests.rows, True, learned_last_row=True)
    if digests.rows:
        digests.write_to(entry)
    return entry


class _Matcher:
    def __init__(self, learned: Sequence[LearnedFile], request: Request) -> None:
        self.repeats, self._request = Repeats(), request
        self.by_start: dict[str, list[LearnedFile]] = {}
        self._earlier: list[Source] = []
        """The sources of this run that are read whole only if a later one begins as one of them."""
        self._earlier_starts: set[str] = set()
        self._latest = {file.name: file for file in learned}
        for file in learned:
            self._add(file)

    def _add(self, file: LearnedFile) -> None:
        if file.finished and file.digests and file.rows >= FEWEST_ROWS:
            for start in file.digests[0], file.unlabelled:
                self.by_start.setdefault(start, []).append(file)

    def match(self, sources: Sequence[Source], may_be_copy: bool) -> None:
        """Note the learned files that the rows repeat, one after another, from the first on."""
        reader = _Reader(sources, self._request)
        source, firsts = sources[0], reader.peek(FIRST_ROWS + 1)
        start = self._digests(firsts)
        if may_be_copy:
            own = [each for each in firsts if each.source is source]
            is_alone = len(own) == len(firsts)
            self._compare_with_earlier(source, start if is_alone else self._digests(own))
        if source not in self.repeats.rows:
            while self._match_next(reader, start):
                start = self._digests(reader.peek(FIRST_ROWS + 1))

    def _digests(self, rows: list[_Rows]) -> RowDigests:
        digests = RowDigests(self._request.labels)
        for _, block in rows:
            digests.add(block)
        return digests

    def _compare_with_earlier(self, source: Source, start: RowDigests) -> None:
        if not self._earlier_starts.isdisjoint(start.possible_starts()):
            while self._earlier:
                self._add(entry_of(self._earlier.pop(), self._request))
        self._earlier.append(source)
        if start.rows >= FEWEST_ROWS:
            self._earlier_starts.update(start.starts())

    def _match_next(self, reader: _Reader, start: RowDigests) -> bool:
        """Note the longest learned file that the coming rows repeat. Return whether to go on."""
        found = {id(f): f for each in start.possible_starts() for f in self.by_start.get(each, ())}
        if not found:
            return False
        first, starts = reader.peek(1)[0].source, set(start.possible_starts())
        candidates = [f for f in found.values() if not _are_other_partitions(f.name, first.name)]
        digests, matched, is_whole = RowDigests(self._request.labels), 0, False
        read: list[tuple[Source, int]] = []
        changed = None
        for file in sorted(candidates, key=lambda file: file.rows):
            is_whole = is_whole and file.rows == digests.rows
            for source, block in reader.take(file.rows - digests.rows):
                digests.add(block)
                read.append((source, len(block)))
            if digests.rows < file.rows or file.digests[0] not in starts:
                continue
            but_last, last = digests.ends()
            if file.digests[1:] in ([], [but_last, last]):  # Workers record only the first.
                matched, is_whole = file.rows, True
            elif file.digests[1] == but_last and _may_have_been_cut(file, first):
                matched = max(matched, file.rows - (not file.learned_last_row))
            elif file.digests[1] == but_last or (matched and self._is_last_version(file, first)):
                changed = file  # That a shorter version matches does not make the later rows new.
        if changed and changed.rows > matched:
            self.repeats.similar[first] = changed
        elif candidates and not matched and start.is_varied:
            self.repeats.similar[first] = candidates[-1]
        for source, rows in read:
            if matched > 0:
                self.repeats.rows[source] = self.repeats.rows.get(source, 0) + min(rows, matched)
            matched -= rows
        return is_whole

    def _is_last_version(self, file: LearnedFile, source: Source) -> bool:
        identity = source.identity()
        return identity is not None and self._latest.get(identity.name) is file


def _may_have_been_cut(file: LearnedFile, source: Source) -> bool:
    """Return whether a file's last row may differ in a source because it was half written."""
    if not file.learned_last_row:
        return True
    own = source.identity()
    return bool(own and own.size > file.size and own.fingerprint(file.size) == file.fingerprint)


def _are_other_partitions(first: str, second: str) -> bool:
    """Return whether two files lie under folders such as day=1 and day=2, which makes rows differ."""
    partitions = [partition_of(PurePath(name).parent.parts) for name in (first, second)]
    return any(partitions[1].get(name, value) != value for name, value in partitions[0].items())
