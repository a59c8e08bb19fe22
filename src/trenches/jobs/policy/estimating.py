"""Replays a log under the policy that `choose` would follow."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from trenches.errors import DataError, SettingsError, listed
from trenches.features.batch import Batch
from trenches.features.cells.faults import Faults
from trenches.features.derived_columns import DerivedColumns
from trenches.features.encoder import Encoder
from trenches.jobs.context import JobContext
from trenches.jobs.policy import amounts, thompson
from trenches.jobs.policy.actions import Actions, distinct_actions, keys_of
from trenches.jobs.policy.choosing import Policy
from trenches.jobs.policy.estimators import Estimate, Estimators
from trenches.jobs.policy.thompson import Candidates
from trenches.jobs.predictor import Predictor
from trenches.jobs.stream import RowCounts
from trenches.keys.column_names import normal_name
from trenches.metrics.scoreboard import Outcomes
from trenches.readers.block import Block
from trenches.readers.request import Request
from trenches.readers.sources.source import Source

_CELLS_AT_ONCE = 2**19
_NO_PROPENSITY = "is not a propensity, which is above 0 and at most 1."


def estimate(
    job: JobContext,
    predictor: Predictor,
    policy: Policy,
    action: Sequence[str],
    propensity: str,
    candidates: Sequence[Source] = (),
) -> Estimate:
    if job.state.trained_schema.sparse or not action:
        raise SettingsError("estimate needs a model of columns, and the columns of the action.")
    job.settings = dataclasses.replace(job.settings, slice=(), group=None)
    job.check_learned("Estimate on a later log.")
    job.note_downsampling()
    unused = job.state.unused(predictor.variants)
    resolver = job.resolver(True, predictor.column, also=[*action, propensity], unused=unused)
    replay = _Replay(job, predictor, policy, _actions(job, action, candidates, resolver.request))
    with contextlib.closing(job.progress()) as progress:
        for source in job.sources:
            for encoder, block in resolver.resolve(
                source.blocks(resolver.request), source.is_stream
            ):
                for batch in encoder.encode(block):
                    replay.add(encoder, batch, action, propensity)
                    progress.advance(batch.rows, None)
    replay.counts.report(job.notices)
    return replay.finish()


def _actions(
    job: JobContext, action: Sequence[str], candidates: Sequence[Source], request: Request
) -> Actions:
    if not candidates and any(source.is_stream for source in job.sources):
        raise SettingsError(
            "A stream can be read only once: give --candidates, or save it to a file."
        )
    if candidates:
        request = dataclasses.replace(request, labels=frozenset(map(normal_name, action)), roles=())

    def blocks() -> Iterator[Block]:
        for source in candidates or job.sources:
            for block in source.blocks(request):
                if candidates and (error := Faults(block).error):
                    raise error
                yield from DerivedColumns(job.settings).pieces(block)

    schema = job.state.trained_schema
    found = distinct_actions(blocks(), action, schema, bool(candidates))
    if not found.table.size:
        raise DataError(
            f"{(candidates or job.sources)[0].name}: no row has a value of {listed(action)}."
        )
    if not found.cells:
        raise SettingsError(
            f"The model uses no column of the action, {listed(action)}, so it cannot choose."
        )
    if added := [name for name in found.cells if normal_name(name) not in map(normal_name, action)]:
        job.notices.note(f"These columns change with the action: {listed(added)}.")
    return found


class _Replay:
    def __init__(
        self, job: JobContext, predictor: Predictor, policy: Policy, actions: Actions
    ) -> None:
        self._job, self._predictor, self._policy, self._actions = job, predictor, policy, actions
        self._estimators, self.counts = Estimators(), RowCounts()
        self._chosen, self._shown = np.zeros((2, actions.table.size + 1))
        """By id: the weight of the policy's choices of each candidate, and of its rows in the log."""

    def add(self, encoder: Encoder, batch: Batch, action: Sequence[str], propensity: str) -> None:
        settings = self._job.settings
        block = batch.block if batch.kept is None else batch.block.select(batch.kept)
        faults, keys = Faults(block), keys_of(block, action)
        q = amounts.numbers_in(block, propensity, "propensity", settings.decimal)
        faults.add_cells(~((q > 0) & (q <= 1)), block.header.index(propensity), _NO_PROPENSITY)
        faults.add(keys == 0, lambda _: "the action is missing.", block.header.index(action[0]))
        if faults.error and not settings.skip_bad_rows:
            raise faults.error
        bad = int(faults.bad.sum())
        self.counts.add_batch(batch)
        self.counts.add(0, -bad, 0, str(faults.error or ""))
        outcomes = Outcomes.of(batch, False, settings.negative_rate)
        rows = outcomes.matched(np.arange(batch.rows))
        weights = outcomes.weights * ~faults.bad[rows]
        ids, of_rows = self._actions.table.find(keys).ids, np.bincount(rows, weights, batch.rows)
        self._shown += np.bincount(ids, of_rows, len(self._shown))
        chances, expected = np.zeros((2, batch.rows))
        step = 1 + _CELLS_AT_ONCE // (len(self._chosen) * len(batch.schema.signal_names))
        for start in range(0, batch.rows, step):
            own = slice(start, start + step)
            chances[own], expected[own] = self._played(
                encoder, block.select(own), ids[own], of_rows[own]
            )
        w = chances / np.where(faults.bad, 1, q)
        predicted = self._predictor.of_batch(batch).probabilities[0]
        impressions = outcomes.impressions if len(outcomes.impressions) else 1.0
        self._estimators.add(
            outcomes.labels, weights, impressions, w[rows], predicted[rows], expected[rows]
        )

    def _played(
        self, encoder: Encoder, block: Block, ids: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return, for each row, the policy's chance of the logged action, and the clicks it expects."""
        parts, count = [], self._actions.table.size
        for batch in encoder.encode(self._actions.expanded(block)):
            if batch.fault:
                raise DataError(f"A candidate cannot be scored: {batch.fault}")
            parts.append(Candidates.of(self._predictor.of_batch(batch)))
        candidates, bounds = Candidates.joined(parts), count * np.arange(len(block) + 1)
        chances = thompson.chances(candidates, bounds, self._policy.explore).reshape(-1, count)
        self._chosen[1:] += np.einsum("r,rc->c", weights, chances)
        expected = (chances * candidates.probabilities.reshape(-1, count)).sum(axis=1)
        return chances[np.arange(len(ids)), ids.astype(np.int64) - 1] * (ids > 0), expected

    def finish(self) -> Estimate:
        if not self._chosen.sum():
            raise DataError("No row of the log has a weight.")
        return self._estimators.finish(
            float(self._chosen[self._shown == 0].sum() / self._chosen.sum()),
            rows=self.counts.rows,
            skipped_rows=self.counts.skipped,
            candidates=self._actions.table.size,
            explore=self._policy.explore,
        )
