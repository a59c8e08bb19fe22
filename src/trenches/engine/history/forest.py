"""Boosted trees as arrays. Each is complete, so that scoring it takes no branch.

Node 1 is the root. From node n a row goes to 2n + 1 if its input is above the threshold, else to 2n.
"""

from typing import NamedTuple

import numpy as np

from trenches.jit import kernel
from trenches.jit.machine import unsigned

DEPTH = 6
LEAVES = 2**DEPTH
NO_SPLIT = 2**15 - 1
"""The threshold of a node that only leads down to a leaf."""

_ROWS_IN_TILE = 64


class Forest(NamedTuple):
    """By tree and node."""

    inputs: np.ndarray
    thresholds: np.ndarray
    values: np.ndarray
    """What a leaf adds to the log-odds. Any other node has the mean over the rows that reached it."""
    gains: np.ndarray
    """By how much each split lowered the loss."""

    @classmethod
    def of(cls, trees: int) -> "Forest":
        """Return so many trees, which add nothing."""
        return cls(
            np.zeros((trees, LEAVES), np.uint16),
            np.full((trees, LEAVES), NO_SPLIT, np.int16),
            np.zeros((trees, 2 * LEAVES)),
            np.zeros((trees, LEAVES), np.float32),
        )

    @property
    def size(self) -> int:
        return len(self.inputs)

    @property
    def used_inputs(self) -> np.ndarray:
        return np.unique(self.inputs[self.thresholds != NO_SPLIT])

    def moved(self, places: np.ndarray) -> "Forest":
        """Return it for inputs at other places, without the trees that read one whose place is -1."""
        inputs = np.where(self.thresholds == NO_SPLIT, 0, places[self.inputs])
        is_kept = (inputs >= 0).all(axis=1)
        return Forest(*(each[is_kept] for each in (inputs.astype(np.uint16), *self[1:])))

    def score(self, inputs: np.ndarray) -> np.ndarray:
        """Return what the trees add to each row's log-odds."""
        log_odds = np.zeros(len(inputs))
        _add_leaves(self, inputs, np.empty(_ROWS_IN_TILE, np.uint32), log_odds)
        return log_odds

    def shares(self, inputs: np.ndarray) -> np.ndarray:
        """Return, by row and input, how far the splits on it moved the row's log-odds."""
        shares, rows = np.zeros(inputs.shape), np.arange(len(inputs))
        for splits, thresholds, values, _ in zip(*self, strict=True):
            nodes = np.ones(len(inputs), np.int64)
            for _ in range(DEPTH):
                below = 2 * nodes + (inputs[rows, splits[nodes]] > thresholds[nodes])
                shares[rows, splits[nodes]] += values[below] - values[nodes]
                nodes = below
        return shares


@kernel
def _add_leaves(
    forest: Forest, inputs: np.ndarray, nodes: np.ndarray, log_odds: np.ndarray
) -> None:
    """A tile of rows goes down a tree together, so that no step waits for the one before."""
    for first in range(0, len(inputs), _ROWS_IN_TILE):
        tile, out = inputs[first : first + _ROWS_IN_TILE], log_odds[first:]
        for tree in range(len(forest.inputs)):
            splits, thresholds = forest.inputs[tree], forest.thresholds[tree]
            for row in range(unsigned(len(tile))):
                nodes[row] = 2 + (tile[row, splits[1]] > thresholds[1])
            for _ in range(DEPTH - 1):
                for row in range(unsigned(len(tile))):
                    node = nodes[row]
                    nodes[row] = 2 * node + (tile[row, splits[node]] > thresholds[node])
            for row in range(unsigned(len(tile))):
                out[row] += forest.values[tree, nodes[row]]
