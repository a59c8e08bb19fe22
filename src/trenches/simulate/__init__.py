"""Click logs whose true click probabilities are known."""

from trenches.simulate.rows import SimulatedRows
from trenches.simulate.stream import SHAPES, simulate

__all__ = ["SHAPES", "SimulatedRows", "simulate"]
