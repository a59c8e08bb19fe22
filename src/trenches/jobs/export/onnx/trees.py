"""The part of a graph that gives what the history's trees add to the log-odds, as [N, 1]."""

import functools

import numpy as np
import pyarrow as pa

from trenches.engine.history.columns import NO_NUMBER, NUMERIC_PER_OCTAVE, bucket_divisor
from trenches.engine.history.forest import DEPTH, LEAVES, Forest
from trenches.engine.history.trees import HistoryTrees
from trenches.features.schema.schema import BUCKET, NUMERIC, Column, Schema
from trenches.jobs.export.onnx import buckets
from trenches.jobs.export.onnx.graph import INTEGER, Graph
from trenches.jobs.export.onnx.inputs import Inputs, Signal


def added_by_trees(
    graph: Graph,
    trees: HistoryTrees,
    inputs: Inputs,
    keys: np.ndarray,
    signals: dict[int, Signal],
    schema: Schema,
) -> str:
    op, columns = graph.op, trees.columns(schema)
    known = op("Identity", np.append(np.uint64(0), keys).view(np.int64))
    cells = {
        n: _cell_key(graph, inputs, columns.columns[n], signals[columns.signals[n]], known)
        for n in trees.used_columns
    }
    combined = [
        functools.reduce(lambda a, b: op("BitwiseXor", a, b), map(cells.__getitem__, each))
        for each in map(trees.combinations.__getitem__, trees.used)
    ]
    counted, ids = trees.counts.of_combinations(trees.used)
    places = [*range(len(ids) + 1)]
    found = graph.looked_up(
        op("Concat", *combined, axis=1), [0, *counted.view(np.int64).tolist()], places
    )
    levels = trees.counts.levels(np.append(np.uint32(0), ids)).reshape(-1, 2).astype(np.int32)
    parts = [graph.cast(op("Flatten", op("Gather", levels, found), axis=1), INTEGER)]
    numbers = [len(trees.seeds) + 2 * number + level for number in trees.used for level in (0, 1)]
    for n in sorted(set(columns.quantities) & set(trees.used)):
        parts.append(_code(graph, inputs, columns.columns[n], signals[columns.signals[n]], trees))
        numbers.append(n)
    moved = np.full(len(trees.owners), -1)
    moved[numbers] = np.arange(len(numbers))
    return _leaves(graph, trees.forest.moved(moved), op("Concat", *parts, axis=1))


def _cell_key(graph: Graph, inputs: Inputs, column: Column, signal: Signal, known: str) -> str:
    """Return each cell's key. An unknown value gets one that nothing was counted under."""
    op, seed = graph.op, np.array(column.seed).view(np.int64)
    key = op("Where", op("Equal", signal.rows, 0), ~seed, op("Gather", known, signal.rows))
    if signal.values and column.kind == NUMERIC:
        return op("Where", op("Equal", signal.values, 0.0), seed, key)
    is_empty = inputs.numbered(column, pa.nulls(0), np.empty(0), missing=1)
    return op("Where", op("Equal", is_empty, 1), seed, key)


def _code(graph: Graph, inputs: Inputs, column: Column, signal: Signal, trees: HistoryTrees) -> str:
    """Return the number of each quantity, as `Columns.cells` does."""
    op = graph.op
    if column.kind == BUCKET:
        bucket = inputs.cells(column)
        code = op("Div", bucket, bucket_divisor(trees.per_octave))
        return op("Where", op("Equal", bucket, buckets.NO_NUMBER), NO_NUMBER, code)
    assert signal.values
    code = buckets.bucket_of(graph, signal.values, NUMERIC_PER_OCTAVE, ())
    return op("Where", op("Equal", signal.values, 0.0), NO_NUMBER, code)


def _leaves(graph: Graph, forest: Forest, inputs: str) -> str:
    """Take every row down every tree at once. `nodes` are by row and tree."""
    op, starts = graph.op, np.arange(forest.size) * LEAVES
    splits, thresholds = (op("Identity", each.ravel().astype(np.int64)) for each in forest[:2])
    zeros = op("Mul", graph.summed(inputs, 1), 0)
    nodes = op("Add", zeros, np.ones(forest.size, np.int64))
    for _ in range(DEPTH):
        places = op("Add", nodes, starts)
        values = op("GatherElements", inputs, op("Gather", splits, places), axis=1)
        is_above = op("Greater", values, op("Gather", thresholds, places))
        nodes = op("Add", op("Add", nodes, nodes), graph.cast(is_above, INTEGER))
    return graph.summed(op("Gather", forest.values.ravel(), op("Add", nodes, 2 * starts)), 1)
