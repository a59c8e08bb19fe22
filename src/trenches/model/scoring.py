"""Predicting and evaluating, which leave the model as it is."""

import contextlib
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from trenches.features.batch import Batch
from trenches.metrics.losses import probabilities
from trenches.metrics.scoreboard import Outcomes, Scoreboard
from trenches.model.feed import Feed
from trenches.model.job import Job
from trenches.model.rival import Rival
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


def evaluate(job: Job, variant: str | None = None) -> Summary:
    """Of all the variants, unless one is named."""
    nonzero = job.state.nonzero()
    variants = range(len(nonzero)) if variant is None else [job.state.any_variant(variant)]
    nonzero = {name: count for n, (name, count) in enumerate(nonzero.items()) if n in variants}
    feed, board = _feed(job, variants, labelled=True), Scoreboard(len(variants))
    _measure(job, feed, board, variants, ())
    return job.summary(feed, board, nonzero, job.state.best_name)


def compare(job: Job, name: str, variant: str | None, rivals: Sequence[Rival]) -> Summary:
    """The job's model, called `name`, after the rivals. The first of those is the control."""
    number = job.state.variant(variant)
    feed, board = _feed(job, [number], labelled=True), Scoreboard(len(rivals) + 1)
    _measure(job, feed, board, [number], rivals)
    nonzero: dict[str, int] = {}
    named = [
        *((each.name, each.nonzero) for each in rivals),
        (name, job.state.engine.nonzero(number)),
    ]
    for place, (called, count) in enumerate(named, 1):
        nonzero[f"{called} ({place})" if called in nonzero else called] = count
    best = list(nonzero)[int(np.argmin([each.log_loss for each in board.losses]))]
    return job.summary(feed, board, nonzero, best)


def _measure(
    job: Job, feed: Feed, board: Scoreboard, variants: Sequence[int], rivals: Sequence[Rival]
) -> None:
    with contextlib.closing(job.progress()) as progress:
        for batch, predicted, share in _scored(job, feed, variants):
            outcomes = Outcomes.of(batch, is_compared=len(board.losses) > 1)
            if rivals:
                predicted = np.array([*(each.predict(batch) for each in rivals), *predicted])
                common = np.flatnonzero(~np.isnan(predicted).any(axis=0))
                if len(common) < batch.rows:
                    feed.uncount(batch.rows - len(common), max(each.fault for each in rivals))
                    predicted, outcomes = predicted[:, common], outcomes.select(common)
            losses = board.add(predicted, outcomes, job.settings.thread_count)
            progress.advance(len(outcomes.labels), share, losses[0], outcomes.weights)


def _feed(job: Job, variants: Sequence[int], labelled: bool, also: Collection[str] = ()) -> Feed:
    return Feed(job.sources, job.binder(labelled, also=also, unused=job.state.unused(variants)))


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
