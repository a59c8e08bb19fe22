"""A table's records in a model file: a chunk for each range of keys, and one for that range's tags.

The tags lie apart because they decide no prediction, and so are no part of the digest.
"""

from collections.abc import Iterator
from typing import Any

from trenches.background import overlapped
from trenches.engine.vocabulary.table import Found, KeyRange, Table
from trenches.engine.vocabulary.tags import TAG
from trenches.state.file.container import ChunkEntry, Columns, Reader, Writer

Json = dict[str, Any]
Entries = tuple[ChunkEntry, ChunkEntry | None]


def write(table: Table, writer: Writer) -> Json:
    """Write every record, and return the table's entry in the manifest."""
    has_tags = TAG in table and bool(table.column(TAG).any())

    def write_one(found: tuple[KeyRange, Found]) -> Entries:
        span = {"first_key": f"{found[0].first:016x}", "last_key": f"{found[0].last:016x}"}
        return write_range(span, found[1].columns(), has_tags, writer)

    entries = list(overlapped(write_one, table.ranges(), writer.threads != 1))
    return {"features": table.size, **table_entry(entries)}


def write_range(span: Json, columns: Columns, has_tags: bool, writer: Writer) -> Entries:
    state = writer.chunk({name: values for name, values in columns.items() if name != TAG})
    return span | state, writer.chunk({TAG: columns[TAG]}) if has_tags else None


def table_entry(entries: list[Entries]) -> Json:
    tags = [each for _, each in entries if each]
    return {"state": [each for each, _ in entries]} | ({"tags": tags} if tags else {})


def read(stored: Json, reader: Reader, first: int = 0, last: int = 2**64) -> Iterator[Columns]:
    """Yield the columns of each range that may have keys from `first` to `last`."""
    kinds = [stored[kind] for kind in ("state", "tags") if kind in stored]
    entries = [
        each[number]
        for number, span in enumerate(stored["state"])
        if int(span["first_key"], 16) <= last and first <= int(span["last_key"], 16)
        for each in kinds
    ]
    chunks = reader.chunks(entries)
    for state in chunks:
        yield {**state, **next(chunks)} if "tags" in stored else state
