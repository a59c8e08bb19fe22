"""pandas, Polars and Arrow tables as sources. Only `object` columns go through Python."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from trenches.errors import DataError
from trenches.readers.block import Block, Header
from trenches.readers.objects import LISTS, array_of, large_floats, nested_array
from trenches.readers.request import Request
from trenches.readers.sources.source import Source
from trenches.readers.tables import blocks_of, coalesced, column_names
from trenches.readers.totals import without_totals


class Frame(Source):
    name = "the table"
    is_in_memory = True

    def __init__(self, frame: Any, shuffled_from: Sequence[Source] = ()) -> None:
        self.shuffled_from = shuffled_from
        self._frame, self.table = frame, as_table(frame)
        self.size = self.table.num_rows

    @functools.cached_property
    def _objects(self) -> dict[int, list[Any]]:
        is_pandas = "pandas.DataFrame" in _classes_of(self._frame)
        return _mixed_columns(self._frame) if is_pandas else {}

    def as_read(self, request: Request) -> pa.Table:
        """Return the table with pandas' dicts and lists as the job reads those."""
        table = self.table
        for index, values in self._objects.items():
            array = nested_array(values, request.items_in) if request.reads_nested else None
            if array is None and _has_lists_and_others(values):
                array = array_of(values, request.items_in)
            if array is not None:
                table = table.set_column(index, table.column_names[index], array)
        return table

    @without_totals
    def blocks(self, request: Request) -> Iterator[Block]:
        header = Header(column_names(self.table.schema), self.name)
        table = self.as_read(request)
        objects = {header.names[index]: values for index, values in self._objects.items()}
        large = large_floats(objects, np.arange(1, self.size + 1)) if objects else ()
        for block in blocks_of(coalesced(table.to_batches()), header, table.num_rows):
            yield dataclasses.replace(block, large_floats=large)


class BatchReader(Source):
    """An Arrow reader, which may hold more than memory does."""

    name = "the table"
    is_stream = True

    def __init__(self, reader: pa.RecordBatchReader) -> None:
        self._reader = reader

    @without_totals
    def blocks(self, request: Request) -> Iterator[Block]:
        header = Header(column_names(self._reader.schema), self.name)
        return blocks_of(coalesced(self._reader), header, None)


def _classes_of(frame: Any) -> set[str]:
    return {f"{kind.__module__.split('.')[0]}.{kind.__name__}" for kind in type(frame).__mro__}


def _has_lists_and_others(values: list[Any]) -> bool:
    return len({isinstance(each, LISTS) for each in values if each is not None}) > 1


def _mixed_columns(frame: Any) -> dict[int, list[Any]]:
    """Return the columns in which pandas holds dicts, lists, or values of several types."""
    import pandas as pd  # type: ignore[import-untyped, unused-ignore]

    return {
        index: column.where(column.notna(), None).tolist()
        for index, (_, column) in enumerate(frame.items())
        if column.dtype == object and pd.api.types.infer_dtype(column).startswith("mixed")
    }


def as_table(frame: Any) -> pa.Table:
    if isinstance(frame, pa.Table):
        return frame
    classes = _classes_of(frame)
    if "pandas.DataFrame" in classes:
        # As in the frame's files, a level of the index is a column if it has a name of its own.
        named = [
            (name, frame.index.get_level_values(level).to_series())
            for level, name in enumerate(frame.index.names)
            if name is not None and name not in frame.columns
        ]
        columns = [*_pandas_columns(frame), *(_from_pandas(column) for _, column in named)]
        names = [*frame.columns.tolist(), *(name for name, _ in named)]
        return pa.Table.from_arrays(columns, list(map(_name, names)))
    if classes & {"polars.DataFrame", "polars.LazyFrame"}:
        return _from_polars(frame.collect() if "polars.LazyFrame" in classes else frame)
    if isinstance(frame, Mapping) and all(map(np.isscalar, frame.values())):
        raise DataError("This dict is one row: give it to predict_one or learn_one, or in a list.")
    cause = ""
    if isinstance(frame, Mapping | pa.RecordBatch) or hasattr(frame, "__arrow_c_stream__"):
        try:
            return pa.table(frame)
        except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
            cause = f" ({error})"
    raise DataError(
        f"Data of type {type(frame).__name__} is not a table{cause}. "
        "Give a pandas, Polars or Arrow table, a path, or a list of those."
    )


def _name(name: Any) -> str:
    if isinstance(name, tuple):
        return ".".join(filter(None, map(_name, name)))
    return "" if name is None else str(name)


def _pandas_columns(frame: Any) -> Iterator[pa.Array | pa.ChunkedArray]:
    # The public ways make a Series of each column, which takes longer than scoring an auction.
    stored: Any = getattr(frame, "_iter_column_arrays", lambda: [None] * frame.shape[1])()
    for place, values in enumerate(stored):
        if type(values).__name__ == "ArrowStringArray":
            yield values.__arrow_array__()
        elif type(values) is np.ndarray and values.dtype in (np.int64, np.float64):
            yield pa.array(values, from_pandas=True)
        else:
            yield _from_pandas(frame.iloc[:, place])


def _from_pandas(column: Any) -> pa.Array | pa.ChunkedArray:
    import pandas as pd

    kind = column.dtype
    if isinstance(kind, pd.SparseDtype):
        return _from_pandas(column.sparse.to_dense())
    if isinstance(kind, pd.CategoricalDtype):
        codes = column.cat.codes.to_numpy()
        values = _from_pandas(kind.categories.to_series())
        values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
        return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), values)
    # Arrow would store these as ordinals and pairs, or coerce one type of value to another.
    goes_through_python = isinstance(kind, pd.PeriodDtype | pd.IntervalDtype) or (
        pd.api.types.is_object_dtype(kind)
        and pd.api.types.infer_dtype(column).startswith(("mixed", "period", "interval"))
    )
    if not goes_through_python:
        try:
            return pa.array(column, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError, UnicodeEncodeError):
            pass
    return array_of([None if gone else v for v, gone in zip(column, column.isna(), strict=True)])


def _from_polars(frame: Any) -> pa.Table:
    import polars as pl

    # Arrow has no type for these.
    wide = [name for name, kind in frame.schema.items() if str(kind) in ("Int128", "UInt128")]
    objects = [name for name, kind in frame.schema.items() if kind == pl.Object]
    if wide:
        frame = frame.cast(dict.fromkeys(wide, pl.String))
    table = frame.drop(objects).to_arrow(compat_level=pl.CompatLevel.newest())
    columns = dict(zip(table.column_names, table.columns, strict=True))
    columns |= {name: array_of(frame[name].to_list()) for name in objects}
    return pa.table({name: columns[name] for name in frame.columns})
