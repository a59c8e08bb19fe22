"""Predicts for a job's inputs, without changing the model."""

import contextlib
from collections.abc import Collection, Iterator

from trenches.features.batch import Batch
from trenches.jobs.column_shifts import ColumnShifts
from trenches.jobs.context import JobContext
from trenches.jobs.predictor import Predicted, Predictor
from trenches.jobs.stream import BatchStream


def predict(
    job: JobContext, predictor: Predictor, keep: Collection[str] = ()
) -> Iterator[tuple[Batch, Predicted]]:
    stream = stream_for(job, predictor, labelled=False, also=keep)
    with contextlib.closing(job.progress()) as progress:
        for batch, predicted, share in scored(job, stream, predictor):
            yield batch, predicted
            progress.advance(batch.rows, share)
    stream.counts.report(job.notices)


def stream_for(
    job: JobContext, predictor: Predictor, labelled: bool, also: Collection[str] = ()
) -> BatchStream:
    unused = job.state.unused(predictor.variants)
    return BatchStream(
        job.sources, job.resolver(labelled, predictor.column, also=also, unused=unused)
    )


def scored(
    job: JobContext, stream: BatchStream, predictor: Predictor
) -> Iterator[tuple[Batch, Predicted, float | None]]:
    """Yield each batch, its predictions, and the share of the input that has been read."""
    shifts = ColumnShifts(job.state, job.notices, variant=predictor.variants[0])
    with stream.batches() as items:
        for source, batch, share, _ in items:
            if batch is not None:
                predicted = predictor.of_batch(batch)
                stream.counts.add_batch(batch)
                shifts.see(source, batch)
                yield batch, predicted, share
    shifts.report()
