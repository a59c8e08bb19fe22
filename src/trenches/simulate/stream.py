"""A log of any length, drawn block by block."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from trenches.simulate import ads, criteo
from trenches.simulate.rows import SimulatedRows

_DRAW_BLOCK = {"ads": ads.draw_block, "criteo": criteo.draw_block}
SHAPES = tuple(_DRAW_BLOCK)


def simulate(shape: str, rows: int, seed: int) -> Iterator[SimulatedRows]:
    """Draw a log of `rows` rows, in batches of some tens of thousands.

    Every seed has the same true model, so another seed gives a held-out log. With one seed, a
    shorter log is a prefix of a longer one.

    >>> sum(batch.log.num_rows for batch in simulate("ads", rows=1000, seed=0))
    1000
    """
    blocks = count()
    while rows > 0:
        # The last block too is drawn whole and then cut: no draw may depend on the log's length.
        block = next(blocks)
        log, truth = _DRAW_BLOCK[shape](np.random.default_rng([block, seed]), block)
        yield SimulatedRows(log.slice(0, rows), truth[:rows])
        rows -= log.num_rows
