"""The part of a graph that gives one variant's log-odds, as [N, 1]."""

import functools

import numpy as np

from trenches.engine.factors.machine import FactorMachine
from trenches.engine.factors.pairs import LARGEST_VALUE
from trenches.engine.factors.vectors import Vectors
from trenches.engine.linear.holding import LARGEST_LOG_ODDS
from trenches.engine.members import Members
from trenches.features.schema.schema import INTERCEPT_SIGNAL, Schema
from trenches.jobs.export.onnx.graph import DOUBLE, FLOAT, INTEGER, Graph
from trenches.jobs.export.onnx.inputs import Signal
from trenches.keys.feature_keys import INTERCEPT


def log_odds_of(
    graph: Graph,
    members: Members,
    member: int,
    keys: np.ndarray,
    signals: dict[int, Signal],
    schema: Schema,
) -> str:
    (part, index), family, op = members.places[member], members.families[member], graph.op
    found = part.table.find(np.append(np.uint64(0), keys))
    used = part.transforms[index].used(schema)
    weights, own = family.weights(found), {n: each for n, each in signals.items() if used[n]}
    start = weights[found.keys == INTERCEPT].sum() * used[INTERCEPT_SIGNAL]
    start += members.prior.log_odds if family.settings.prior else 0
    if family.settings.normalize and own:
        own = _normalised(graph, own, family.settings.normalize)
    # Row 0 has no weight. Every graph has a signal, from which this gets the number of rows.
    terms = _linear_terms(
        graph, list(own.values()) or [next(iter(signals.values()))], weights * bool(own)
    )
    if isinstance(family, FactorMachine) and (vectors := family.vectors):
        numbers = {seed: number for number, seed in enumerate(vectors.fields)}
        seeds = family.seeds(schema).tolist()
        fields = {numbers[seeds[n]]: each for n, each in own.items() if seeds[n] in numbers}
        if len(fields) > 1:
            terms.append(_pairs(graph, vectors, family.serving_columns(found)[1], fields))
    total = functools.reduce(lambda a, b: op("Add", a, b), terms)
    return graph.clipped(
        op("Add", total, float(start)), -float(LARGEST_LOG_ODDS), float(LARGEST_LOG_ODDS)
    )


def _normalised(graph: Graph, signals: dict[int, Signal], norm: str) -> dict[int, Signal]:
    op = graph.op
    values = op("Concat", *(str(each.values) for each in signals.values()), axis=1)
    size = op("ReduceL1" if norm == "l1" else "ReduceL2", values, np.array([1]))
    size = op("Max", size, np.finfo(float).tiny)
    return {
        n: each._replace(values=op("Div", str(each.values), size)) for n, each in signals.items()
    }


def _linear_terms(graph: Graph, signals: list[Signal], weights: np.ndarray) -> list[str]:
    op, table = graph.op, graph.op("Identity", weights.astype(np.float32))
    plain = [each.rows for each in signals if not each.values]
    groups = [(op("Concat", *plain, axis=1), None)] if plain else []
    terms = []
    for rows, values in *groups, *(each[:2] for each in signals if each.values):
        found = graph.cast(op("Gather", table, rows), DOUBLE)
        terms.append(graph.summed(op("Mul", found, values) if values else found, 1))
    return terms


def _pairs(graph: Graph, vectors: Vectors, indices: np.ndarray, fields: dict[int, Signal]) -> str:
    """`engine/factors/pairs.py` explains s and t."""
    op, factors, count = graph.op, vectors.settings.factors, len(fields)
    order, kind = list(fields), vectors.settings.interactions
    used, indices = np.unique(indices, return_inverse=True)
    parts = np.array(order if kind == "ffm" else [0])[:, None] * vectors.padded_factors
    table = op("Identity", vectors.values[used][:, (parts + np.arange(factors)).ravel()])
    places, sums = op("Identity", indices.astype(np.int32)), []
    for rows, values, has_words in fields.values():
        s = op("Gather", table, graph.cast(op("Gather", places, rows), INTEGER))
        if values:
            x = graph.cast(graph.clipped(values, -LARGEST_VALUE, LARGEST_VALUE), FLOAT)
            s = op("Mul", s, op("Unsqueeze", x, np.array([2])))
            s = graph.clipped(s, *(np.array(each * LARGEST_VALUE, np.float32) for each in (-1, 1)))
        sums.append(graph.summed(s, 1) if has_words else s)
    s, apart = op("Concat", *sums, axis=1), 1 - np.eye(count, dtype=np.float32)
    if kind == "ffm":
        s = op("Reshape", s, np.array([-1, count * count, factors]))
        first, second = np.triu_indices(count, 1)
        s, t = (
            op("Gather", s, f * count + g, axis=1) for f, g in ((first, second), (second, first))
        )
    else:
        r = vectors.r[np.ix_(order, order)] if kind == "fwfm" else apart
        t = op("MatMul", np.triu(r * apart), s)
    return graph.cast(graph.summed(op("Flatten", op("Mul", s, t), axis=1), 1), DOUBLE)
