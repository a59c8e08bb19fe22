"""Looks at the rows before any is learned, where a later stop would come too late."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from trenches import draws
from trenches.checks.learning_checks import LearningChecks
from trenches.features.subsampling import ResolvedBlock
from trenches.jobs.context import JobContext
from trenches.jobs.stream import BatchStream
from trenches.readers.block import SAMPLING
from trenches.readers.sources.source import Source

_ROWS_IN_FULL = 50_000
"""After so many rows, those that are looked at get ever further apart."""


def survey(
    job: JobContext,
    stream: BatchStream,
    skips: Mapping[Source, int],
    is_stopped: Callable[[], bool],
) -> None:
    """Run the checks on a sample of all the rows, while the model is still as it was."""
    checks, rows = LearningChecks(job.guard, job.state, lambda _: job.state.engine), 0

    def thinned(_: Source, blocks: Iterator[ResolvedBlock]) -> Iterator[ResolvedBlock]:
        nonlocal rows
        for encoder, block in blocks:
            step = 1 if job.settings.forgets_by_time else 1 + rows // _ROWS_IN_FULL
            rows += len(block)
            if step > 1:
                block = block.select(draws.one_in_each(step, len(block)))
                sampling = np.zeros(len(block), SAMPLING)
                sampling["factor"] = step
                block = dataclasses.replace(block, sampling=sampling)
            yield encoder, block

    with stream.batches(skips, thin=thinned) as items:
        for item in items:
            if is_stopped():
                return
            if item.batch:
                checks.see(item.batch)
    checks.finish()
