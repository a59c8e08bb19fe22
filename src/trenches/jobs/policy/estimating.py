"""Replays a log under the policy that `choose` would follow."""

import collections
import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from trenches.errors import DataError, SettingsError, listed, quoted
from trenches.features.batch import Batch
from trenches.features.cells.faults import Faults
from trenches.features.derived_columns import DerivedColumns
from trenches.features.encoder import Encoder
from trenches.features.resolver import SchemaResolver
from trenches.jobs.context import JobContext
from trenches.jobs.policy import amounts, thompson
from trenches.jobs.policy.actions import Actions, Links, distinct_actions, keys_of
from trenches.jobs.policy.choosing import Policy
from trenches.jobs.policy.estimators import Estimate, Estimators
from trenches.jobs.policy.thompson import Candidates
from trenches.jobs.predictor import Predictor
from trenches.jobs.stream import RowCounts
from trenches.keys.column_names import normal_name
from trenches.metrics.scoreboard import Outcomes
from trenches.readers.block import Block, take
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
    action = list({normal_name(name): name for name in action}.values())
    log = _Log(job, predictor, action, propensity)
    actions, unchecked = _actions(job, log, candidates)
    replay = _Replay(job, predictor, policy, actions)
    with contextlib.closing(job.progress()) as progress:
        for rows in log.rows():
            replay.add(rows)
            if unchecked:
                unchecked.add(rows.good)
            progress.advance(rows.batch.rows, None)
    if unchecked and (lacking := list(unchecked.decided(job.notices))):
        raise DataError(
            f"{candidates[0].name}: these columns change with the action, and a stream cannot be read "
            f"ahead for their values: {listed(lacking)}. Add them to the candidates."
        )
    replay.counts.report(job.notices)
    return replay.finish()


class _Rows(NamedTuple):
    encoder: Encoder
    batch: Batch
    block: Block
    """The rows that the batch has kept. The other fields are for those."""
    actions: np.ndarray
    propensities: np.ndarray
    faults: Faults

    @property
    def good(self) -> Block:
        return self.block.select(np.flatnonzero(~self.faults.bad))


class _Log(NamedTuple):
    job: JobContext
    predictor: Predictor
    action: Sequence[str]
    propensity: str

    def resolver(self) -> SchemaResolver:
        unused, also = (
            self.job.state.unused(self.predictor.variants),
            [*self.action, self.propensity],
        )
        return self.job.resolver(True, self.predictor.column, also=also, unused=unused)

    def rows(self) -> Iterator[_Rows]:
        resolver = self.resolver()
        for source in self.job.sources:
            blocks = source.blocks(resolver.request)
            for encoder, block in resolver.resolve(blocks, source.is_stream):
                for batch in encoder.encode(block):
                    yield self._checked(encoder, batch)

    def _checked(self, encoder: Encoder, batch: Batch) -> _Rows:
        block = batch.block if batch.kept is None else batch.block.select(batch.kept)
        settings, place = self.job.settings, block.header.index
        faults, keys = Faults(block), keys_of(block, self.action)
        q = amounts.numbers_in(block, self.propensity, "propensity", settings.decimal)
        faults.add_cells(~((q > 0) & (q <= 1)), place(self.propensity), _NO_PROPENSITY)
        faults.add(keys == 0, lambda _: "the action is missing.", place(self.action[0]))
        if faults.error and not settings.skip_bad_rows:
            raise faults.error
        return _Rows(encoder, batch, block, keys, q, faults)


def _actions(
    job: JobContext, log: _Log, candidates: Sequence[Source]
) -> tuple[Actions, Links | None]:
    """Return the candidates, and for a stream, the links that are yet to be looked for in it."""
    schema, action = job.state.trained_schema, log.action
    is_stream = any(source.is_stream for source in job.sources)
    if is_stream and not candidates:
        raise SettingsError(
            "A stream can be read only once: give --candidates, or save it to a file."
        )
    columns = [c.name for c in schema.columns if c.name not in (schema.position, schema.stage)]
    given = [own.name for own in map(schema.column, action) if own]
    if candidates:
        found = distinct_actions(_blocks_of(candidates, log), action, columns)
        given = list(found.cells)
    links = Links(action, [name for name in columns if name not in given])

    def logged() -> Iterator[Block]:
        for rows in log.rows():
            block = rows.good
            links.add(block)
            yield block

    if not candidates:
        found = distinct_actions(logged(), action, given)
    elif not is_stream:
        collections.deque(logged(), maxlen=0)
    source = (candidates or job.sources)[0].name
    if not found.table.size:
        raise DataError(f"{source}: no row has a value of {listed(action)}.")
    for name, usual in links.decided(job.notices).items():
        if not np.isin(found.keys, usual.actions).all():
            raise DataError(
                f"{source}: column {quoted(name)} changes with the action, and the log does not show "
                "it for every candidate. Add that column to the candidates."
            )
        found.cells[name] = take(usual.cells, np.searchsorted(usual.actions, found.keys))
    if not found.cells:
        raise SettingsError(
            f"The model uses no column of the action, {listed(action)}, so it cannot choose."
        )
    if added := [name for name in found.cells if normal_name(name) not in map(normal_name, action)]:
        job.notices.note(f"These columns change with the action: {listed(added)}.")
    return found, links if is_stream else None


def _blocks_of(candidates: Sequence[Source], log: _Log) -> Iterator[Block]:
    labels = frozenset(map(normal_name, log.action))
    request = dataclasses.replace(log.resolver().request, labels=labels, roles=())
    for source in candidates:
        for block in source.blocks(request):
            if error := Faults(block).error:
                raise error
            yield from DerivedColumns(log.job.settings).pieces(block)


class _Replay:
    def __init__(
        self, job: JobContext, predictor: Predictor, policy: Policy, actions: Actions
    ) -> None:
        self._job, self._predictor, self._policy, self._actions = job, predictor, policy, actions
        self._estimators, self.counts = Estimators(), RowCounts()
        self._chosen, self._shown = np.zeros((2, actions.table.size + 1))
        """By id: the weight of the policy's choices of each candidate, and of its rows in the log."""

    def add(self, logged: _Rows) -> None:
        settings, (encoder, batch, block, keys, q, faults) = self._job.settings, logged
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
