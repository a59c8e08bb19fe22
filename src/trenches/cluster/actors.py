"""The Ray actors of a run."""

import itertools
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from trenches.cluster.ranges import Ranges
from trenches.cluster.shard import Holdings, Shard, Usage, write_ranges
from trenches.cluster.worker import Worker
from trenches.engine.variants import Engine
from trenches.features.cells.numbering import numbered
from trenches.features.schema.schema import Column
from trenches.state.file import container, model_file, records
from trenches.state.state import State
from trenches.stores.locations import Location


def _places(count: int) -> list[NodeAffinitySchedulingStrategy]:
    """Return a node for each actor, in turn. Ray alone would place them at random."""
    alive = [node for node in ray.nodes() if node["Alive"]]
    nodes = [node for node in alive if node["Resources"].get("CPU")] or alive
    in_turn = itertools.islice(itertools.cycle(nodes), count)
    return [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in in_turn]


def _relayed(shard: Any, writer: container.Writer) -> list[records.Entries]:
    return write_ranges(lambda: ray.get(shard.next_range.remote()), writer)


class Actors:
    """Equal numbers of shards and workers. None is restarted, since it would lose its state."""

    def __init__(self, state: State, sliced: list[Column], count: int, shares_files: bool) -> None:
        """Unless every node `shares_files`, the model's records pass through this process."""
        self._shares_files = shares_files
        shard: Any = ray.remote(num_cpus=0)(Shard)
        worker: Any = ray.remote(num_cpus=0)(Worker)
        settings, schema, places = state.settings, state.trained_schema, _places(count)
        tags = state.engine.members.tags
        tags.of_signals(schema)  # So that every worker has the same.
        self.shards = [
            shard.options(scheduling_strategy=place).remote(settings, n, count)
            for n, place in enumerate(places)
        ]
        self.workers = [
            worker.options(scheduling_strategy=place).remote(
                settings, schema, tags, sliced, n, self.shards
            )
            for n, place in enumerate(places)
        ]

    def load(self, path: Location) -> None:
        if self._shares_files:
            ray.get([shard.load.remote(path.resolve()) for shard in self.shards])
            return
        with path.open("rb") as file:
            reader, ranges = container.Reader(file, str(path)), Ranges(len(self.shards))
            (stored,) = reader.manifest["tables"]
            ray.get([shard.expect.remote(stored["features"]) for shard in self.shards])
            for chunk in records.read(stored, reader):
                owners = np.unique(ranges.owners(chunk["key"]))
                ray.get([self.shards[number].insert.remote(chunk) for number in owners])

    def excerpt(self, state: State, keys: np.ndarray) -> Engine:
        """Return an engine that scores as the whole model would, for rows of these keys alone."""
        keys = numbered(keys)[1][1:]
        shares = Ranges(len(self.shards)).split(keys)
        asked = [s.look_up.remote(keys[own]) for s, own in zip(self.shards, shares, strict=True)]
        engine = Engine.learning(state.settings, [len(keys)])
        for own, columns in zip(shares, ray.get(asked), strict=True):
            engine.groups[0].table.insert(columns | {"key": keys[own]})
        engine.members.prior, engine.sample = state.engine.members.prior, state.engine.sample
        engine.shifts = state.engine.shifts
        return engine

    def fit_level(self, state: State) -> None:
        """Gather the workers' samples of recent rows, and fit the level on them."""
        if sample := state.engine.sample:
            parts = ray.get([worker.hand_over_sample.remote() for worker in self.workers])
            sample.pieces += filter(None, parts)
            if rows := sample.rows():
                engine = self.excerpt(state, rows.features.keys)
                engine.fit_level(state.trained_schema)
                state.engine.shifts = engine.shifts

    def holdings(self) -> list[Holdings]:
        return ray.get([shard.holdings.remote() for shard in self.shards])

    def usage(self) -> list[Usage]:
        return ray.get([worker.usage.remote() for worker in self.workers])

    def write(self, state: State, variant: int | None, draft: BinaryIO) -> None:
        """Write the model. `state` has no table: the shards hold it."""
        sizes, features, tallies = zip(
            *ray.get([s.prepare.remote(variant) for s in self.shards]), strict=True
        )
        offsets = (container.HEAD_BYTES + np.cumsum([0, *sizes])).tolist()
        places = list(zip(self.shards, offsets, strict=False))
        if self._shares_files:
            chunks = ray.get([shard.save.remote(Path(draft.name), at) for shard, at in places])
        else:
            chunks = [_relayed(shard, container.Writer(draft, at)) for shard, at in places]
            draft.seek(0)
        table = {
            "features": sum(features),
            **records.table_entry([entry for own in chunks for entry in own]),
            "nonzero": np.sum(tallies, axis=0).tolist(),
            "rows": state.history.rows,
        }
        model_file.write(
            state if variant is None else state.only(variant), draft, (offsets[-1], table)
        )

    def kill(self) -> None:
        for actor in *self.workers, *self.shards:
            ray.kill(actor)
