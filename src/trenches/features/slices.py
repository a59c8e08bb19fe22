"""The slices of a batch's rows under one slicing, as distinct keys and a code for each row."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from trenches.features.cells.numbering import numbered
from trenches.features.schema.schema import Column
from trenches.keys import feature_keys

HOUR, NO_VALUE, OTHERS = "hour", "(missing)", "(all others)"
_LONGEST_NAME = 1000


class Slices(NamedTuple):
    keys: np.ndarray
    """The distinct keys. MISSING is the slice of rows that have no value."""
    codes: np.ndarray
    """Each row's position in `keys`."""
    texts: Callable[[np.ndarray], list[str]]
    """Returns the values, as text, at some positions in `keys`."""
    column: Column | None = None
    """The column that is sliced by, or None for the slicing by hour."""

    @classmethod
    def of(cls, row_keys: np.ndarray, texts_of_rows: Callable[[np.ndarray], list[str]]) -> "Slices":
        codes, keys, firsts = numbered(row_keys)
        first = int(codes.min(initial=1))
        codes = codes.view(np.int32) - first
        return cls(keys[first:], codes, lambda places: texts_of_rows(firsts[places + first]))

    def select(self, rows: slice | np.ndarray) -> "Slices":
        return self._replace(codes=self.codes[rows])

    def names(self, places: np.ndarray) -> list[str]:
        pairs = zip(self.keys[places], self.texts(places), strict=True)
        return [NO_VALUE if key == feature_keys.MISSING else _as_name(text) for key, text in pairs]


def _as_name(text: str) -> str:
    if text in (NO_VALUE, OTHERS):
        return f'"{text}"'
    return text if len(text) <= _LONGEST_NAME else text[:_LONGEST_NAME] + "..."
