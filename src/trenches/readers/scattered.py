"""A grid for rows that fill few of very many columns. An Arrow array for each would cost far more."""

import numpy as np
import pyarrow as pa

from trenches.jit.text import Grid, read_only
from trenches.readers.block import take

FEWEST_COLUMNS = 200
"""With fewer, arrays cost little."""


def grid_of(rows: np.ndarray, columns: np.ndarray, texts: pa.Array, shape: tuple[int, int]) -> Grid:
    """Return a grid that is empty but for some cells, each of which is given once and is not null."""
    places = rows * shape[1] + columns
    order = np.argsort(places)
    cells = Grid.of(take(texts, order))
    bounds = np.repeat(cells.bounds, np.diff(places[order], prepend=-1, append=shape[0] * shape[1]))
    return Grid(cells.data, read_only(bounds), np.arange(shape[0], dtype=np.int32) * shape[1], 0)


def widened(grid: Grid, columns: np.ndarray, width: int) -> Grid:
    """Return such a grid with more columns. `columns` are the rising new places of its own."""
    bounds = grid.bounds[grid.firsts[:, None] + np.arange(len(columns) + 1)]
    wide = bounds[:, np.searchsorted(columns, np.arange(width + 1))]
    firsts = np.arange(len(wide), dtype=np.int32) * (width + 1)
    return Grid(grid.data, read_only(np.ascontiguousarray(wide).ravel()), firsts, 0)
