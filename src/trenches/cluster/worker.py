"""Reads parts of the input. For each step it pulls the state of its keys, learns, and pushes."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import ray

from trenches.cells.coded_rows import CodedRows
from trenches.cluster.parts import Part
from trenches.cluster.ranges import Ranges
from trenches.cluster.shard import Usage
from trenches.engine.families.family import TrainingBatch
from trenches.engine.level.prior import Prior
from trenches.engine.level.sample import RecentSample, SampledRows
from trenches.engine.level.schedule import Schedule
from trenches.engine.table.probing import copy_records
from trenches.engine.table.table import WorkingSet
from trenches.engine.table.tags import Tags
from trenches.engine.variants import Engine
from trenches.errors import TrenchesError
from trenches.features.batch import Batch
from trenches.features.resolver import SchemaResolver
from trenches.features.slices import Slices
from trenches.features.slicings import Slicings
from trenches.features.subsampling import Subsampler
from trenches.jobs.data_checks import DataChecks
from trenches.metrics.scoreboard import Outcomes
from trenches.notices import Notices
from trenches.schema.schema import Column, Schema
from trenches.settings import Settings

# A long step goes stale, which matters most while the weights still move fast.
_FEWEST_ROWS, _MOST_ROWS, _STEPS_IN_LIFE = 500, 32_000, 8


class Step(NamedTuple):
    log_odds: np.ndarray
    outcomes: Outcomes
    rows_read: int
    dropped: int
    fault: str
    named: tuple[np.ndarray, pa.Array] | None
    bytes_moved: int
    counted: Prior
    """The step's own weighted clicks and rows."""
    sampled: tuple[int, int, int]
    """How many rows, clicks and features it adds to the schedule of the sample."""


class Life(NamedTuple):
    """What the whole model has learned, of which a worker sees only its own part."""

    rows: int
    prior: Prior
    schedule: Schedule


