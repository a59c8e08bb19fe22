"""Reads parts of the input. For each step it pulls the state of its keys, learns, and pushes."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import ray

from trenches.cluster.parts import Part
from trenches.cluster.ranges import Ranges
from trenches.cluster.shard import Usage
from trenches.engine.family import TrainingBatch
from trenches.engine.level.prior import Prior
from trenches.engine.level.sample import RecentSample, SampledRows
from trenches.engine.level.schedule import Schedule
from trenches.engine.variants import Engine
from trenches.engine.vocabulary.table import Found
from trenches.engine.vocabulary.tags import Tags
from trenches.errors import TrenchesError
from trenches.features.batch import Batch
from trenches.features.resolver import SchemaResolver
from trenches.features.schema.schema import Column, Schema
from trenches.features.slices import Slices
from trenches.features.slicings import Slicings
from trenches.features.subsampling import Subsampler
from trenches.jobs.data_checks import DataChecks
from trenches.keys.feature_keys import MISSING
from trenches.metrics.scoreboard import Outcomes
from trenches.notices import Notices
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
        (self._group,) = engine.groups  # Its table holds one step's features at a time.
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
                    checks.see(batch)
                    yield batch
                block = block.select(slice(rows, None))
        checks.report()

    def _learn(self, batch: Batch) -> Step:
        assert batch.targets is not None
        features, rows_before = batch.features, self._rows + (self._number << 48)
        found, firsts = self._number_features(features.keys)
        distinct = Found(found.table, features.keys[firsts], found.ids[firsts])
        shares = self._ranges.split(distinct.keys)
        sightings = np.bincount(found.ids)[1:] if self._settings.inclusion else None
        is_admitted = self._pull(distinct, shares, sightings, rows_before)
        if self._settings.inclusion:
            found = found._replace(ids=found.ids * np.append(False, is_admitted)[found.ids])
        targets, tags = batch.targets, self._tags.of_features(features, batch.schema)
        rows = TrainingBatch(
            features, batch.schema, targets.labels, targets.weights, tags, rows_before=rows_before
        )
        self._group.mark(found, firsts[is_admitted], tags)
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
        self._group.learn_on(found, rows, log_odds, map)
        gained = firsts[self._push(distinct, shares, len(features.keys) / max(1, batch.rows))]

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
            distinct.keys.nbytes + 2 * len(firsts) * found.table.record_type.itemsize,
            counted,
            (
                after.rows - before.rows,
                after.clicks - before.clicks,
                after.features - before.features,
            ),
        )

    def _number_features(self, keys: np.ndarray) -> tuple[Found, np.ndarray]:
        """Give the keys ids in an emptied table. Return those, and the place where each id first is."""
        table = self._group.table
        table.remove(np.arange(table.size + 1) > 0)
        lookup = table.vocabulary.look_up(keys)
        firsts = table.add(keys, lookup)
        return Found(table, keys, lookup.ids), firsts

    def _pull(
        self, distinct: Found, shares: list[np.ndarray], sightings: np.ndarray | None, row: int
    ) -> np.ndarray:
        """Fetch the keys' state from the shards, and return which keys they have admitted.

        `shares` are the places of the keys that each shard holds.
        """
        asked = [
            shard.pull.remote(
                self._number, distinct.keys[own], None if sightings is None else sightings[own], row
            )
            for shard, own in zip(self._shards, shares, strict=True)
        ]
        is_admitted = np.zeros(len(distinct.keys), bool)
        for own, pulled in zip(shares, ray.get(asked), strict=True):
            distinct.at(own).write_records(pulled)
            is_admitted[own] = pulled["key"] != MISSING
        return is_admitted

    def _push(self, distinct: Found, shares: list[np.ndarray], row_length: float) -> np.ndarray:
        """Send the state back, and return the places of the keys that have gained a weight."""
        asked = [
            shard.push.remote(self._number, distinct.at(own).records(), row_length)
            for shard, own in zip(self._shards, shares, strict=True)
        ]
        return np.concatenate([own[new] for own, new in zip(shares, ray.get(asked), strict=True)])


def _with_names(slices: Slices) -> Slices:
    """Return the slices with their names in hand, since the block that they come from stays here."""
    names = np.array(slices.texts(np.arange(len(slices.keys))), object)
    return slices._replace(texts=functools.partial(_at, names))


def _at(names: np.ndarray, places: np.ndarray) -> list[str]:
    return names[places].tolist()
