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
from trenches.engine.variant_group import VariantGroup
from trenches.engine.variants import Engine
from trenches.engine.vocabulary.table import Found, KeyRange
from trenches.engine.vocabulary.tags import TAG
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
        self._pulled: dict[int, tuple[Found, np.ndarray]] = {}
        self._unsaved: Iterator[tuple[KeyRange, Found]] = iter(())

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
        columns = {name: values[own] for name, values in chunk.items()} | {"key": keys}
        self._tally(self._have_weights(self._group.table.insert(columns)))

    def look_up(self, keys: np.ndarray) -> dict[str, np.ndarray]:
        """Return the keys' records, and change nothing."""
        return self._group.table.find(self._ranges.stretched(keys, self._number)).columns()

    def pull(
        self, worker: int, keys: np.ndarray, sightings: np.ndarray | None, row: int
    ) -> np.ndarray:
        """Return the keys' records. Inclusion needs the `sightings`.

        The record of a key that is not admitted is all zero.
        """
        own = self._ranges.stretched(keys, self._number)
        if sightings is not None:
            own = np.where(self._included(own, keys == INTERCEPT, sightings, row), own, MISSING)
        found = self._group.table.admit(own)
        pulled = found.records()
        self._pulled[worker] = found, pulled
        return pulled

    def _included(
        self, keys: np.ndarray, always: np.ndarray, sightings: np.ndarray, row: int
    ) -> np.ndarray:
        """Return which keys are in the table, or enter it by these sightings."""
        table, bloom = self._group.table, self._group.bloom
        amount = float(str(self._settings.inclusion).partition(":")[2])
        if bloom is None:
            drawn = draws.for_keys(draws.salt_of(self._settings.seed, f"inclusion {row}"), keys)
            always = always | (drawn < 1 - (1 - amount) ** sightings)
        else:
            seen = keys.repeat(np.minimum(sightings, int(amount) + 1) * ~always)
            table.add(seen, table.vocabulary.look_up(seen), bloom=bloom)
        return always | (table.find(keys).ids != 0)

    def push(self, worker: int, pushed: np.ndarray, features_in_row: float) -> np.ndarray:
        """Take back the records of the last pull. Return the places of those that gained a weight."""
        found, pulled = self._pulled.pop(worker)
        now, ours, had = found.records(), pushed.copy(), self._have_weights(found)
        for each in self._group.coefficients:
            z, n = (name for name, _ in each.layout)
            raced = np.flatnonzero((now[z] != pulled[z]) | (now[n] != pulled[n]))
            a, b, c = (np.array([own[z][raced], own[n][raced]]) for own in (now, pulled, ours))
            ours[z][raced], ours[n][raced] = merged(
                a, b, c, each.settings, self._ranges.count, features_in_row
            )
        found.write_records(ours)
        has = self._have_weights(found)
        self._tally(has.astype(np.int8) - had)
        return np.flatnonzero((has & ~had).any(axis=0))

    def _have_weights(self, found: Found) -> np.ndarray:
        return np.array([each.read(found)[0] != 0 for each in self._group.coefficients])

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
        for _, found in self._unsaved:
            columns = found.columns()
            if len(columns["key"]):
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
