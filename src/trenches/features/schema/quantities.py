"""Fits a column of numbers to its first values: the edges of its buckets, or its scale."""

import dataclasses
import math

import numpy as np
import pyarrow as pa

from trenches import limits
from trenches.features.cells import parsing
from trenches.features.cells.cell_names import bucket_ends
from trenches.features.schema.schema import BUCKET, Column, Schema
from trenches.keys.feature_keys import USUAL_PER_OCTAVE
from trenches.readers.block import Block

# Far fewer than a sample has, so that a stream or a short first file gives what a long file does.
_MOST_VALUES = 1000
_FEWEST_VALUES = 30
_CROWDED_SHARE = 0.2
_MOST_PIECES = 16
_VALUES_IN_PIECE = 10
_LARGEST_UNSCALED = 100


def numbers_in(sample: Block, column: Column) -> np.ndarray:
    """Return a column's first numbers other than 0."""
    index = sample.header.index(column.name)
    if index in sample.arrays and pa.types.is_nested(sample.arrays[index].type):
        return np.empty(0)
    numbers = parsing.raw_numbers(sample, index)
    sizes = np.abs(numbers)
    return numbers[(sizes >= 1 / limits.VALUE) & (sizes <= limits.VALUE)]


def scale_for(numbers: np.ndarray) -> float:
    """Return 1 for ordinary numbers, and else the power of ten that brings nearly all within ±10."""
    sizes = np.abs(numbers)
    large = np.quantile(sizes, 0.99, method="lower") if len(sizes) else 0
    return 1.0 if large <= _LARGEST_UNSCALED else float(f"1e{math.ceil(math.log10(large)) - 1}")


def with_edges(known: Schema, places: list[int], sample: Block) -> Schema:
    """Return the schema with the buckets of the columns at some places fitted to the sample."""
    columns = list(known.columns)
    for place in places:
        column = columns[place]
        if column.kind == BUCKET and column.holds and not column.edges:
            numbers = numbers_in(sample, column)[:_MOST_VALUES]
            is_too_few = 0 < len(numbers) < _FEWEST_VALUES
            edges = _edges_around(float(numbers[0])) if is_too_few else _edges_for(numbers)
            columns[place] = dataclasses.replace(column, edges=edges)
    return dataclasses.replace(known, columns=tuple(columns))


def _edges_for(numbers: np.ndarray) -> tuple[float, ...]:
    """Return where to cut the usual buckets further, so that none holds much of the column."""
    crowd = max(len(numbers) / _MOST_PIECES, _VALUES_IN_PIECE)
    buckets: dict[tuple[float, float], list[float]] = {}
    for number in numbers.tolist():
        buckets.setdefault(bucket_ends(number, USUAL_PER_OCTAVE), []).append(number)
    edges = {
        edge
        for (low, high), own in buckets.items()
        if len(own) >= max(2 * crowd, _CROWDED_SHARE * len(numbers))
        for edge in _cuts(np.array(own), crowd, high - low)
        if low < edge < high
    }
    return tuple(sorted(edges))


def _cuts(numbers: np.ndarray, crowd: float, width: float) -> list[float]:
    """Return edges that put about `crowd` of the numbers in each piece of a bucket of this width."""
    values, counts = np.unique(numbers, return_counts=True)
    # A value that is a crowd by itself gets a piece of its own.
    spikes = np.flatnonzero(counts >= crowd)
    starts = {*spikes, *(spikes + 1)} - {0, len(values)}
    edges = [_roundest(values[start - 1], values[start]) for start in starts]
    others = np.repeat(values, np.where(counts >= crowd, 0, counts))
    pieces = round(len(others) / crowd)
    for piece in range(1, pieces):
        shares = np.array([piece - 0.25, piece + 0.25]) / pieces
        edges.append(_roundest(*np.quantile(others, shares, method="nearest")))
    # Later values may lie far from these, so the pieces go on, each twice as wide as the last.
    reach = values[-1] - values[0]
    while 0 < reach < width:
        edges.append(_roundest(values[0] - 1.5 * reach, values[0] - reach))
        edges.append(_roundest(values[-1] + reach, values[-1] + 1.5 * reach))
        reach = max(2 * reach, width / 256)
    return edges


def _roundest(low: float, high: float) -> float:
    """Return a number with as few digits as can be that is above `low`, and at most `high`."""
    for digits in range(1, 17):
        for near in (low + high) / 2, high:
            rounded = float(f"{near:.{digits}g}")
            if low < rounded <= high:
                return rounded
    return float(high)


def _edges_around(number: float) -> tuple[float, ...]:
    """Return edges that lie closer the nearer they are to a number, for an unknown spread."""
    if round(number, 2 if abs(number) >= 1 else 1) == number:
        return ()  # Such as a price, or 0.5: with so few digits the range is unlikely to be narrow.
    first_step = float(f"{abs(number) / 16:.0e}")
    steps = [first_step / 10**level for level in range(4)]
    edges = {(round(number / step) + n) * step for step in steps for n in range(-6, 7)}
    return tuple(sorted({float(f"{edge:.12g}") for edge in edges}))
