"""Predicting, which leaves the model as it is."""

import contextlib
from collections.abc import Collection, Iterator

from trenches.features.batch import Batch
from trenches.jobs.context import Job
from trenches.jobs.data_checks import UnseenWatch, Watch
from trenches.jobs.predictor import Predicted, Predictor
from trenches.jobs.stream import Feed

# Condensing a table costs about as much as several look-ups for each of its features.
_LOOK_UPS_FOR_FEATURE = 4


def predict(
    job: Job, predictor: Predictor, keep: Collection[str] = ()
) -> Iterator[tuple[Batch, Predicted]]:
    feed = feed_for(job, predictor, labelled=False, also=keep)
    with contextlib.closing(job.progress()) as progress:
        for batch, predicted, share in scored(job, feed, predictor):
            yield batch, predicted
            progress.advance(batch.rows, share)
    feed.counts.report(job.notices)


def feed_for(job: Job, predictor: Predictor, labelled: bool, also: Collection[str] = ()) -> Feed:
    unused = job.state.unused(predictor.variants)
    return Feed(job.sources, job.binder(labelled, predictor.column, also=also, unused=unused))


def scored(
    job: Job, feed: Feed, predictor: Predictor
) -> Iterator[tuple[Batch, Predicted, float | None]]:
    """With the share of the input that has been read."""
    watch, unseen = Watch(job.notices), UnseenWatch(job.state, predictor.variants[0])
    look_ups = 0
    with feed.batches() as stream:
        for _, batch, share in stream:
            if batch is not None:
                predicted = predictor.of_batch(batch)
                feed.counts.add_batch(batch)
                watch.see(batch, learning=False)
                unseen.see(predicted.scored[0].features, predicted.scored[0].slots)
                yield batch, predicted, share
                look_ups += len(batch.features.keys)
                if unseen.has_enough and look_ups > _LOOK_UPS_FOR_FEATURE * job.state.engine.size:
                    predictor.prepare_for_many()
    watch.report()
    unseen.report(job.notices)
