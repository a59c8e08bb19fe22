"""Predicting and evaluating, which leave the model as it is."""

import contextlib
from collections.abc import Collection, Iterator

import numpy as np

from trenches.features.batch import Batch
from trenches.features.binding import Binder
from trenches.metrics.losses import Losses, probabilities
from trenches.model.feed import Feed
from trenches.model.job import Job
from trenches.model.summary import Summary
from trenches.model.watch import UnseenWatch, Watch


def predict(job: Job, keep: Collection[str] = ()) -> Iterator[tuple[Batch, np.ndarray]]:
    """Each batch, with a probability for every row of its block; NaN for a skipped one."""
    binder = Binder(job.state.trained_schema, job.settings, job.notices, labelled=False, also=keep)
    feed = Feed(job.sources, binder)
    with contextlib.closing(job.progress()) as progress:
        for batch, predicted, share in _scored(job, feed):
            yield batch, batch.for_every_row(predicted)
            progress.advance(batch.rows, share)
    feed.report_skipped()


def evaluate(job: Job) -> Summary:
    feed = Feed(job.sources, Binder(job.state.trained_schema, job.settings, job.notices, True))
    losses = Losses()
    with contextlib.closing(job.progress()) as progress:
        for batch, predicted, share in _scored(job, feed):
            assert batch.targets is not None
            labels, weights = batch.targets.labels, batch.targets.weights
            progress.advance(batch.rows, share, losses.add(predicted, labels, weights), weights)
    return job.summary(feed, losses)


def _scored(job: Job, feed: Feed) -> Iterator[tuple[Batch, np.ndarray, float | None]]:
    state = job.state
    watch, unseen = Watch(job.notices), UnseenWatch(state)
    with feed.batches() as stream:
        for _, batch, share in stream:
            if batch is not None:
                with state.lock:
                    slots = state.engine.table.find(batch.features.keys)
                    log_odds = state.engine.log_odds(batch.features, slots, 0, batch.bases)
                feed.count(batch)
                watch.see(batch, learning=False)
                unseen.see(batch.features, slots)
                yield batch, probabilities(log_odds), share
    watch.report()
    unseen.report(job.notices)
