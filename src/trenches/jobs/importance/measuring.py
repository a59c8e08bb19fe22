"""Shuffles a sample's rows once, and measures each column's change in LogLoss with its interval."""

from collections.abc import Iterator

import numpy as np

from trenches.engine.roles import lacking
from trenches.engine.variants import spread_over
from trenches.features.schema.schema import DEFAULT_NAMESPACE, OTHERS_TITLE
from trenches.jobs.context import JobContext
from trenches.jobs.importance.sample import HeldRows, RowSample
from trenches.jobs.importance.swapping import Swapper
from trenches.jobs.predictor import Predictor
from trenches.metrics.figures import changes_within, defined, t_quantile
from trenches.metrics.logarithms import MIN_PROBABILITY
from trenches.report.importance import Importance

_CELLS_AT_ONCE = 2**18


def measured(job: JobContext, predictor: Predictor, sample: RowSample) -> list[Importance]:
    """Return the first variant's columns, the most needed first."""
    if (held := sample.held()) is None or not (rows := held.features.rows):
        return []
    if sample.share < 1:
        job.notices.note(
            f"Importance is measured on a random {rows:,} of the {sample.rows:,} rows."
        )
    titles, by = _titles(predictor, sample, held)
    width = max(1 + max(titles, default=0), len(job.state.trained_schema.signal_names))
    swapper = Swapper(job.state, predictor.variants[0], width)
    donors = _donors(held.facts["draw"])
    schema, roles = job.state.trained_schema, job.state.engine.roles
    if roles.positions:
        held = held.with_default(schema.position_signal, roles.position_keys(schema)[0])
    is_ripe = lacking(held.features, schema.stage_signal)

    def by_stage(own: HeldRows, others: HeldRows) -> Iterator[np.ndarray]:
        if not (roles.stages and is_ripe.any()):
            yield swapper.log_odds(own, others).ravel()
            return
        for key in roles.stage_keys(schema):
            staged = (each.with_default(schema.stage_signal, key) for each in (own, others))
            yield swapper.log_odds(*staged).ravel()

    def sums_of(chosen: np.ndarray) -> np.ndarray:
        own, others = held.take(chosen), held.take(donors[chosen])
        keys = np.repeat(own.facts["slice"][:, None], width, axis=1)
        keys[:, by] = (others if by else own).facts["slice"]
        of_stages, lacks_stage = np.array([*by_stage(own, others)]), is_ripe[chosen].repeat(width)
        predicted = predictor.finished(predictor.variants[0], of_stages, lacks_stage, keys.ravel())[
            0
        ]
        losses = _losses(predicted.reshape(keys.shape), own.facts)
        # Changes are summed, since the losses themselves would cancel to rounding errors.
        base, changes = losses[:, 0], losses - losses[:, :1]
        sums = (
            changes.sum(axis=0),
            np.einsum("rc,rc->c", changes, changes),
            np.einsum("r,rc->c", base, changes),
        )
        return np.array([*sums, np.full(width, base.sum()), np.full(width, (base * base).sum())])

    pieces = np.array_split(
        np.arange(rows), 1 + max(rows * width, len(held.features.keys)) // _CELLS_AT_ONCE
    )
    with job.state.lock:
        spread = spread_over(job.settings.thread_count, len(held.features.keys))
        change, squares, products, total, base_squares = np.sum(
            list(spread(sums_of, pieces)), axis=0
        )
    with np.errstate(divide="ignore", invalid="ignore"):
        # The delta method, as in `PairedErrors`, with a row as one observation.
        share = change / total
        errors = np.sqrt(
            np.maximum(squares - 2 * share * products + share**2 * base_squares, 0)
        ) / (total + change)
    freedom = min(np.count_nonzero(held.facts[name]) for name in ("clicks", "others")) - 1
    found = changes_within(total + change, total, errors * t_quantile(np.array(freedom)))
    columns = [
        Importance(title, *(defined(each[n]) for each in found)) for n, title in titles.items()
    ]
    return sorted(columns, key=lambda each: (-(each.log_loss_change or 0), each.column))


def _donors(draws: np.ndarray) -> np.ndarray:
    """Return each row's donor: the row with the next draw, so that none is its own."""
    order, donors = np.argsort(draws), np.empty(len(draws), np.int64)
    donors[order] = np.roll(order, 1)
    return donors


def _losses(predicted: np.ndarray, facts: np.ndarray) -> np.ndarray:
    predicted = np.clip(predicted, MIN_PROBABILITY, 1 - MIN_PROBABILITY, out=predicted)
    losses = np.log(1 - predicted) * -facts["others"][:, None]
    clicked = np.flatnonzero(facts["clicks"])
    losses[clicked] -= np.log(predicted[clicked]) * facts["clicks"][clicked, None]
    return losses


def _titles(predictor: Predictor, sample: RowSample, held: HeldRows) -> tuple[dict[int, str], int]:
    """Return the columns' titles by their numbers, and the number of the one that calibrates, or 0."""
    schema = predictor.state.trained_schema
    crossed = {place for cross in schema.crosses for place in cross}
    titles = {
        place + 1: column.title
        for place, column in enumerate(schema.columns)
        if column.holds and (column.is_feature or place in crossed)
        if column.title != OTHERS_TITLE or place + 1 in held.columns
    }
    titles |= {number: name or DEFAULT_NAMESPACE for name, number in sample.namespaces.items()}
    if not (by := predictor.column):
        return titles, 0
    title = (schema.column(by.name) or by).title
    unused = max([len(schema.signal_names), *(number + 1 for number in titles)])
    number = next((number for number, each in titles.items() if each == title), unused)
    return titles | {number: title}, number
