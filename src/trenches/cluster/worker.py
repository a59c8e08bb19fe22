"""Reads parts of the input. For each step it pulls the state of its keys, learns, and pushes."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import ray

from trenches.cluster.parts import Part
from trenches.cluster.ranges import Ranges
from trenches.cluster.shard import Usage, read_state, write_state
from trenches.engine.table.table import Table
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
_ADMITS_NONE = "poisson:0"


class Step(NamedTuple):
    log_odds: np.ndarray
    outcomes: Outcomes
    rows_read: int
    dropped: int
    fault: str
    named: tuple[np.ndarray, pa.Array] | None
    bytes_moved: int


class Worker:
    def __init__(
        self,
        settings: Settings,
        schema: Schema,
        sliced: list[Column],
        number: int,
        shards: Sequence[Any],
    ) -> None:
        self._settings, self._schema, self._sliced = settings, schema, sliced
        self._number, self._shards, self._ranges = number, shards, Ranges(len(shards))
        # The shards decide on inclusion.
        self._local = dataclasses.replace(settings, inclusion=settings.inclusion and _ADMITS_NONE)
        self._batches: Iterator[Batch] = iter(())
        self._rows = self._distinct = 0

    def step(self, part: Part, is_new: bool, rows: int) -> Step | Notices | TrenchesError | OSError:
        """The next step of the part, or at its end what there is to say. `rows` have been learned."""
        self._rows = rows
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

    def usage(self) -> Usage:
        return Usage.now()

    def _read(self, part: Part) -> Iterator[Batch]:
        settings, checks = self._settings, DataChecks(self._notices)
        slicings = Slicings(settings, (), self._sliced)
        resolver = SchemaResolver(
            self._schema, settings, self._notices, labelled=True, slicings=slicings
        )
        bound = resolver.bind(part.blocks(resolver.request))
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
        features, engine = batch.features, Engine.learning(self._local, [self._distinct])
        (group,), bundle_rows = engine.groups, self._rows + (self._number << 48)
        seen = Table([[]], self._distinct) if self._settings.inclusion else group.table
        of_features = seen.admit(features.keys)
        slots = np.flatnonzero(seen.column("key"))
        keys, self._distinct = seen.column("key")[slots], int(1.1 * len(slots))
        sightings = np.bincount(of_features)[slots] if self._settings.inclusion else None

        shares = self._ranges.split(keys)
        pulled = ray.get(
            [
                shard.pull.remote(
                    self._number,
                    keys[own],
                    None if sightings is None else sightings[own],
                    bundle_rows,
                )
                for shard, own in zip(self._shards, shares, strict=True)
            ]
        )
        shares = [
            own if kept is None else own[kept]
            for own, (kept, _) in zip(shares, pulled, strict=True)
        ]
        order = np.concatenate(shares)
        held, state = keys[order], np.concatenate([state for _, state in pulled], axis=2)
        write_state(group, slots[order] if sightings is None else group.table.admit(held), state)

        group.rows = bundle_rows
        learned = engine.learn(
            features, batch.schema, batch.targets.labels, batch.targets.weights, batch.bases
        )
        cuts = np.cumsum(list(map(len, shares)))[:-1]
        pushed = np.split(read_state(group, group.table.find(held).astype(np.intp)), cuts, axis=2)
        length = len(features.keys) / max(1, batch.rows)
        woken = ray.get(
            [
                shard.push.remote(self._number, np.ascontiguousarray(own), length)
                for shard, own in zip(self._shards, pushed, strict=True)
            ]
        )
        outcomes = Outcomes.of(batch, len(learned.log_odds) > 1, self._settings.negative_rate)
        return Step(
            learned.log_odds,
            outcomes._replace(
                slices={name: _spelled(each) for name, each in outcomes.slices.items()}
            ),
            len(batch.block),
            batch.dropped,
            batch.fault,
            _named(batch, np.concatenate(woken)) if self._settings.names else None,
            keys.nbytes + 2 * state.nbytes,
        )


def _named(batch: Batch, keys: np.ndarray) -> tuple[np.ndarray, pa.Array] | None:
    if not len(keys):
        return None
    wanted = Table([[]], 2 * len(keys))
    wanted.admit(keys)
    places = np.flatnonzero(wanted.find(batch.features.keys))
    keys, firsts = np.unique(batch.features.keys[places], return_index=True)
    return keys, batch.names(places[firsts])


def _spelled(slices: Slices) -> Slices:
    """With its names in hand, since the block that they come from stays here."""
    names = np.array(slices.spell(np.arange(len(slices.keys))), object)
    return slices._replace(spell=functools.partial(_at, names))


def _at(names: np.ndarray, places: np.ndarray) -> list[str]:
    return names[places].tolist()
