"""Keeps every query that has a click, and a share of the others at a larger weight."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from trenches import draws, limits
from trenches.errors import DataError
from trenches.features.encoder import Encoder
from trenches.keys.feature_keys import MISSING
from trenches.readers.block import SAMPLING, Block
from trenches.settings import Settings

ResolvedBlock = tuple[Encoder, Block]


class Subsampler:
    """Decides which rows to keep, and at what weight. A row with no query is its own query."""

    def __init__(self, settings: Settings, rows_before: int) -> None:
        self._share, self._salt = settings.subsample, draws.salt_of(settings.seed, "subsample")
        self._rows = rows_before

    def decide(
        self, blocks: Iterator[ResolvedBlock], unfinished: tuple[int, float] | None
    ) -> Iterator[ResolvedBlock]:
        """Yield the blocks with `sampling` set. `unfinished` is the last run's last query and factor."""
        waiting: list[ResolvedBlock] = []  # Rows of the last query, which may yet get a click.
        query, factor = unfinished or (MISSING, 0.0)
        is_decided = unfinished is not None
        for encoder, block in blocks:
            clicked, queries, bad = encoder.outline(block)
            starts = np.ones(len(block), bool)
            starts[0], starts[1:] = queries[0] != query, queries[1:] != queries[:-1]
            starts |= queries == MISSING
            # Run 0 is the query that continues from the last block.
            runs, firsts = starts.cumsum(), np.flatnonzero(starts)
            drawn = draws.for_rows(self._salt, self._rows + firsts) < self._share
            factors = np.concatenate([[factor], drawn / self._share])
            has_click = np.bincount(runs, clicked) > 0
            has_click[0] &= not is_decided
            factors[has_click] = 1
            sampling = np.empty(len(block), SAMPLING)
            sampling["query"], sampling["factor"], sampling["is_bad"] = queries, factors[runs], bad
            block = dataclasses.replace(block, sampling=sampling)
            self._rows += len(block)

            is_decided = (is_decided and not len(firsts)) or has_click[-1] or queries[-1] == MISSING
            if len(firsts) or is_decided:
                yield from _with_factor(waiting, factors[0])
                waiting = []
            query, factor = queries[-1], factors[-1]
            end = len(block) if is_decided else firsts[-1] if len(firsts) else 0
            if end:
                yield encoder, block.select(slice(end))
            if end < len(block):
                waiting.append((encoder, block.select(slice(end, None))))
                _check_length(waiting)
        yield from waiting


def _with_factor(waiting: list[ResolvedBlock], factor: float) -> Iterator[ResolvedBlock]:
    for encoder, block in waiting:
        assert block.sampling is not None
        block.sampling["factor"] = factor
        yield encoder, block


def _check_length(waiting: list[ResolvedBlock]) -> None:
    if sum(len(block) for _, block in waiting) > limits.ROWS_IN_QUERY:
        raise DataError(
            f"{waiting[0][1].where(0)}: a query goes on for more than the limit of "
            f"{limits.ROWS_IN_QUERY:,} rows without a click. Is --query the right column?"
        )
