"""What every reader gives: blocks of rows that know where they came from."""

import copy
import dataclasses
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from trenches import limits
from trenches.errors import DataError, Place, quoted
from trenches.jit import kernel
from trenches.jit.text import Grid, as_arrow, copy_bytes, trimmed
from trenches.keys.column_names import normal_name
from trenches.readers.scattered import Scattered

SAMPLING = np.dtype([("query", "u8"), ("factor", "f8"), ("is_bad", "?")])
"""A row's query, and what its weight is multiplied by: 0 if it is dropped."""


class LargeFloat(NamedTuple):
    """A cell with a float that is too large to have kept its digits."""

    place: int
    column: str
    is_in_list: bool


class Header:
    def __init__(
        self,
        names: Iterable[str],
        source: str,
        is_open: bool = False,
        sparse: str | None = None,
        parents: Mapping[str, bool] | None = None,
    ) -> None:
        self.names = [name.strip() for name in names]
        self.source = source
        self.is_open = is_open
        """Whether rows are dicts, which may leave a column out or bring a new one."""
        self.sparse = sparse
        """The format, if rows list their own features instead of filling columns."""
        self.stored = len(self.names)
        """How many columns the input itself holds. Any others were added, as from folder names."""
        self.is_table = not is_open
        """Whether it is open only because the keys of its maps come and go."""
        self.parents = parents or {}
        """The structs and maps whose parts are columns, and whether each is a map. They are no features."""
        if len(self.names) > limits.COLUMNS:
            raise DataError(
                f"more than the limit of {limits.COLUMNS:,} columns.", place=Place(source)
            )
        self._indices: dict[str, list[int]] = {}
        for index, name in enumerate(self.names):
            self._indices.setdefault(normal_name(name), []).append(index)

    def __contains__(self, name: str) -> bool:
        return normal_name(name) in self._indices

    @property
    def plain_names(self) -> list[str]:
        """The names of the columns that could be features."""
        return [name for name in self.names if name and name not in self.parents]

    def parts_of(self, parent: str) -> list[str]:
        prefix = normal_name(parent) + "."
        return [name for name in self.plain_names if normal_name(name).startswith(prefix)]

    def may_lack(self, name: str) -> bool:
        """Return whether the absence of a column only means that its values are missing."""
        maps = [normal_name(parent) + "." for parent, is_map in self.parents.items() if is_map]
        return normal_name(name).startswith(tuple(maps)) if self.is_table and maps else self.is_open

    def widened(self, added: Iterable[str], parents: Mapping[str, bool] | None = None) -> "Header":
        """Return the header with more columns, which the input itself does not hold."""
        parents = parents or self.parents
        is_open = self.is_open or any(parents.values())
        header = Header([*self.names, *added], self.source, is_open, self.sparse, parents)
        header.stored, header.is_table = self.stored, self.is_table
        return header

    def only(self, columns: Collection[int]) -> "Header":
        """Return the header with no name for the other columns, so that nothing finds them."""
        header = copy.copy(self)
        header.names, header._indices = [""] * len(self.names), {}
        for column in columns:
            name = header.names[column] = self.names[column]
            header._indices[normal_name(name)] = self._indices[normal_name(name)]
        return header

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
    relocated: Callable[[Place], Place] = lambda place: place
    """Returns a place as a message gives it, where `places` do not count from the input's start."""
    large_floats: Sequence[LargeFloat] = ()
    """Those that came as Python's values, which may be text in `arrays`."""

    def __len__(self) -> int:
        return len(self.places)

    def where(self, row: int, column: int | None = None) -> Place:
        name = None if column is None else self.header.names[column]
        return self.relocated(Place(self.header.source, int(self.places[row]), name, self.unit))

    def array(self, column: int) -> pa.Array:
        if self.grid is None or column in self.arrays:
            return self.arrays[column]
        return cells_by_column(self.grid, column, column + 1)

    def has_only_separators(self) -> np.ndarray:
        """Mark the rows of delimited text that a spreadsheet writes for empty ones."""
        if self.grid is None or self.delimiter is None:
            return np.zeros(len(self), bool)
        bounds, firsts, columns = self.grid.bounds, self.grid.firsts, self.header.stored
        return bounds[firsts + columns] - bounds[firsts] == columns * self.grid.gap

    @property
    def whole_arrays(self) -> Mapping[int, pa.Array]:
        """The `arrays` that exist without being made."""
        return self.arrays.whole if isinstance(self.arrays, Scattered) else self.arrays

    def select(self, rows: slice | np.ndarray) -> Self:
        grid, whole = self.grid and self.grid.rows(rows), self.whole_arrays
        # Absent JSON keys share one array of nulls, which is selected from only once.
        selected = {
            identity: array[rows] if isinstance(rows, slice) else take(array, rows)
            for identity, array in {id(array): array for array in whole.values()}.items()
        }
        arrays: Mapping[int, pa.Array] = {n: selected[id(array)] for n, array in whole.items()}
        if isinstance(self.arrays, Scattered):
            arrays = self.arrays.select(np.arange(len(self))[rows], arrays)
        sampling = None if self.sampling is None else self.sampling[rows]
        return dataclasses.replace(
            self, places=self.places[rows], grid=grid, arrays=arrays, sampling=sampling
        )

    def with_arrays(self, arrays: Mapping[int, pa.Array]) -> Self:
        if arrays and isinstance(self.arrays, Scattered):
            return dataclasses.replace(self, arrays=self.arrays.with_whole(arrays))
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
    if pa.types.is_map(kind):
        return pa.map_(_without_views(kind.key_type), _without_views(kind.item_type))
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
