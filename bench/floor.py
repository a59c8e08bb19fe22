"""Times the learning loop, or only touching its slots: `python -m bench.floor loop|floor LOG.csv`.

Both go over keys that are already in memory, on one thread, in a table that already holds them all.
The loop also looks the keys up. The floor is given their slots.
"""

import json
import sys
import time

import numba
import numpy as np

from bench.calls import SETTINGS
from trenches.engine.table.probing import AHEAD
from trenches.features.batch import Batch
from trenches.jit.machine import prefetch
from trenches.jobs.context import JobContext
from trenches.jobs.stream import BatchStream
from trenches.metrics.losses import log_losses
from trenches.readers.sources.inputs import sources_of
from trenches.settings import Settings
from trenches.state.state import State


@numba.njit
def touch(records: np.ndarray, slots: np.ndarray) -> None:
    for i in range(len(slots)):
        ahead = slots[min(i + AHEAD, len(slots) - 1)]
        prefetch(records, 24 * ahead)
        prefetch(records, 24 * ahead + 23)
        records[slots[i], 1] += 1.0
        records[slots[i], 2] += 1.0


def prepared(path: str) -> tuple[State, list[Batch]]:
    state = State.new(Settings.new(SETTINGS))
    job = JobContext(state, sources_of(path), state.settings)
    with BatchStream(job.sources, job.resolver(True, learns=True)).batches() as stream:
        batches = [fed.batch for fed in stream if fed.batch]
    table = state.engine.groups[0].table
    for batch in batches:
        table.admit(batch.features.keys)
    return state, batches


def time_loop(state: State, batches: list[Batch]) -> tuple[float, float | None]:
    seconds = 0.0
    losses: list[np.ndarray] = []
    for batch in batches:
        assert batch.targets is not None
        labels, weights = batch.targets.labels, batch.targets.weights
        start = time.perf_counter()
        learned = state.engine.learn(batch.features, batch.schema, labels, weights)
        seconds += (time.perf_counter() - start) * bool(losses)  # The first loads the kernel.
        losses.append(log_losses(state.probabilities(learned.log_odds), labels)[0])
    return seconds, np.concatenate(losses).mean()


def time_floor(state: State, batches: list[Batch]) -> tuple[float, float | None]:
    table = state.engine.groups[0].table
    records = table.field("key").records.view(np.float64)
    first, *others = (table.find(batch.features.keys) for batch in batches)
    touch(records, first)
    start = time.perf_counter()
    for slots in others:
        touch(records, slots)
    return time.perf_counter() - start, None


if __name__ == "__main__":
    seconds, loss = {"loop": time_loop, "floor": time_floor}[sys.argv[1]](*prepared(sys.argv[2]))
    print(json.dumps({"seconds": seconds} | ({"log_loss": loss} if loss else {})))
