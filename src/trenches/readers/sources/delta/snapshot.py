"""One version of a Delta table, as the `deltalake` package reads it."""

import contextlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import deltalake
import numpy as np
import pyarrow as pa

from trenches.errors import DataError, Place, listed
from trenches.readers.sources.folders import Partition, natural_order
from trenches.stores.locations import Location, StorePath

_PHYSICAL_NAME = "delta.columnMapping.physicalName"
_KNOWN_FEATURES = {"columnMapping", "deletionVectors", "timestampNtz", "typeWidening"}
_KNOWN_FEATURES |= {"v2Checkpoint", "vacuumProtocolCheck", "variantType", "variantType-preview"}
_TIME_NAME = re.compile(r"year|month|day|date|hour|time|(^|_)(dt|ds|hr|ts)$", re.IGNORECASE)


class DataFile(NamedTuple):
    path: str
    """Below the table's root, or else a whole URL."""
    partition: Partition
    """By the columns' names in the files."""


class Snapshot:
    def __init__(self, root: Location, version: int | None = None) -> None:
        self._root, self._options = root, _storage_options(root)
        with self._as_data_error():
            uri = root.resolve().as_uri() if isinstance(root, Path) else str(root)
            self._table = deltalake.DeltaTable(uri, version, storage_options=self._options or None)
            self.version, self.id = self._table.version(), self._table.metadata().id
            self.schema = pa.schema(self._table.schema().to_arrow())
            self.fields: list[dict[str, Any]] = json.loads(self._table.schema().to_json())["fields"]
            unknown = set(self._table.protocol().reader_features or ()) - _KNOWN_FEATURES
        if unknown:
            raise DataError(
                f"this Delta table needs {listed(sorted(unknown))}, which Trenches cannot read. "
                "Export its rows to Parquet.",
                place=Place(str(root)),
            )

    def live_files(self) -> list[DataFile]:
        """Return them in the order of any partitions by time, and then of their writing."""
        with self._as_data_error():
            actions = pa.table(self._table.get_add_actions())
        stored = {field["name"]: stored_name(field) for field in self.fields}
        names = [
            name
            for name in ("path", "modification_time", "partition")
            if name in actions.schema.names
        ]
        found = []
        for action in actions.select(names).to_pylist():
            values = (action.get("partition") or {}).items()
            texts = {name: self._as_in_log(name, value) for name, value in values}
            by_time = [
                natural_order(text or "") for name, text in texts.items() if _TIME_NAME.search(name)
            ]
            file = DataFile(
                unquote(action["path"]), {stored.get(n, n): v for n, v in texts.items()}
            )
            found.append(((by_time, action["modification_time"], natural_order(file.path)), file))
        return [file for _, file in sorted(found, key=lambda each: each[0])]

    def _as_in_log(self, name: str, value: Any) -> str | None:
        if value is None:
            return None
        is_short = name in self.schema.names and self.schema.field(name).type == pa.float32()
        return str(np.float32(value) if is_short else value)

    def deleted_rows(self) -> dict[str, np.ndarray]:
        """Return the rows, from 0, that deletion vectors take out of each file, by the file's name."""
        if "deletionVectors" not in (self._table.protocol().reader_features or ()):
            return {}
        with self._as_data_error():
            vectors = pa.table(self._table.deletion_vectors())
        return {
            unquote(path.as_py()).rpartition("/")[2]: np.flatnonzero(~np.asarray(kept.values))
            for path, kept in zip(vectors["filepath"], vectors["selection_vector"], strict=True)
        }

    @contextlib.contextmanager
    def _as_data_error(self) -> Iterator[None]:
        try:
            yield
        except (deltalake.exceptions.DeltaError, OSError, ValueError) as error:
            # What follows the first line, or a store's answer, may hold credentials.
            reason = re.split(r"\n|<\?xml|<Error", str(error).strip())[0][:300]
            raise DataError(
                f"cannot be read as a Delta table: {reason}", place=Place(str(self._root))
            ) from None


def stored_name(field: dict[str, Any]) -> str:
    """Return a column's name in the files, which stays the same when it is renamed."""
    return field["metadata"].get(_PHYSICAL_NAME, field["name"])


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
