"""The stored names of the history's counts, trees and sample. Stored names never change."""

import dataclasses

import numpy as np

from trenches.engine.history.counts import Counts, Totals
from trenches.engine.history.forest import Forest
from trenches.engine.history.learner import HistoryLearner, Progress
from trenches.engine.history.sample import FACTS, Rows, Sample
from trenches.engine.history.trees import HistoryTrees
from trenches.engine.variants import Engine
from trenches.state.file import records
from trenches.state.file.arrays import read_array, write_array
from trenches.state.file.container import Reader, Writer
from trenches.state.file.fields import Json


def write(engine: Engine, writer: Writer) -> Json:
    """Return `trees`, which decide predictions, and `boosting`, which learning on needs."""
    stored: Json = {}
    if trees := engine.trees:
        stored["trees"] = {
            "columns": [f"{seed:016x}" for seed in trees.seeds],
            "combinations": trees.combinations,
            "counts": records.write(trees.counts.table, writer),
            "totals": dataclasses.asdict(trees.counts.totals),
            "forest": _write_forest(trees.forest, writer),
        }
    if history := engine.history:
        inputs, facts = history.sample.rows
        stored["boosting"] = {
            "progress": dataclasses.asdict(history.progress),
            "waiting": [f"{seed:016x}" for seed in history.waiting],
            "reviewed": _write_forest(history.reviewed, writer),
            "inputs": write_array(inputs, writer),
            "facts": writer.chunk({name: facts[name] for name in FACTS.names or ()}),
        }
    return stored


def read(engine: Engine, per_octave: int | None, reader: Reader) -> None:
    """Give an engine its stored history. One that `auto` has retired is not stored."""
    stored = reader.manifest.get("trees")
    if not stored:
        engine.history = engine.trees = None
        return
    counts = Counts(engine.history is None, stored["counts"]["features"])
    counts.totals = Totals(**stored["totals"])
    for chunk in records.read(stored["counts"], reader):
        counts.table.insert(chunk)
    seeds = tuple(int(seed, 16) for seed in stored["columns"])
    combinations = list(map(tuple, stored["combinations"]))
    forest = _read_forest(stored["forest"], reader)
    engine.trees = HistoryTrees(per_octave, seeds, combinations, counts, forest)
    if engine.history:
        engine.history.trees = engine.trees
        _read_learner(engine.history, reader.manifest["boosting"], reader)


def _read_learner(history: HistoryLearner, stored: Json, reader: Reader) -> None:
    history.progress = Progress(**stored["progress"])
    history.waiting = [int(seed, 16) for seed in stored["waiting"]]
    history.reviewed = _read_forest(stored["reviewed"], reader)
    inputs, (chunk,) = read_array(stored["inputs"], reader), reader.chunks([stored["facts"]])
    facts = np.zeros(len(inputs), FACTS)
    for name in chunk:
        facts[name] = chunk[name]
    history.sample = Sample(Rows(inputs, facts))


def _write_forest(forest: Forest, writer: Writer) -> Json:
    return {name: write_array(array, writer) for name, array in forest._asdict().items()}


def _read_forest(stored: Json, reader: Reader) -> Forest:
    return Forest(**{name: read_array(array, reader) for name, array in stored.items()})
