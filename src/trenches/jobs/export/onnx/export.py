"""Puts a model's graph together, or refuses by name what a graph cannot express."""

import dataclasses
import functools
import math
import shlex

import numpy as np
import pyarrow as pa

from trenches.errors import SettingsError, listed, quoted
from trenches.features.schema.schema import VECTORS, WEIGHTED_ITEMS, WORDS, Column
from trenches.features.schema.signals import used_signals
from trenches.jobs.export.onnx.calibration import calibrated, probability_of
from trenches.jobs.export.onnx.graph import OUTPUT, Graph
from trenches.jobs.export.onnx.inputs import Inputs, Signal
from trenches.jobs.export.onnx.scores import log_odds_of
from trenches.jobs.export.onnx.trees import added_by_trees
from trenches.jobs.export.onnx.vocabulary import Vocabulary
from trenches.keys.feature_keys import INTERCEPT, MISSING
from trenches.output.files import replacing
from trenches.state.state import State
from trenches.stores.locations import Location

_MOST_BYTES = 2 * 10**9


def write(serving: State, path: Location) -> None:
    """Write a state from `State.for_serving`."""
    _check(serving)
    graph, schema, engine = Graph(), serving.trained_schema, serving.engine
    by = serving.layer.column if serving.layer else None
    columns = [column for column in schema.columns if column.holds] + ([by] if by else [])
    if OUTPUT in (column.name for column in columns):
        raise _refusal(f"a column called {quoted(OUTPUT)}, which is the name of its output")
    inputs = Inputs(graph, columns, serving)
    keys, trees = engine.parts[0].table.vocabulary.keys(), engine.trees_of(0)
    keys = np.unique(np.append(keys, trees.value_keys()) if trees else keys)
    keys = keys[keys != MISSING]
    signals = _signals(serving, inputs, keys)
    terms = [
        graph.op("Mul", log_odds_of(graph, engine.members, member, keys, signals, schema), share)
        for member, share in engine.mix(0)
    ]
    if trees:
        terms.append(added_by_trees(graph, trees, inputs, keys, signals, schema))
    log_odds = functools.reduce(lambda a, b: graph.op("Add", a, b), terms)
    shift = float(engine.shifts[0]) + math.log(serving.settings.negative_rate)
    log_odds = graph.op("Add", log_odds, shift)
    found = _probability(graph, serving, log_odds, _slices(serving, inputs, by) if by else None)
    if graph.nbytes > _MOST_BYTES:
        raise _refusal(f"{graph.nbytes / 1e9:.1f} GB: its limit is 2 GB. Train with a higher --l1")
    with replacing(path) as file:
        file.write(graph.finished(found).SerializeToString())


def _probability(graph: Graph, state: State, log_odds: str, slices: str | None) -> str:
    """Do what `Predictor.finished` does."""
    op, layer, stages = graph.op, state.layer, len(state.engine.roles.stages)
    if layer and (layer.by_stage or not stages):
        found, layer = calibrated(graph, layer, log_odds, slices), None
    else:
        found = probability_of(graph, log_odds)
    if not stages:
        return found
    by_stage, first = np.array([stages, -1, 1]), np.array([0])
    never = op("ReduceProd", op("Reshape", op("Sub", 1.0, found), by_stage), first, keepdims=0)
    found = op("Sub", 1.0, never)
    if layer:
        slices = slices and op("Gather", op("Reshape", slices, by_stage), 0)
        found = calibrated(graph, layer, op("Log", op("Div", found, never)), slices)
    return found


def _refusal(what: str) -> SettingsError:
    return SettingsError(f"An ONNX graph cannot hold {what}. A serving model can: --as serving.")


def _check(state: State) -> None:
    schema, variants = state.trained_schema, state.engine.members.settings
    if not state.settings.names:
        raise _refusal("a model with names = false, since it looks features up by their text")
    if any(each.hash_bits for each in variants):
        raise _refusal("a model with hash_bits, whose features have no names")
    if schema.sparse:
        raise _refusal(f"a model of {schema.sparse} rows, which have no columns")
    for column in schema.columns:
        if column.holds == VECTORS:
            raise _refusal(f"the lists of numbers in {quoted(column.name)}")
        if column.holds == WEIGHTED_ITEMS:
            raise _refusal(f"the weights of the items in {quoted(column.name)}")


def _signals(state: State, inputs: Inputs, keys: np.ndarray) -> dict[int, Signal]:
    """Return the columns and crosses that a variant uses, by their numbers in the schema."""
    schema, variants, signals = state.trained_schema, state.engine.members.settings, {}
    names = state.names.of(keys)
    vocabulary = Vocabulary(keys, names, state.settings.buckets_per_octave)
    used = np.any([used_signals(schema, each) for each in variants], axis=0)
    normalises = any(each.normalize for each in variants)
    for number, places in enumerate(
        [*((n,) for n in range(len(schema.columns))), *schema.crosses], 1
    ):
        columns = [schema.columns[place] for place in places]
        title = quoted(schema.signal_names[number])
        if not all(column.holds for column in columns) or not (places[1:] or columns[0].is_feature):
            continue
        features, words = vocabulary.features_of(columns), [c for c in columns if c.kind == WORDS]
        if not used[number]:
            continue
        if len(set(words)) < len(words):
            raise _refusal(f"the cross {title} of a text column with itself")
        if words and normalises:
            raise _refusal(f"normalize together with the words of {title}")
        for column, part in zip(columns, features.parts, strict=True):
            if column.kind == WORDS:
                _check_items(column, part, state.settings.separator)
        signals[number] = inputs.signal(columns, features, normalises)
    lost = np.flatnonzero(~vocabulary.is_placed & (keys != INTERCEPT))
    if len(lost):
        raise _without_text(names.take(lost), "features", "Train it again")
    if not signals:
        raise _refusal("a model that uses no column")
    return signals


def _slices(state: State, inputs: Inputs, by: Column) -> str:
    assert state.layer
    keys, names = state.layer.slice_keys, state.names.of(state.layer.slice_keys)
    vocabulary = Vocabulary(keys, names, state.settings.buckets_per_octave)
    spelled = dataclasses.replace(by, name=(state.trained_schema.column(by.name) or by).name)
    places, (known,) = vocabulary.features_of([spelled])
    lost = np.flatnonzero(~vocabulary.is_placed & (keys != MISSING))
    if len(lost):
        what = f"calibrated slices of {quoted(by.name)}"
        raise _without_text(names.take(lost), what, "Calibrate it again")
    return inputs.numbered(by, known, places + 1, missing=int(MISSING in keys))


def _check_items(column: Column, items: pa.Array, separator: str | None) -> None:
    """Refuse a list whose items the graph would cut in two."""
    texts = items.to_pylist()
    if cut := [text for text in texts if (separator or " ") in text]:
        free = next((mark for mark in "|^;~" if not any(mark in text for text in texts)), r"\x02")
        raise _refusal(
            f"the item {quoted(cut[0])} of {quoted(column.name)}, since it takes a list as one text "
            f"and cuts that at each {separator or ' '!r}. Train with --text {shlex.quote(column.name)} "
            f"--separator '{free}', and put that between the items"
        )


def _without_text(names: pa.Array, what: str, advice: str) -> SettingsError:
    if names.null_count:
        return SettingsError(
            f"An ONNX graph needs the names of {names.null_count:,} {what} that have none. If this "
            f"is a serving model, export the model that it came from. Otherwise: {advice}."
        )
    return _refusal(
        f"{what} whose values are not plain text, such as {listed(names[:3].to_pylist())}"
    )
