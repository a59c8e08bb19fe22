"""Predicting and evaluating, which leave the model as it is."""

import contextlib
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from trenches.features.batch import Batch
from trenches.features.binding import Binder
from trenches.features.signals import unused_columns
from trenches.metrics.losses import Losses, probabilities
from trenches.model.feed import Feed
from trenches.model.job import Job, add_losses
from trenches.model.summary import Summary
from trenches.model.watch import UnseenWatch, Watch


def predict(
    job: Job, keep: Collection[str] = (), variant: str | None = None
) -> Iterator[tuple[Batch, np.ndarray]]:
    """Each batch, with a probability for every row of its block; NaN for a skipped one."""
    number = job.state.variant(variant)
    feed = _feed(job, [number], labelled=False, also=keep)
    with contextlib.closing(job.progress()) as progress:
        for batch, predicted, share in _scored(job, feed, [number]):
            yield batch, batch.for_every_row(predicted[0])
            progress.advance(batch.rows, share)
    feed.report_skipped()


def evaluate(job: Job) -> Summary:
    variants = range(len(job.settings.of_variants))
    feed, losses = _feed(job, variants, labelled=True), [Losses() for _ in variants]
    with contextlib.closing(job.progress()) as progress:
        for batch, predicted, share in _scored(job, feed, variants):
            assert batch.targets is not None
            of_rows = add_losses(losses, predicted, batch, job.settings.thread_count)
            progress.advance(batch.rows, share, of_rows[0], batch.targets.weights)
    return job.summary(feed, losses)


def _feed(job: Job, variants: Sequence[int], labelled: bool, also: Collection[str] = ()) -> Feed:
    schema = job.state.trained_schema
    unused = unused_columns(schema, [job.state.settings_of(variant) for variant in variants])
    binder = Binder(schema, job.settings, job.notices, labelled, also=also, unused=unused)
    return Feed(job.sources, binder)


def _scored(
    job: Job, feed: Feed, variants: Sequence[int]
) -> Iterator[tuple[Batch, np.ndarray, float | None]]:
    state = job.state
    watch, unseen = Watch(job.notices), UnseenWatch(state, variants[0])
    with feed.batches() as stream:
        for _, batch, share in stream:
            if batch is not None:
                with state.lock:
                    scored = state.engine.score(batch.features, batch.schema, variants, batch.bases)
                feed.count(batch)
                watch.see(batch, learning=False)
                unseen.see(scored[0].features, scored[0].slots)
                yield batch, probabilities(np.array([each.log_odds for each in scored])), share
    watch.report()
    unseen.report(job.notices)
