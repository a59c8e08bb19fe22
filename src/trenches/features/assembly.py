"""Kernels that put columns of keys together into rows."""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from trenches.features.rows import Features
from trenches.jit import inline, kernel
from trenches.jit.machine import load_word, prefetch, unsigned
from trenches.jit.text import Grid
from trenches.keys import canonical
from trenches.keys import feature_keys as key_of
from trenches.schema.schema import INTERCEPT_SIGNAL

_CELLS_IN_TILE = 1024
_STAMP = uint64(32)


class Plan(NamedTuple):
    """For each column of one feature to a cell, in their order."""

    signals: np.ndarray
    seeds: np.ndarray
    in_numbers: np.ndarray
    grid_columns: np.ndarray
    """Its place in the grid; -1 if its keys are ready."""
    key_rows: np.ndarray
    """Where its keys are, if they are ready."""
    number_rows: np.ndarray
    """Where its values are; -1 if they are 1."""
    intercept: bool


class Tile(NamedTuple):
    """The cells of a few rows, row after row. It stays in the first-level cache."""

    height: int
    keys: np.ndarray
    lengths: np.ndarray
    seeds: np.ndarray

    @classmethod
    def of(cls, plan: Plan) -> "Tile":
        rows = max(8, _CELLS_IN_TILE // max(1, len(plan.seeds)))
        seeds = np.tile(plan.seeds, rows)
        return cls(rows, np.empty_like(seeds), np.empty(len(seeds), np.int64), seeds)


@inline
def _load_cells(plan: Plan, grid: Grid, first: int, count: int, tile: Tile) -> None:
    """Each cell's first eight bytes and its length, which is -1 if they cannot be loaded."""
    last_word, at = len(grid.data) - 8, uint64(0)
    for row in range(first, first + count):
        place = grid.firsts[uint64(row)]
        for column in plan.grid_columns:
            length = 0
            if column >= 0:
                start = grid.bounds[uint64(place + column)] + grid.gap
                length = grid.bounds[uint64(place + column + 1)] - start
                if start <= last_word:
                    tile.keys[at] = load_word(grid.data, start)
                else:
                    length = -1
            tile.lengths[at] = length
            at += uint64(1)


@inline
def _hash_grid(
    plan: Plan, grid: Grid, first: int, count: int, tile: Tile, oddities: np.ndarray
) -> None:
    """Hash all cells as if they were short and plain, then the others again."""
    _load_cells(plan, grid, first, count, tile)
    columns, all_right = len(plan.signals), True
    for at in range(uint64(count * columns)):
        tile.keys[at], is_right = canonical.short_key(
            tile.seeds[at], tile.keys[at], tile.lengths[at]
        )
        tile.lengths[at] = is_right - 1
        all_right &= is_right
    for row in range(0 if all_right else count):
        for i in range(columns):
            at = unsigned(row * columns + i)
            if tile.lengths[at] < 0:
                start, stop = grid.span(first + row, plan.grid_columns[i])
                tile.keys[at], form = canonical.category_key(
                    plan.seeds[i], grid.data, start, stop, plan.in_numbers[i]
                )
                if form >= canonical.FRACTION:
                    oddities[i, form - canonical.FRACTION] += 1


@inline
def _copy_ready(plan: Plan, keys: np.ndarray, first: int, count: int, tile: Tile) -> None:
    columns = len(plan.signals)
    for i in range(columns):
        if plan.grid_columns[i] < 0:
            ready = keys[plan.key_rows[i]]
            for row in range(0, count, 8):  # The processor cannot follow so many streams.
                prefetch(ready, 8 * (first + count + row))
            for row in range(count):
                tile.keys[uint64(row * columns + i)] = ready[uint64(first + row)]


@kernel
def assemble(
    plan: Plan,
    grid: Grid | None,
    keys: np.ndarray,
    numbers: np.ndarray | None,
    tile: Tile,
    oddities: np.ndarray,
    out: Features,
) -> None:
    """Rows from columns, a tile at a time. Counts each column's FRACTION and INEXACT cells."""
    rows, columns, at = len(out.offsets) - 1, len(plan.signals), uint64(0)
    for first in range(0, rows, tile.height):
        count = min(tile.height, rows - first)
        if grid is not None:
            _hash_grid(plan, grid, first, count, tile, oddities)
        _copy_ready(plan, keys, first, count, tile)
        for row in range(count):
            out.keys[at], out.signals[at] = key_of.INTERCEPT, INTERCEPT_SIGNAL
            if numbers is not None:
                out.values[at] = 1.0
            at += uint64(plan.intercept)
            for i in range(columns):
                key = tile.keys[uint64(row * columns + i)]
                out.keys[at], out.signals[at] = key, plan.signals[i]
                if numbers is not None:
                    place = plan.number_rows[i]
                    out.values[at] = numbers[place, first + row] if place >= 0 else 1.0
                at += uint64(key != key_of.MISSING)
            out.offsets[first + row + 1] = at


@inline
def copy_feature(source: Features, i: int, out: Features, at: int) -> None:
    out.keys[at], out.signals[at] = source.keys[i], source.signals[i]
    out.values[at], out.origins[at] = source.values[i], source.origins[i]


@kernel
def concatenate(left: Features, right: Features, out: Features) -> None:
    """Each row of `left` followed by that of `right`. All three have values and origins."""
    at = 0
    for row in range(len(out.offsets) - 1):
        for part in (left, right):
            for i in range(part.offsets[row], part.offsets[row + 1]):
                copy_feature(part, i, out, at)
                at += 1
        out.offsets[row + 1] = at


@kernel
def merge_repeats(features: Features, seen: np.ndarray) -> None:
    """Keep each key once in a row, with its values summed, and drop missing keys and zeros.

    `seen` is a zeroed hash table, a power of two above the longest row, of (row + 1, place).
    """
    mask, at, start = uint64(len(seen) - 1), 0, 0
    for row in range(len(features.offsets) - 1):
        stop, first, stamp, cancelled = features.offsets[row + 1], at, uint64(row + 1), False
        for i in range(start, stop):
            key = features.keys[uint64(i)]
            slot = key & mask
            while seen[slot] >> _STAMP == stamp and features.keys[np.uint32(seen[slot])] != key:
                slot = (slot + uint64(1)) & mask
            if seen[slot] >> _STAMP == stamp:
                features.values[np.uint32(seen[slot])] += features.values[i]
                cancelled = True
            elif key != key_of.MISSING and features.values[uint64(i)] != 0:
                seen[slot] = (stamp << _STAMP) | uint64(at)
                if at != i:
                    copy_feature(features, unsigned(i), features, unsigned(at))
                at += 1
        if cancelled:
            end, at = at, first
            for i in range(first, end):
                copy_feature(features, i, features, at)
                at += features.values[i] != 0
        features.offsets[row + 1], start = at, stop


def completed(features: Features) -> Features:
    """With values and origins, for the kernels that need both."""
    size = len(features.keys)
    values = np.ones(size) if features.values is None else features.values
    origins = np.zeros(size, np.int32) if features.origins is None else features.origins
    return features._replace(values=values, origins=origins)


def joined(left: Features, right: Features) -> Features:
    out = Features.empty(left.rows, len(left.keys) + len(right.keys), valued=True, traced=True)
    concatenate(completed(left), completed(right), out)
    return out


def without_repeats(features: Features) -> Features:
    """Works in place, on features that have values and origins."""
    longest = int(np.diff(features.offsets).max(initial=0))
    merge_repeats(features, np.zeros(max(2048, 4 << longest.bit_length()), np.uint64))
    return features.trimmed()
