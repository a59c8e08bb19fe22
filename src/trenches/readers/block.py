"""What every reader gives: blocks of rows that know where they came from."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Self

import numpy as np
import pyarrow as pa

from trenches import limits
from trenches.errors import DataError, Place, quoted
from trenches.jit import kernel
from trenches.jit.text import Grid, as_arrow, copy_bytes, trimmed
from trenches.keys.column_names import normal_name

SAMPLING = np.dtype([("query", "u8"), ("factor", "f8"), ("is_bad", "?")])
"""A row's query, and what its weight is multiplied by: 0 if it is dropped."""


class Header:
    def __init__(
        self,
        names: Iterable[str],
        source: str,
        is_open: bool = False,
        sparse: str | None = None,
        added: int = 0,
    ) -> None:
        self.names = [name.strip() for name in names]
        self.source = source
        self.is_open = is_open
        """Whether rows are dicts, which may leave a column out or bring a new one."""
        self.sparse = sparse
        """The format, if rows list their own features instead of filling columns."""
        self.stored = len(self.names) - added
        """How many columns the input itself holds. Any others are `added` from folder names."""
        if len(self.names) > limits.COLUMNS:
            raise DataError(
                f"more than the limit of {limits.COLUMNS:,} columns.", place=Place(source)
            )
        self._indices: dict[str, list[int]] = {}
        for index, name in enumerate(self.names):
            self._indices.setdefault(normal_name(name), []).append(index)

    def __contains__(self, name: str) -> bool:
        return normal_name(name) in self._indices

    def index(self, name: str) -> int:
        first, *others = self._indices[normal_name(name)]
        if others:
            raise DataError(
                f"columns {first + 1} and {others[0] + 1} are both called "
                f"{quoted(name)}. Rename one, or leave both out with --ignore.",
                place=Place(self.source),
            )
        return first


@dataclasses.dataclass(frozen=True)
class Block:
    """Consecutive rows of one input. A column is in `arrays`, or else is text in `grid`."""

    header: Header
    places: np.ndarray
    """Each row's line in a text file, or its number elsewhere."""
    unit: str = "row"
    grid: Grid | None = None
    arrays: Mapping[int, pa.Array] = dataclasses.field(default_factory=dict)
    faults: Mapping[int, str] = dataclasses.field(default_factory=dict)
    """What is wrong with the rows that could not be split into cells, by their place."""
    delimiter: str | None = None
    share_read: float | None = None
    """How much of its file has been read, where that is known."""
    sampling: np.ndarray | None = None
    """What subsampling has decided for each row."""
    lines_before: Callable[[], int] = int
    """Returns what to add to `places` in a message, where the reading began inside a file."""

    def __len__(self) -> int:
        return len(self.places)

    def where(self, row: int, column: int | None = None) -> Place:
        name = None if column is None else self.header.names[column]
        return Place(
            self.header.source, int(self.places[row]) + self.lines_before(), name, self.unit
        )

    def array(self, column: int) -> pa.Array:
        if self.grid is None or column in self.arrays:
            return self.arrays[column]
        return cells_by_column(self.grid, column, column + 1)

    def in_grid(self, columns: np.ndarray) -> np.ndarray:
        """Return, for each of the columns, whether its cells are in the grid."""
        if self.grid is None or not self.arrays:
            return np.full(len(columns), self.grid is not None)
        return np.isin(columns, list(self.arrays), invert=True)

    def select(self, rows: slice | np.ndarray) -> Self:
        grid = self.grid and self.grid.rows(rows)
        # Absent JSON keys share one array of nulls, which is selected from only once.
        selected = {
            identity: array[rows] if isinstance(rows, slice) else take(array, rows)
            for identity, array in {id(array): array for array in self.arrays.values()}.items()
        }
        arrays = {column: selected[id(array)] for column, array in self.arrays.items()}
        sampling = None if self.sampling is None else self.sampling[rows]
        return dataclasses.replace(
            self, places=self.places[rows], grid=grid, arrays=arrays, sampling=sampling
        )

    def with_arrays(self, arrays: Mapping[int, pa.Array]) -> Self:
        return dataclasses.replace(self, arrays={**self.arrays, **arrays}) if arrays else self


def take(array: pa.Array, rows: np.ndarray) -> pa.Array:
    indices = pa.py_buffer(np.ascontiguousarray(rows, np.int64))
    places = pa.Array.from_buffers(pa.int64(), len(rows), [None, indices])
    kind = _without_views(array.type)
    return (array if kind == array.type else array.cast(kind)).take(places)


def _without_views(kind: pa.DataType) -> pa.DataType:
    """Return the type with strings for Polars' string views, from which Arrow cannot take rows."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_views(field.type)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        items = _without_views(kind.value_type)
        return kind if items == kind.value_type else pa.list_(items)
    if pa.types.is_string_view(kind):
        return pa.string()
    return pa.binary() if pa.types.is_binary_view(kind) else kind


def cells_by_column(grid: Grid, first: int, end: int) -> pa.Array:
    """Return the trimmed cells of a range of columns as one array, a column after another."""
    size = (grid.bounds[grid.firsts + end] - grid.bounds[grid.firsts + first]).sum()
    data, offsets = np.empty(size, np.uint8), np.zeros(len(grid.firsts) * (end - first) + 1, "i4")
    _copy_cells(grid, first, end, data, offsets)
    return as_arrow(data, offsets)


@kernel
def _copy_cells(grid: Grid, first: int, end: int, out: np.ndarray, offsets: np.ndarray) -> None:
    cell = 0
    for column in range(first, end):
        for row in range(len(grid.firsts)):
            start, stop = grid.span(row, column)
            start, stop = trimmed(grid.data, start, stop)
            offsets[cell + 1] = copy_bytes(grid.data, start, stop, out, offsets[cell])
            cell += 1
