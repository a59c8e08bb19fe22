"""Holds the state of one range of keys."""

import os
import resource
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import ray

from trenches import draws
from trenches.cluster.merging import merged
from trenches.cluster.ranges import Ranges
from trenches.engine.variant_group import VariantGroup
from trenches.engine.variants import Engine
from trenches.keys.feature_keys import INTERCEPT
from trenches.settings import Settings
from trenches.state.file import container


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
            1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
        )


class Holdings(NamedTuple):
    features: int
    table_bytes: int
    nonzero: list[int]
    usage: Usage


def read_state(group: VariantGroup, slots: np.ndarray) -> np.ndarray:
    """By learner, its coefficient or its n, and slot."""
    column = group.table.column
    return np.array([[column(name)[slots] for name, _ in each.layout] for each in group.learners])


def write_state(group: VariantGroup, slots: np.ndarray, state: np.ndarray) -> None:
    for learner, pair in zip(group.learners, state, strict=True):
        for (name, _), values in zip(learner.layout, pair, strict=True):
            group.table.column(name)[slots] = values


class Shard:
    def __init__(self, settings: Settings, number: int, count: int) -> None:
        self._settings, self._number, self._ranges = settings, number, Ranges(count)
        self._engine = Engine.learning(settings)
        self._pulled: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._saved: VariantGroup | None = None

    @property
    def _group(self) -> VariantGroup:
        return self._engine.groups[0]

    def load(self, path: Path) -> None:
        first, last = self._ranges.bounds(self._number)
        with path.open("rb") as file:
            reader = container.Reader(file, str(path))
            (stored,) = reader.manifest["tables"]
            expected = int(1.02 * stored["features"] / self._ranges.count) + 1000
            self._engine = Engine.learning(self._settings, [expected])
            entries = [
                entry
                for entry in stored["state"]
                if int(entry["first_key"], 16) <= last and first <= int(entry["last_key"], 16)
            ]
            for chunk in reader.chunks(entries):
                own = self._ranges.owners(chunk["key"]) == self._number
                keys = self._ranges.stretched(chunk["key"][own], self._number)
                self._group.table.insert(
                    {name: v[own] for name, v in chunk.items()} | {"key": keys}
                )
                self._tally(self._have_weights(self._group.table.find(keys)))

    def pull(
        self, worker: int, keys: np.ndarray, sightings: np.ndarray | None, row: int
    ) -> tuple[np.ndarray | None, np.ndarray]:
        """Which keys are admitted, if not all, and their state. Inclusion needs the `sightings`."""
        own = self._ranges.stretched(keys, self._number)
        if sightings is None:
            slots, admitted = self._group.table.admit(own), None
        else:
            self._include(own, keys == INTERCEPT, sightings, row)
            slots = self._group.table.find(own)
            admitted = slots != 0
            own, slots = own[admitted], slots[admitted]
        self._pulled[worker] = own, read_state(self._group, slots.astype(np.intp))
        return admitted, self._pulled[worker][1]

    def _include(
        self, keys: np.ndarray, always: np.ndarray, sightings: np.ndarray, row: int
    ) -> None:
        table, bloom = self._group.table, self._group.bloom
        amount = float(str(self._settings.inclusion).partition(":")[2])
        if bloom:
            table.admit(keys.repeat(np.minimum(sightings, int(amount) + 1)), None, bloom)
        else:
            drawn = draws.for_keys(draws.salt_of(self._settings.seed, f"inclusion {row}"), keys)
            always = always | (drawn < 1 - (1 - amount) ** sightings)
        table.admit(keys[always])

    def push(self, worker: int, pushed: np.ndarray, features_in_row: float) -> np.ndarray:
        """Returns the keys that have gained a weight, for the worker to name."""
        (keys, pulled), group = self._pulled.pop(worker), self._group
        slots = group.table.find(keys)
        had, places = self._have_weights(slots), slots.astype(np.intp)
        state, workers = pushed.copy(), self._ranges.count
        for n, (learner, now) in enumerate(
            zip(group.learners, read_state(group, places), strict=True)
        ):
            raced = np.flatnonzero((now != pulled[n]).any(axis=0))
            pairs = now[:, raced], pulled[n][:, raced], pushed[n][:, raced]
            state[n][:, raced] = merged(*pairs, learner.settings, workers, features_in_row)
        write_state(group, places, state)
        has = self._have_weights(slots)
        self._tally(has.astype(np.int8) - had)
        return self._ranges.restored(keys[(has & ~had).any(axis=0)], self._number)

    def _have_weights(self, slots: np.ndarray) -> np.ndarray:
        group = self._group
        return np.array([each.read(group.table, slots, None) != 0 for each in group.learners])

    def _tally(self, changes: np.ndarray) -> None:
        self._group.restore_tallies((self._group.tallies + changes.sum(axis=1)).tolist())

    def holdings(self) -> Holdings:
        nonzero = [self._engine.nonzero(v) for v in range(len(self._settings.of_variants))]
        return Holdings(self._engine.size, self._engine.nbytes, nonzero, Usage.now())

    def prepare(self, variant: int | None) -> tuple[int, int, list[int]]:
        """The bytes, features and tallies that `save` will write, of one variant or of all."""
        self._saved = group = (
            self._group if variant is None else self._engine.only(variant).groups[0]
        )
        width = sum(kind.itemsize for kind in group.table.column_types.values())
        return width * group.table.size, group.table.size, group.tallies

    def save(self, draft: Path, offset: int) -> list[dict[str, Any]]:
        """Write its chunks into their place in the model file, while the other shards write theirs."""
        assert self._saved is not None
        table, self._saved, entries = self._saved.table, None, []
        with draft.open("r+b") as file:
            writer = container.Writer(file, offset)
            for _, slots in table.ranges():
                columns = {name: table.column(name)[slots] for name in table.column_types}
                if len(keys := self._ranges.restored(columns["key"], self._number)):
                    span = {"first_key": f"{keys[0]:016x}", "last_key": f"{keys[-1]:016x}"}
                    entries.append(span | writer.chunk(columns | {"key": keys}))
            file.flush()
            os.fsync(file.fileno())
        return entries
