"""The simulated logs that the jobs read. Each is written once; delete it to have it redrawn."""

import string
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from trenches.simulate import simulate

FOLDER = Path(__file__).resolve().parent.parent / "build" / "bench"
ROW_GROUP_ROWS = 1024 * 1024  # what pyarrow's `write_table` gives a whole table

FIRST_SECOND, ROWS_IN_SECOND = 1_736_121_600, 16  # a week in 10 million rows

Batches = Iterator[pa.RecordBatch]


@dataclass(frozen=True)
class Log:
    """A `criteo` log. Asking for one of its files writes that file, unless it is there."""

    rows: int
    seed: int = 0

    @property
    def csv(self) -> Path:
        return self._cached("csv", _write_csv)

    @property
    def timed_csv(self) -> Path:
        """With a column of epoch seconds."""
        return self._cached("timed.csv", lambda batches, path: _write_csv(_timed(batches), path))

    @property
    def parquet(self) -> Path:
        return self._cached("parquet", _write_parquet)

    @property
    def vw(self) -> Path:
        return self._cached("vw", _write_vw)

    def tenth(self) -> "Log":
        return Log(self.rows // 10, self.seed)

    def held_out(self) -> "Log":
        return Log(self.rows // 10, self.seed + 1)

    def output(self, name: str) -> Path:
        """Where a job on this log keeps a model or predictions."""
        folder = FOLDER / f"out-{self.rows}-seed{self.seed}"
        folder.mkdir(parents=True, exist_ok=True)
        return folder / name

    def _cached(self, extension: str, write: Callable[[Batches, Path], None]) -> Path:
        path = FOLDER / f"criteo-{self.rows}-seed{self.seed}.{extension}"
        if not path.exists():
            print(f"Writing {path.name}", file=sys.stderr)
            FOLDER.mkdir(parents=True, exist_ok=True)
            partial = path.with_name(f"{path.name}.partial")
            write((batch.log for batch in simulate("criteo", self.rows, self.seed)), partial)
            partial.replace(path)
        return path


def _timed(batches: Batches) -> Batches:
    rows = 0
    for batch in batches:
        seconds = FIRST_SECOND + (rows + np.arange(len(batch))) // ROWS_IN_SECOND
        yield batch.append_column("time", pa.array(seconds))
        rows += len(batch)


def _write_csv(batches: Batches, path: Path) -> None:
    first = next(batches)
    options = pa.csv.WriteOptions(include_header=False, quoting_style="none")
    with path.open("wb") as file:
        file.write(",".join(first.schema.names).encode() + b"\n")  # pyarrow would quote it
        for batch in chain([first], batches):
            pa.csv.write_csv(batch, file, options)


def _write_parquet(batches: Batches, path: Path) -> None:
    group = [next(batches)]
    with pa.parquet.ParquetWriter(path, group[0].schema) as writer:
        for batch in batches:
            if sum(map(len, group)) >= ROW_GROUP_ROWS:
                writer.write_table(pa.Table.from_batches(group))
                group.clear()
            group.append(batch)
        writer.write_table(pa.Table.from_batches(group))


def _write_vw(batches: Batches, path: Path) -> None:
    """Write lines like `-1 | a3 b17 n68fd1e64`.

    A letter before each value keeps the columns apart, in less text than a namespace for each.
    """
    options = pa.csv.WriteOptions(include_header=False, quoting_style="none")
    with path.open("wb") as file:
        for batch in batches:
            label = pc.if_else(pc.equal(batch["click"], 1), "1 |", "-1 |")
            columns = batch.drop_columns("click").columns
            features = [
                pc.binary_join_element_wise(string.ascii_letters[index], column.cast("string"), "")
                for index, column in enumerate(columns)
            ]
            lines = pc.binary_join_element_wise(label, *features, " ", null_handling="skip")
            pa.csv.write_csv(pa.record_batch({"line": lines}), file, options)