class Worker:
    def __init__(
        self,
        settings: Settings,
        schema: Schema,
        tags: Tags,
        sliced: list[Column],
        number: int,
        shards: Sequence[Any],
    ) -> None:
        self._settings, self._schema, self._tags, self._sliced = settings, schema, tags, sliced
        self._number, self._shards, self._ranges = number, shards, Ranges(len(shards))
        engine = Engine.learning(settings)
        (self._group,) = engine.groups  # Its own table stays empty.
        self._with_prior, self._sample = engine.members.with_prior, RecentSample()
        self._batches: Iterator[Batch] = iter(())
        self._rows, self._prior = 0, Prior()

    def step(
        self, part: Part, is_new: bool, life: Life
    ) -> Step | Notices | TrenchesError | OSError:
        """The next step of the part, or at its end what there is to say."""
        self._rows, self._prior, self._sample.schedule = life
        if is_new:
            self._notices = Notices()
            self._batches = self._read(part)
        try:
            batch = next(self._batches, None)
        except (TrenchesError, OSError) as error:
            return error
        if batch is None:
            return self._notices
        return self._learn(batch)

    def hand_over_sample(self) -> SampledRows | None:
        """Return its part of the sample of recent rows, and start another."""
        rows, self._sample = self._sample.rows(), RecentSample()
        return rows

    def usage(self) -> Usage:
        return Usage.now()

    def _read(self, part: Part) -> Iterator[Batch]:
        settings, checks = self._settings, DataChecks(self._notices)
        slicings = Slicings(settings, (), self._sliced)
        resolver = SchemaResolver(
            self._schema, settings, self._notices, labelled=True, slicings=slicings
        )
        bound = resolver.resolve(part.blocks(resolver.request))
        if settings.subsample < 1:
            # No two parts may share their draws.
            bound = Subsampler(settings, self._rows + (self._number << 48)).decide(bound, None)
        for encoder, block in bound:
            while len(block):
                rows = self._rows // (_STEPS_IN_LIFE * self._ranges.count)
                rows = min(max(_FEWEST_ROWS, rows), _MOST_ROWS)
                rows = len(block) if len(block) < 1.25 * rows else rows
                for batch in encoder.encode(block.select(slice(rows))):
                    checks.see(batch, learning=True)
                    yield batch
                block = block.select(slice(rows, None))
        checks.report()

    def _learn(self, batch: Batch) -> Step:
        assert batch.targets is not None
        features, rows_before = batch.features, self._rows + (self._number << 48)
        used = np.flatnonzero(features.keys).astype(np.uint32)
        shares = [used[own] for own in self._ranges.split(features.keys[used])]
        working = self._pull(features, shares, rows_before)
        targets, tags = batch.targets, self._tags.of_codes(features, batch.schema)
        rows = TrainingBatch(
            features, batch.schema, targets.labels, targets.weights, tags, rows_before=rows_before
        )
        if self._settings.inclusion:
            is_admitted = working.records["key"] != 0
            rows = rows._replace(admitted=features.codes * is_admitted[features.codes])
        log_odds = np.zeros((len(self._group.families), batch.rows))
        if batch.base.initial_log_odds is not None:
            log_odds += batch.base.initial_log_odds
        before, counted, initial = self._sample.schedule, Prior(), batch.base.initial_log_odds
        if self._with_prior:
            log_odds[self._with_prior] += self._prior.learn(
                targets.labels, targets.weights, initial
            )
            counted.learn(targets.labels, targets.weights, initial)
            self._sample.add(rows, initial)
        after = self._sample.schedule
        self._group.learn_on(working, rows, log_odds, map)
        gained = self._push(working, shares, len(features.codes) / max(1, batch.rows))

        outcomes = Outcomes.of(batch, len(log_odds) > 1, self._settings.negative_rate)
        slices = {name: _with_names(each) for name, each in outcomes.slices.items()}
        needs_names = self._settings.names and len(gained)
        return Step(
            log_odds,
            outcomes._replace(slices=slices),
            len(batch.block),
            batch.dropped,
            str(batch.fault or ""),
            (features.keys[gained], batch.names(gained)) if needs_names else None,
            features.keys.nbytes + 2 * working.data.nbytes,
            counted,
            (
                after.rows - before.rows,
                after.clicks - before.clicks,
                after.features - before.features,
            ),
        )

    def _pull(self, features: CodedRows, shares: list[np.ndarray], row: int) -> WorkingSet:
        """Gather the working set from the shards. `shares` are the codes that each one holds."""
        seen = np.bincount(features.codes) if self._settings.inclusion else None
        asked = [
            shard.pull.remote(
                self._number, features.keys[own], None if seen is None else seen[own], row
            )
            for shard, own in zip(self._shards, shares, strict=True)
        ]
        record_type = self._group.table.record_type
        data = np.zeros((len(features.keys), record_type.itemsize), np.uint8)
        for own, pulled in zip(shares, ray.get(asked), strict=True):
            copy_records(data, own, np.require(pulled, requirements="W"), True)
        return WorkingSet(features.keys, data, np.empty(0, np.uint32), record_type)

    def _push(self, working: WorkingSet, shares: list[np.ndarray], row_length: float) -> np.ndarray:
        """Send the working set back, and return the codes that have gained a weight."""
        asked = [
            shard.push.remote(self._number, working.data.take(own, axis=0), row_length)
            for shard, own in zip(self._shards, shares, strict=True)
        ]
        return np.concatenate([own[new] for own, new in zip(shares, ray.get(asked), strict=True)])


def _with_names(slices: Slices) -> Slices:
    """Return the slices with their names in hand, since the block that they come from stays here."""
    names = np.array(slices.texts(np.arange(len(slices.keys))), object)
    return slices._replace(texts=functools.partial(_at, names))


def _at(names: np.ndarray, places: np.ndarray) -> list[str]:
    return names[places].tolist()
