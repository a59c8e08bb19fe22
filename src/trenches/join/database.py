"""A DuckDB with a memory limit, whose tables are Parquet files in a temporary folder."""

import contextlib
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from trenches.errors import TrenchesError

LEAST_MEGABYTES, MEGABYTES_FOR_THREAD = 1000, 250
ROWS_IN_BATCH = 2**16
_CELLS_IN_BATCH = 2**20


class Database:
    def __init__(self, connection: duckdb.DuckDBPyConnection, folder: Path) -> None:
        self._connection, self._folder = connection, folder
        self._files: dict[str, list[str]] = {}

    def store(self, name: str, batches: Iterable[pa.RecordBatch], required: pa.Schema) -> None:
        """Create a view of the batches, whose columns may differ. It always has the `required`."""
        paths = [self._folder / f"{name}-0.parquet"]
        writer = _writer(paths[0], required)
        try:
            for batch in batches:
                if batch.schema != writer.schema:
                    writer.close()
                    paths.append(self._folder / f"{name}-{len(paths)}.parquet")
                    writer = _writer(paths[-1], batch.schema)
                writer.write_batch(batch)
        finally:
            writer.close()
        self._files[name] = list(map(str, paths))
        self.combine(name, [name])

    def combine(self, name: str, stored: list[str]) -> None:
        """Create one view of several stored tables. Sorting a UNION ALL can run out of memory."""
        files = [file for each in stored for file in self._files[each]]
        table = self._connection.read_parquet(files, union_by_name=True, hive_partitioning=False)
        table.create_view(name)

    def batches(self, query: str) -> Iterator[pa.RecordBatch]:
        result = self._connection.sql(query)
        rows = min(ROWS_IN_BATCH, _CELLS_IN_BATCH // len(result.columns))
        yield from result.to_arrow_reader(rows)

    def columns(self, query: str) -> list[np.ndarray]:
        """Return the columns of a result that is small enough for memory."""
        table = self._connection.sql(query).to_arrow_reader(ROWS_IN_BATCH).read_all()
        return [column.to_numpy() for column in table.columns]


def _writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    return pq.ParquetWriter(path, schema, use_dictionary=False, write_statistics=False)


@contextlib.contextmanager
def temporary_database(threads: int) -> Iterator[Database]:
    with tempfile.TemporaryDirectory(prefix="trenches-join-") as folder:
        config: dict[str, str | bool | int | float | list[str]] = {
            "threads": threads,
            "memory_limit": f"{max(LEAST_MEGABYTES, MEGABYTES_FOR_THREAD * threads)}MB",
            "temp_directory": str(Path(folder, "spill")),
            "preserve_insertion_order": False,
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
        }
        try:
            with duckdb.connect(config=config) as connection:
                connection.execute("SET enable_progress_bar = false")
                yield Database(connection, Path(folder))
        except (duckdb.Error, OSError) as error:
            if getattr(error, "filename", None):
                raise
            reason = str(error).partition("\n")[0].rstrip(".")
            raise TrenchesError(
                f"The join failed: {reason}. It works in {Path(folder).parent}; if that is short "
                "of room, name another folder in TMPDIR."
            ) from None
