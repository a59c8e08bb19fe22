"""Holds the state of one range of keys."""

import resource
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import ray

from trenches import draws
from trenches.cluster.merging import merged
from trenches.cluster.ranges import Ranges
from trenches.engine.table.admission import admitted_codes
from trenches.engine.table.table import KeyRange, WorkingSet
from trenches.engine.table.tags import TAG
from trenches.engine.variant_group import VariantGroup
from trenches.engine.variants import Engine
from trenches.keys.feature_keys import INTERCEPT, MISSING
from trenches.output.files import sync
from trenches.settings import Settings
from trenches.state.file import container, records

_BYTES_IN_MAXRSS = 1 if sys.platform == "darwin" else 1024


class Usage(NamedTuple):
    """Of one process."""

    node: str
    seconds: float
    peak_bytes: int

    @classmethod
    def now(cls) -> "Usage":
        return cls(
            ray.util.get_node_ip_address(),
            time.process_time(),
            _BYTES_IN_MAXRSS * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
        )


class Holdings(NamedTuple):
    features: int
    table_bytes: int
    nonzero: list[int]
    usage: Usage


class Shard:
    def __init__(self, settings: Settings, number: int, count: int) -> None:
        self._settings, self._number, self._ranges = settings, number, Ranges(count)
        self._engine = Engine.learning(settings)
        self._pulled: dict[int, WorkingSet] = {}
        self._unsaved: Iterator[tuple[KeyRange, WorkingSet]] = iter(())

    @property
    def _group(self) -> VariantGroup:
        return self._engine.groups[0]

    def load(self, path: Path) -> None:
        with path.open("rb") as file:
            reader = container.Reader(file, str(path))
            (stored,) = reader.manifest["tables"]
            self.expect(stored["features"])
            for chunk in records.read(stored, reader, *self._ranges.bounds(self._number)):
                self.insert(chunk)

    def expect(self, features: int) -> None:
        """Make room for its share of a model of so many features."""
        expected = int(1.02 * features / self._ranges.count) + 1000
        self._engine = Engine.learning(self._settings, [expected])

    def insert(self, chunk: container.Columns) -> None:
        """Take the records that are its own."""
        own = self._ranges.owners(chunk["key"]) == self._number
        keys = self._ranges.stretched(chunk["key"][own], self._number)
        self._group.table.insert({name: v[own] for name, v in chunk.items()} | {"key": keys})
        self._tally(self._have_weights(self._group.table.gather(keys)))

    def look_up(self, keys: np.ndarray) -> dict[str, np.ndarray]:
        """Return the keys' records, and change nothing."""
        return self._group.table.gather(self._ranges.stretched(keys, self._number)).columns()

    def pull(
        self, worker: int, keys: np.ndarray, sightings: np.ndarray | None, row: int
    ) -> np.ndarray:
        """Return the keys' records, as bytes. Inclusion needs the `sightings`.

        The record of a key that is not admitted is all zero.
        """
        own = self._ranges.stretched(keys, self._number)
        if sightings is not None:
            own = np.where(self._included(own, keys == INTERCEPT, sightings, row), own, MISSING)
        self._pulled[worker] = working = self._group.table.gather(own, admits=True)
        return working.data

    def _included(
        self, keys: np.ndarray, always: np.ndarray, sightings: np.ndarray, row: int
    ) -> np.ndarray:
        """Return which keys are in the table, or enter it by these sightings."""
        is_in = always | (self._group.table.find(keys) != 0)
        amount = float(str(self._settings.inclusion).partition(":")[2])
        if self._group.bloom is None:
            drawn = draws.for_keys(draws.salt_of(self._settings.seed, f"inclusion {row}"), keys)
            return is_in | (drawn < 1 - (1 - amount) ** sightings)
        codes = np.arange(len(keys), dtype=np.uint32).repeat(np.minimum(sightings, int(amount) + 1))
        admitted_codes(codes, keys, is_in, np.ones(len(codes), bool), self._group.bloom)
        return is_in

    def push(self, worker: int, data: np.ndarray, features_in_row: float) -> np.ndarray:
        """Take back the records of the last pull. Return the places of those that gained a weight."""
        pulled, table = self._pulled.pop(worker), self._group.table
        now = table.gather(pulled.keys)
        pushed = now._replace(data=data.copy())
        ours = pushed.records
        for each in self._group.coefficients:
            z, n = (name for name, _ in each.layout)
            was_changed = (now.records[z] != pulled.records[z]) | (
                now.records[n] != pulled.records[n]
            )
            raced = np.flatnonzero(was_changed)
            pairs = (
                np.array([r[z][raced], r[n][raced]]) for r in (now.records, pulled.records, ours)
            )
            ours[z][raced], ours[n][raced] = merged(
                next(pairs),
                next(pairs),
                next(pairs),
                each.settings,
                self._ranges.count,
                features_in_row,
            )
        table.write_back(pushed)
        had, has = self._have_weights(now), self._have_weights(pushed)
        self._tally(has.astype(np.int8) - had)
        return np.flatnonzero((has & ~had).any(axis=0))

    def _have_weights(self, working: WorkingSet) -> np.ndarray:
        return np.array([each.read(working)[0] != 0 for each in self._group.coefficients])

    def _tally(self, changes: np.ndarray) -> None:
        self._group.restore_tallies((self._group.tallies + changes.sum(axis=1)).tolist())

    def holdings(self) -> Holdings:
        nonzero = [self._engine.nonzero(v) for v in range(len(self._settings.of_variants))]
        return Holdings(self._engine.size, self._engine.nbytes, nonzero, Usage.now())

    def prepare(self, variant: int | None) -> tuple[int, int, list[int]]:
        """The bytes, features and tallies that `save` will write, of one variant or of all."""
        group = self._group if variant is None else self._engine.only(variant).groups[0]
        self._unsaved = group.table.ranges()
        return group.table.record_type.itemsize * group.table.size, group.table.size, group.tallies

    def next_range(self) -> container.Columns | None:
        """Return the next records to be saved, or None after the last."""
        for _, working in self._unsaved:
            if len((columns := working.columns())["key"]):
                return {**columns, "key": self._ranges.restored(columns["key"], self._number)}
        return None

    def save(self, draft: Path, offset: int) -> list[records.Entries]:
        """Write its chunks into their place in the model file, while the other shards write theirs."""
        with draft.open("r+b") as file:
            entries = write_ranges(self.next_range, container.Writer(file, offset))
            file.flush()
            sync(file.fileno())
        return entries


def write_ranges(
    next_range: Callable[[], container.Columns | None], writer: container.Writer
) -> list[records.Entries]:
    entries = []
    while columns := next_range():
        span = {"first_key": f"{columns['key'][0]:016x}", "last_key": f"{columns['key'][-1]:016x}"}
        entries.append(records.write_range(span, columns, TAG in columns, writer))
    return entries
