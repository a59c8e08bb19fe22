"""The columns of an input that `--keep` copies to the output."""

from collections.abc import Sequence

import pyarrow as pa

from trenches.errors import SettingsError
from trenches.features.cells.arrays import plain
from trenches.features.cells.respelling import as_uuid_text
from trenches.features.schema.roles import matching, missing_column
from trenches.readers.block import Block, Header


class KeptColumns:
    """The first block decides which columns the patterns stand for."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = patterns
        self._names: list[str] | None = None

    def of(self, block: Block) -> dict[str, pa.Array]:
        if self._names is None:
            self._names = self._matching(block.header)
        absent = [name for name in self._names if name not in block.header]
        if absent and not block.header.is_open:
            raise missing_column(block.header, absent[0], "which --keep names")
        return {name: _column(block, name) for name in self._names}

    def _matching(self, header: Header) -> list[str]:
        parts = {name for parent in header.parents for name in header.parts_of(parent)}
        whole = [name for name in header.names if name not in parts]
        return [name for each in self._patterns for name in matching(each, header, whole, "keep")]


def beside(kept: dict[str, pa.Array], results: dict[str, pa.Array]) -> pa.RecordBatch:
    for name in kept.keys() & results.keys():
        raise SettingsError(f"--keep cannot copy {name!r}: the output has a column of that name.")
    return pa.record_batch(kept | results)


def _column(block: Block, name: str) -> pa.Array:
    if name not in block.header:
        return pa.nulls(len(block), pa.string())
    return plain(as_uuid_text(block.array(block.header.index(name))))
