"""The simulated logs that the jobs read. Each is written once; delete it to have it redrawn."""

import string
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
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
# The number of columns, and of equally likely values in each.
UNIFORM_SHAPES = {"unique": (20, 2**40), "wide": (2000, 100)}
CELLS_IN_BATCH = 2**22

Batches = Iterator[pa.RecordBatch]


@dataclass(frozen=True)
class Log:
    """A simulated log. Each of its files is written the first time that it is asked for."""

    rows: int
    seed: int = 0
    shape: str = "criteo"
    """`criteo`, `unique` (nearly every cell is new) or `wide` (2,000 columns)."""
    is_baseline: bool = False
    """Whether its jobs are the baseline's, which have their own output folder."""

    @property
    def label(self) -> str:
        return f"{self.rows:,} rows" + (
            "" if self.shape == "criteo" else f" of the {self.shape} log"
        )

    @property
    def csv(self) -> Path:
        return self._cached("csv", _write_csv)

    @property
    def timed_csv(self) -> Path:
        """The CSV file with an extra column of epoch seconds."""
        return self._cached("timed.csv", lambda batches, path: _write_csv(_timed(batches), path))

    @property
    def grouped_csv(self) -> Path:
        """The CSV file with an extra column, `user`, that has a value for every ten rows."""
        return self._cached(
            "grouped.csv",
            lambda batches, path: _write_csv(_grouped(batches, self.rows // 10), path),
        )

    @property
    def parquet(self) -> Path:
        return self._cached("parquet", _write_parquet)

    @property
    def vw(self) -> Path:
        return self._cached("vw", _write_vw)

    @property
    def ffm(self) -> Path:
        return self._cached("ffm", lambda batches, path: _write_ffm(batches, path, self))

    @property
    def held_out_ffm(self) -> Path:
        """The held-out rows, with the feature numbers of `ffm`."""
        extension = f"numbered-as-{self.rows}.ffm"
        return self.held_out()._cached(
            extension, lambda batches, path: _write_ffm(batches, path, self)
        )

    def tenth(self) -> "Log":
        return replace(self, rows=self.rows // 10)

    def held_out(self) -> "Log":
        return replace(self, rows=self.rows // 10, seed=self.seed + 1)

    def output(self, name: str) -> Path:
        """Return the path where a job on this log writes a model or predictions."""
        folder = FOLDER / f"out-{self.shape}-{self.rows}-seed{self.seed}"
        folder = folder / "baseline" if self.is_baseline else folder
        folder.mkdir(parents=True, exist_ok=True)
        return folder / name

    def _cached(self, extension: str, write: Callable[[Batches, Path], None]) -> Path:
        path = FOLDER / f"{self.shape}-{self.rows}-seed{self.seed}.{extension}"
        if not path.exists():
            print(f"Writing {path.name}", file=sys.stderr)
            FOLDER.mkdir(parents=True, exist_ok=True)
            partial = path.with_name(f"{path.name}.partial")
            write(self._batches(), partial)
            partial.replace(path)
        return path

    def _batches(self) -> Batches:
        if self.shape == "criteo":
            yield from (batch.log for batch in simulate("criteo", self.rows, self.seed))
            return
        random, (columns, values) = np.random.default_rng(self.seed), UNIFORM_SHAPES[self.shape]
        for start in range(0, self.rows, step := CELLS_IN_BATCH // columns):
            cells = random.integers(values, size=(columns, min(step, self.rows - start)))
            cells[0] %= 10  # The click rate depends on this column alone.
            clicks = (random.random(cells.shape[1]) < 0.05 + 0.04 * cells[0]).astype(np.int8)
            yield pa.record_batch({"click": clicks} | {f"C{n}": c for n, c in enumerate(cells)})


def _timed(batches: Batches) -> Batches:
    rows = 0
    for batch in batches:
        seconds = FIRST_SECOND + (rows + np.arange(len(batch))) // ROWS_IN_SECOND
        yield batch.append_column("time", pa.array(seconds))
        rows += len(batch)


def _grouped(batches: Batches, groups: int) -> Batches:
    random = np.random.default_rng(0)
    for batch in batches:
        yield batch.append_column("user", pa.array(random.integers(groups, size=len(batch))))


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


def _write_ffm(batches: Batches, path: Path, numbered: Log) -> None:
    """Write lines like `0 0:3:1 1:217:1`, without the values that the `numbered` log lacks.

    The features are numbered without gaps, since xLearn sets memory aside for every number.
    """
    known = pa.Table.from_batches(numbered._batches()).drop_columns("click")
    table, first, features = pa.Table.from_batches(batches), 0, []
    for field, name in enumerate(known.column_names):
        values = known[name].drop_null().unique()
        numbers = pc.add(pc.index_in(table[name], values), first).cast("string")
        features.append(pc.binary_join_element_wise(str(field), numbers, "1", ":"))
        first += len(values)
    label = table["click"].cast("string")
    lines = pc.binary_join_element_wise(label, *features, " ", null_handling="skip")
    options = pa.csv.WriteOptions(include_header=False, quoting_style="none")
    pa.csv.write_csv(pa.table({"line": lines}), path, options)


def _prefix(column: int) -> str:
    rest, last = divmod(column, len(string.ascii_letters))
    return (_prefix(rest) if rest else "") + string.ascii_letters[last]


def _write_vw(batches: Batches, path: Path) -> None:
    """Write lines like `-1 | a3 b17 n68fd1e64`.

    Letters before each value keep the columns apart, in less text than a namespace for each.
    """
    options = pa.csv.WriteOptions(include_header=False, quoting_style="none")
    with path.open("wb") as file:
        for batch in batches:
            label = pc.if_else(pc.equal(batch["click"], 1), "1 |", "-1 |")
            columns = batch.drop_columns("click").columns
            features = [
                pc.binary_join_element_wise(_prefix(index), column.cast("string"), "")
                for index, column in enumerate(columns)
            ]
            lines = pc.binary_join_element_wise(label, *features, " ", null_handling="skip")
            pa.csv.write_csv(pa.record_batch({"line": lines}), file, options)
