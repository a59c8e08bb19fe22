"""One version of a Delta table. `deltalake` says which files and rows are live in it.

Its scans give rows in no fixed order, and cannot name a row's file, so the files are read here.
"""

import contextlib
import dataclasses
import functools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import deltalake
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from trenches.errors import DataError, Place, listed
from trenches.readers.block import Block, Header
from trenches.readers.byte_streams import arrow_file
from trenches.readers.formats.parquet import read_parquet
from trenches.readers.read_ahead import ReadAhead
from trenches.readers.sources.delta.columns import PHYSICAL_NAME, as_in_table
from trenches.readers.sources.folders import natural_order
from trenches.stores.locations import Location, StorePath, location

_KNOWN_FEATURES = {"columnMapping", "deletionVectors", "timestampNtz", "typeWidening"}
_KNOWN_FEATURES |= {"v2Checkpoint", "vacuumProtocolCheck", "variantType", "variantType-preview"}
_TIME_NAME = re.compile(r"year|month|day|date|hour|time|(^|_)(dt|ds|hr|ts)$", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class DataFile:
    path: str
    """Below the table's root, or else a whole URL."""
    deletion_vector: str | None
    partition: dict[str, Any] = dataclasses.field(compare=False)
    """By the columns' physical names, which stay the same when they are renamed."""
    version: int = dataclasses.field(compare=False)


class Snapshot:
    def __init__(self, root: Location, version: int | None = None) -> None:
        self.root = root.resolve()
        with self._as_data_error():
            uri = self.root.as_uri() if isinstance(self.root, Path) else str(root)
            self._table = deltalake.DeltaTable(uri, version, _storage_options(root))
            self.version, self.id = self._table.version(), self._table.metadata().id
            self.schema = pa.schema(self._table.schema().to_arrow())
            self.kind: dict[str, Any] = json.loads(self._table.schema().to_json())
            self._by_id = (
                self._table.metadata().configuration.get("delta.columnMapping.mode") == "id"
            )
            unknown = set(self._table.protocol().reader_features or ()) - _KNOWN_FEATURES
        if unknown:
            raise DataError(
                f"this Delta table needs {listed(sorted(unknown))}, which Trenches cannot read. "
                "Export its rows to Parquet.",
                place=Place(str(root)),
            )
        fields = self.kind["fields"]
        self.physical = {f["name"]: f["metadata"].get(PHYSICAL_NAME, f["name"]) for f in fields}
        self._header = Header(self.schema.names, str(root))
        self._masks_at = functools.lru_cache(2)(lambda version: Snapshot(root, version)._masks())

    def files(self, partition: dict[str, Any]) -> list[DataFile]:
        """Return a partition's files in the order of any partitions by time, then of writing."""
        with self._as_data_error():
            actions = pa.table(self._table.get_add_actions())
        wanted = {"path", "modification_time", "partition", "deletion_vector"}
        found = []
        for action in actions.select(list(wanted & set(actions.schema.names))).to_pylist():
            values, vector = action.get("partition") or {}, action.get("deletion_vector")
            times = ["" if v is None else str(v) for n, v in values.items() if _TIME_NAME.search(n)]
            values = {self.physical.get(name, name): value for name, value in values.items()}
            file = DataFile(unquote(action["path"]), vector and str(vector), values, self.version)
            if partition.items() <= values.items():
                order = [*map(natural_order, times), action["modification_time"]]
                found.append(([*order, natural_order(file.path)], file))
        return [file for _, file in sorted(found, key=lambda each: each[0])]

    def path_of(self, path: str) -> Location:
        path = re.sub(r"^file:(//[^/]*)?", "", path)
        return location(path) if "://" in path else self.root / path

    def blocks(self, file: DataFile, pool: ReadAhead) -> Iterator[Block]:
        """Yield the live rows of a file of any version, with the columns of this version."""
        path, deleted = self.path_of(file.path), None
        if isinstance(path, StorePath):
            path.listed = path.version()
        if not path.is_file():
            raise DataError("the table's log names it, but it is gone.", place=Place(str(path)))
        if file.deletion_vector:
            deleted = 1 + np.flatnonzero(~np.asarray(self._masks_at(file.version)[path]))
        with self._as_data_error():
            fields = None
            if self._by_id:
                with arrow_file(path) as stored:
                    fields = list(pq.read_schema(stored))
            for block in read_parquet(path, pool):
                arrays = list(block.arrays.values())
                named = fields or map(pa.field, block.header.names, [a.type for a in arrays])
                named = [f.with_type(a.type) for f, a in zip(named, arrays, strict=False)]
                rows = pa.StructArray.from_arrays(arrays[: len(named)], fields=named)
                columns = as_in_table(
                    rows, self.kind, pa.struct(self.schema), self._by_id
                ).flatten()
                for index, field in enumerate(self.schema):
                    if self.physical[field.name] in file.partition:
                        value = pa.scalar(file.partition[self.physical[field.name]], field.type)
                        columns[index] = pa.repeat(value, len(block))
                block = dataclasses.replace(
                    block,
                    header=self._header,
                    arrays=dict(enumerate(columns)),
                    relocated=lambda place: place._replace(file=str(path)),
                )
                if deleted is not None:
                    first, end = np.searchsorted(deleted, [block.places[0], block.places[-1] + 1])
                    gone = deleted[first:end] - block.places[0]
                    block = block.select(np.delete(np.arange(len(block)), gone))
                yield block

    def _masks(self) -> dict[Location, pa.Array]:
        """Return which rows are live in each file that has a deletion vector."""
        with self._as_data_error():
            vectors = pa.table(self._table.deletion_vectors())
        pairs = zip(vectors["filepath"].to_pylist(), vectors["selection_vector"], strict=True)
        return {self.path_of(unquote(uri)): mask.values for uri, mask in pairs}

    def change_feed(self, change: str) -> Iterator[list[pa.Array]]:
        """Yield the columns of the rows that this version's commit inserted, or deleted."""
        with self._as_data_error():
            for batch in map(pa.record_batch, self._table.load_cdf(self.version, self.version)):
                rows = batch.select(self.schema.names).cast(self.schema)
                yield rows.filter(np.array(batch["_change_type"].to_pylist()) == change).columns

    @contextlib.contextmanager
    def _as_data_error(self) -> Iterator[None]:
        try:
            yield
        except DataError:
            raise
        except (deltalake.exceptions.DeltaError, pa.ArrowException, OSError, ValueError) as error:
            # What follows the first line, or a store's answer, may hold credentials.
            reason = re.split(r"\n|<\?xml|<Error", str(error).strip())[0][:300]
            raise DataError(
                f"cannot be read as a Delta table: {reason}", place=Place(str(self.root))
            ) from None
        except BaseException as error:  # A panic in Rust has no class that can be imported.
            if not str(error).startswith("Forked process"):
                raise
            raise DataError(
                "deltalake cannot work in a process that was forked after its first use. Start "
                "the process with multiprocessing's 'spawn' method.",
                place=Place(str(self.root)),
            ) from None


def _storage_options(root: Location) -> dict[str, str]:
    if isinstance(root, Path):
        return {}
    assert isinstance(root, StorePath)
    access, prefix = root.bucket.access, "google_" if root.scheme == "gs" else "aws_"
    options = {prefix + name: str(value) for name, value in access.config.items()}
    keys = access.current_keys() if access.current_keys else {}
    names = {"token": "bearer_token" if root.scheme == "gs" else "session_token"}
    options |= {prefix + names.get(n, n): own for n, own in keys.items() if isinstance(own, str)}
    return options | {"allow_http": str(str(access.endpoint).startswith("http:")).lower()}
