"""Times what only one thread can do in a training run: `python -m bench.serial LOG.csv MODEL`.

Reading, keying and finding ids can use any number of cores, so they are done between the timed calls.
"""

import json
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench.calls import OURS
from bench.data import Log
from bench.ours import train
from trenches.engine.variant_group import VariantGroup
from trenches.engine.vocabulary.table import Table
from trenches.jobs.context import JobContext
from trenches.jobs.training import Training
from trenches.readers.sources.inputs import sources_of
from trenches.settings import Settings
from trenches.state.file import model_file
from trenches.state.state import State

SECONDS: Counter[str] = Counter()


def timed(stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **keywords: Any) -> Any:
        start = time.perf_counter()
        result = function(*arguments, **keywords)
        SECONDS[stage] += time.perf_counter() - start  # type: ignore[assignment]
        return result

    return call


def learn_and_save(data: Path, model: Path) -> float | None:
    state = State.new(Settings.new(OURS | {"threads": 1}))
    summary = Training(JobContext(state, sources_of(data), state.settings)).run()
    timed("save", model_file.save)(state, model)
    return summary.variants["default"].log_loss


if __name__ == "__main__":
    for owner, name, stage in [
        (Table, "add", "insert"),
        (VariantGroup, "learn_on", "learn"),
    ]:
        setattr(owner, name, timed(stage, getattr(owner, name)))
    # Loading the kernels is part of the start, which a whole process on a tiny log measures.
    learn_and_save(Log(50_000).csv, Path(sys.argv[2]))
    SECONDS.clear()
    timed("start", subprocess.run)(train(Log(100)).command, check=True, capture_output=True)
    loss = learn_and_save(Path(sys.argv[1]), Path(sys.argv[2]))
    print(json.dumps({"seconds": SECONDS.total(), "log_loss": loss, "stages": SECONDS}))
