"""Keeps scored rows until a run ends, so that each group's rows can be ranked together.

They go to a temporary file in 256 parts, by their group's key. Memory holds one part at a time.
"""

import copy
import tempfile
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from trenches import limits
from trenches.jit.memory import pooled

KEY, CLICKS, WEIGHT, PREDICTED = range(4)
"""A row's numbers: its group's key as bits, its impressions (negative unless they are clicks), its
weight, and each variant's prediction."""
_PARTS = 256
_BYTES_IN_CHUNK = 2**24


class GroupRows:
    def __init__(self, variants: int) -> None:
        self._width = PREDICTED + variants
        self._chunk = np.empty((max(_PARTS, _BYTES_IN_CHUNK // (8 * self._width)), self._width))
        self._filled = 0
        self._file = tempfile.SpooledTemporaryFile(2 * _BYTES_IN_CHUNK)  # noqa: SIM115
        self._bounds: list[np.ndarray] = []
        """For each chunk in the file: where each part starts, and where the last one ends."""
        self._sizes = np.zeros(_PARTS, np.int64)

    def __deepcopy__(self, _: Any) -> Self:
        """The file is only ever added to, so a copy can share it."""
        twin = copy.copy(self)
        twin._chunk = self._chunk.copy()
        twin._bounds = [*self._bounds]
        twin._sizes = self._sizes.copy()
        return twin

    def add(
        self, keys: np.ndarray, clicks: np.ndarray, weights: np.ndarray, predicted: np.ndarray
    ) -> None:
        """Raise OverflowError past the limit, and OSError if the file cannot be written."""
        start = 0
        while start < len(keys):
            room = self._chunk[self._filled :][: len(keys) - start]
            own = slice(start, start + len(room))
            start = own.stop
            room.view(np.uint64)[:, KEY], room[:, PREDICTED:] = keys[own], predicted[:, own].T
            room[:, CLICKS], room[:, WEIGHT] = clicks[own], weights[own]
            self._filled += len(room)
            if self._filled == len(self._chunk):
                self._write()

    def _write(self) -> None:
        rows, self._filled = self._chunk[: self._filled].view(np.uint64), 0
        parts = (rows[:, KEY] % _PARTS).astype(np.uint8)
        starts = np.append(0, np.bincount(parts, minlength=_PARTS).cumsum())
        bounds = 8 * self._width * starts + self._file.seek(0, 2)
        self._file.write(rows.take(np.argsort(parts, kind="stable"), axis=0).data)
        self._bounds.append(bounds)
        self._sizes += np.diff(bounds)
        if self._sizes.max() > limits.GROUP_PART_BYTES:
            most = limits.GROUP_PART_BYTES // (8 * self._width)
            raise OverflowError(
                f"the limit is {most:,} rows in a group, and {_PARTS} times that in all"
            )

    def parts(self) -> Iterator[np.ndarray]:
        """Yield all rows. Those of one group come together."""
        if self._filled:
            self._write()
        for part in np.flatnonzero(self._sizes):
            data, at = pooled(self._sizes[part], np.uint8), 0
            for start, stop in (bounds[part : part + 2].tolist() for bounds in self._bounds):
                self._file.seek(start)
                at += self._file.readinto(data[at : at + stop - start].data)
            yield data.view(float).reshape(-1, self._width)
