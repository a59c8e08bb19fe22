"""The recent progressive predictions, from which training fits the layer.

Two consecutive ranges of rows are kept. When the newer one ends, the older one is dropped. Each is
half as long as all rows before it, up to a limit, so until then the two cover the last third to half.
"""

import copy
import dataclasses
from typing import Self

import numpy as np

from trenches.calibration.aggregates import Aggregates
from trenches.features.schema.schema import Column
from trenches.features.slices import Slices

_SHORTEST, _LONGEST = 1000, 5_000_000


@dataclasses.dataclass
class Recent:
    older: Aggregates
    newer: Aggregates
    rows: int
    end: int
    """The row count at which the newer range ends."""
    has_news: bool = False
    """Whether it has rows that the layer was not fitted on."""

    @classmethod
    def starting(cls, variants: int, rows: int) -> Self:
        return cls(Aggregates(variants), Aggregates(variants), rows, _end_after(rows))

    @property
    def column(self) -> Column | None:
        return self.newer.column

    def add(
        self, predicted: np.ndarray, labels: np.ndarray, weights: np.ndarray, slices: Slices | None
    ) -> None:
        done = 0
        while done < len(labels):
            if self.rows == self.end:
                self.older, self.newer = self.newer, Aggregates(len(predicted))
                self.end = _end_after(self.rows)
            part = slice(done, min(len(labels), done + self.end - self.rows))
            self.newer.add(
                predicted[:, part], labels[part], weights[part], slices and slices.select(part)
            )
            done, self.rows, self.has_news = part.stop, self.rows + part.stop - done, True

    def only(self, variant: int) -> Self:
        older, newer = copy.copy(self.older), copy.copy(self.newer)
        for each in older, newer:
            each.sums = each.sums[:, variant : variant + 1].copy()
        return dataclasses.replace(self, older=older, newer=newer)


def _end_after(rows: int) -> int:
    return rows + min(max(_SHORTEST, rows // 2), _LONGEST)
