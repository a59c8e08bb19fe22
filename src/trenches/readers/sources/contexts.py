"""A source whose rows all share a context, such as the user of an auction."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from trenches.errors import DataError, Place
from trenches.keys.column_names import normal_name
from trenches.readers.block import Block, Header, take
from trenches.readers.request import Request
from trenches.readers.sources.dicts import Dicts, Row
from trenches.readers.sources.source import Source

_IN_BOTH = "it is also in the context. Give it in one place only."


class WithContext(Source):
    def __init__(self, inner: Source, context: Row) -> None:
        if not isinstance(context, Mapping):
            raise DataError(f"The context is a dict of columns, not {type(context).__name__}.")
        self.inner, self.context = inner, context
        self.name, self.size, self.folder = inner.name, inner.size, inner.folder
        self.is_in_memory, self.is_stream = inner.is_in_memory, inner.is_stream
        self.is_remote, self.keeps_position = inner.is_remote, inner.keeps_position

    @functools.cached_property
    def shared_columns(self) -> frozenset[str]:  # type: ignore[override]
        return frozenset(normal_name(str(key)) for key in self.context)

    def check_rows(self) -> None:
        if isinstance(self.inner, Dicts):
            check_apart(self.inner.rows, self.context)

    def blocks(self, request: Request) -> Iterator[Block]:
        if request.sparse:
            if not isinstance(self.inner, Dicts):
                raise DataError("For a model of sparse text, give a context's rows as dicts.")
            check_apart(self.inner.rows, self.context, str)
            yield from Dicts([{**self.context, **row} for row in self.inner.rows]).blocks(request)
            return
        self.check_rows()
        (shared,) = Dicts([self.context]).blocks(request)
        own = header = None
        if request.features is not None:
            request = dataclasses.replace(request, features=request.features - self.shared_columns)
        for block in self.inner.blocks(request):
            if block.header is not own:
                own, header = block.header, self._header(block.header, shared.header.names)
            repeated = (_repeated(each, len(block)) for each in shared.arrays.values())
            widened = block.with_arrays(dict(enumerate(repeated, len(block.header.names))))
            yield dataclasses.replace(widened, header=header or block.header)

    def _header(self, own: Header, added: list[str]) -> Header:
        if own.sparse:
            return own
        for name in filter(own.__contains__, added):
            raise DataError(_IN_BOTH, place=Place(own.source, column=name))
        return own.widened(added)


def check_apart(
    rows: Sequence[Row], context: Iterable[Any], normalised: Callable[[str], str] = normal_name
) -> None:
    """Refuse the first row that has a key of the context."""
    shared = {normalised(str(key)) for key in context}
    if both := {key for key in set().union(*rows) if normalised(str(key)) in shared}:
        number, key = next((n, key) for n, row in enumerate(rows, 1) for key in row if key in both)
        raise DataError(_IN_BOTH, place=Place(Dicts.name, number, str(key), "row"))


def _repeated(value: pa.Array, rows: int) -> pa.Array:
    if pa.types.is_string(value.type) and not value.null_count:
        return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), value)
    return take(value, np.zeros(rows, np.int64))
