"""A job's inputs as one stream of batches."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from trenches.engine.variants import Engine
from trenches.engine.vocabulary.vocabulary import Lookup
from trenches.errors import DataError, Place
from trenches.features.batch import Batch
from trenches.features.encoder import Encoder
from trenches.features.resolver import SchemaResolver
from trenches.features.subsampling import ResolvedBlock
from trenches.jit.memory import release_pool
from trenches.notices import Notices
from trenches.readers.block import Block
from trenches.readers.read_ahead import ReadAhead, started
from trenches.readers.request import Request
from trenches.readers.sources.source import Folder, Source, to_check_first

_SMALL_FRAME = 2048

Thin = Callable[[Source, Iterator[ResolvedBlock]], Iterator[ResolvedBlock]]
"""Marks the rows of a source that are to be dropped."""


class Cut(NamedTuple):
    """A cut at each multiple of `every` rows, counted on from `rows`."""

    every: int
    rows: int

    def room_after(self, rows: int) -> int:
        return self.every - (self.rows + rows) % self.every


class StreamItem(NamedTuple):
    source: Source
    batch: Batch | None
    """None once, when the source has been read to its end."""
    share: float | None
    """How much of all the input has been read."""
    lookup: Lookup | None = None


@dataclasses.dataclass
class RowCounts:
    rows: int = 0
    """Including those that subsampling dropped."""
    skipped: int = 0
    dropped: int = 0
    first_fault: str = ""

    def add(self, read: int, kept: int, dropped: int, fault: str) -> None:
        self.rows += kept + dropped
        self.dropped += dropped
        self.skipped += read - kept - dropped
        self.first_fault = self.first_fault or fault

    def add_batch(self, batch: Batch) -> None:
        self.add(len(batch.block), batch.rows, batch.dropped, str(batch.fault or ""))

    def report(self, notices: Notices, may_all_be_bad: bool = False) -> None:
        if self.skipped and not self.rows and not may_all_be_bad:
            raise DataError(f"Every row is bad. The first: {self.first_fault}")
        if self.skipped:
            notices.warn(f"Bad rows skipped: {self.skipped:,}. The first: {self.first_fault}")


class BatchStream:
    def __init__(
        self, sources: Sequence[Source], resolver: SchemaResolver, learner: Engine | None = None
    ) -> None:
        """The reading threads also look the features up in the engine that is to learn them."""
        self._sources, self._resolver, self._learner = sources, resolver, learner
        self._request = resolver.request
        self.counts = RowCounts()
        self._empty: dict[Folder, set[Source]] = {}
        self._is_small = all(s.is_in_memory and s.size <= _SMALL_FRAME for s in sources)
        if len(sources) > 1:
            self._check_headers()

    @contextlib.contextmanager
    def batches(
        self,
        skips: Mapping[Source, int] | None = None,
        cuts: Sequence[Cut] = (),
        thin: Thin = lambda _, blocks: blocks,
    ) -> Iterator[Iterator[StreamItem]]:
        """Give the batches in input order, while other threads read and encode those that follow.

        `skips` has the rows to skip at the start of each source. No batch runs across any of the
        `cuts`.
        """
        pool = self._new_pool()
        request = dataclasses.replace(self._request, pool=pool)
        tasks = self._tasks(request, skips or {}, cuts, thin)
        try:
            yield itertools.chain.from_iterable(pool.map(started, tasks))
        finally:
            self._request.stop.set()
            pool.close()
            release_pool()
            # Clearing it at the start instead could lose a signal that has just come.
            self._request.stop.clear()

    def check_tables(self) -> Iterator[np.ndarray]:
        """Check the tables in memory before learning, so that a bad row leaves the model as it was.

        Yield, for each of their blocks, which rows are clicks.
        """
        with contextlib.closing(self._new_pool()) as pool:
            for source in self._sources:
                if source.is_in_memory:
                    blocks = self._resolver.resolve(self._blocks(source, self._request))
                    yield from pool.map(self._checked, blocks)

    def _checked(self, resolved: ResolvedBlock) -> np.ndarray:
        encoder, block = resolved
        if not self._request.settings.skip_bad_rows:
            encoder.check(block)
        if encoder.schema.impressions:
            return np.empty(0, bool)
        is_click, _, is_bad = encoder.outline(block)
        return is_click[~is_bad]

    def _new_pool(self) -> ReadAhead:
        return ReadAhead(1 if self._is_small else self._request.settings.thread_count)

    def _check_headers(self) -> None:
        """Check every header first, so that a fault in the last file is reported at once."""
        derived, request = self._resolver.with_derived_columns, self._request
        inputs = (derived(self._blocks(each, request)) for each in to_check_first(self._sources))
        self._resolver.check_first_blocks(b for each in inputs for b in itertools.islice(each, 1))

    def _blocks(self, source: Source, request: Request) -> Iterator[Block]:
        is_empty = True
        for block in source.blocks(request):
            is_empty = False
            yield block
        if is_empty and not source.keeps_position and not self._request.stop.is_set():
            folder = source.folder
            if folder is None:
                raise DataError("there are no rows in it.", place=Place(source.name))
            self._empty.setdefault(folder, set()).add(source)
            if len(self._empty[folder]) == folder.count:
                raise DataError("there are no rows in any of its files.", place=Place(folder.name))

    def _tasks(
        self,
        request: Request,
        skips: Mapping[Source, int],
        cuts: Sequence[Cut],
        thin: Thin,
    ) -> Iterator[Iterator[StreamItem]]:
        total, before, rows = sum(source.size for source in self._sources), 0, 0
        has_end = total and not any(source.is_stream for source in self._sources)
        for source in self._sources:
            blocks = after(self._blocks(source, request), skips.get(source, 0))
            for encoder, block in thin(source, self._resolver.resolve(blocks, source.is_stream)):
                read = block.share_read if has_end else None
                share = read and (before + read * source.size) / total
                while cuts and (room := min(cut.room_after(rows) for cut in cuts)) < len(block):
                    yield self._encoded(source, encoder, block.select(slice(room)), share)
                    block, rows = block.select(slice(room, None)), rows + room
                yield self._encoded(source, encoder, block, share)
                rows += len(block)
            before += source.size
            yield iter([StreamItem(source, None, None)])

    def _encoded(
        self, source: Source, encoder: Encoder, block: Block, share: float | None
    ) -> Iterator[StreamItem]:
        for batch in encoder.encode(block):
            lookup = self._learner.look_up(batch.features) if self._learner else None
            yield StreamItem(source, batch, share, lookup)


def after(blocks: Iterator[Block], rows: int) -> Iterator[Block]:
    """Yield the blocks without their first `rows` rows."""
    for block in blocks:
        if rows < len(block):
            yield block.select(slice(rows, None)) if rows else block
        rows = max(0, rows - len(block))
