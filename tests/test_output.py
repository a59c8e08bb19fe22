import os
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from helpers import COMMAND, write

from trenches.output.floats import float_lines
from trenches.output.progress import fitted
from trenches.output.tables import table_writer

PARTS = ["1.23M rows", "1.05M rows/s", "45% 00:12 left", "window LogLoss 0.4712"]
SHORT = ["1.23M rows", "1.05M/s", "45% 00:12 left", "LogLoss 0.4712"]


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1"])
def test_standard_output_by_name_is_added_to(cli, name):
    cli("train", write("a.csv", "click,ad\n1,a\n0,b\n"), "-o", "m")
    with write("out", "before\n").open("ab") as out:
        subprocess.run([*COMMAND, "predict", "m", "a.csv", "-o", name], stdout=out, check=True)
        out.write(b"after\n")
    assert Path("out").read_text() == f"before\n{cli('predict', 'm', 'a.csv').out}after\n"


def test_the_bar_gives_way_to_the_figures():
    assert fitted(PARTS, 99) == ("  ".join(PARTS), 35)
    assert fitted(PARTS, 79) == ("  ".join(SHORT), 27)
    assert fitted(PARTS, 44) == ("  ".join(SHORT[1:]), 0)


@pytest.fixture
def model(cli):
    cli("train", write("log.csv", "click,a\n" + "1,x\n0,y\n" * 400), "-o", "m")
    return Path("m").read_bytes()


@pytest.mark.parametrize(("closed", "status"), [("stderr", 0), ("stdout", 141)])
def test_a_closed_pipe_neither_costs_the_model_nor_passes_for_success(model, closed, status):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*COMMAND, "train", "log.csv", "-o", "new", "--progress-every=100"]
    assert subprocess.run(command, **{closed: writer}).returncode == status
    os.close(writer)
    assert Path("new").read_bytes() == model


def test_floats_are_written_as_arrow_writes_them():
    rng, edges = np.random.default_rng(0), np.append(2.0 ** np.arange(-19, 4), 0.1 ** np.arange(7))
    values = np.concatenate(
        [
            10 ** rng.uniform(-6, 1, 100_000),
            rng.integers(1, 10**4, 10_000) / 10.0 ** rng.integers(3, 7, 10_000),
            rng.integers(1, 2**20, 50_000) / 2.0 ** rng.integers(17, 26, 50_000),  # Some are ties.
            *(np.nextafter(edges, towards) for towards in (0, edges, 99)),
        ]
    )
    values = pa.array(values[values >= 1e-6])
    expected = [f"{text}\n" for text in values.cast(pa.string()).to_pylist()]
    assert float_lines([values], ",").to_pylist() == expected


@pytest.mark.parametrize("odd", [0.5, None, 0.0, -1.5, 9e-7, 10.0, float("inf")])
def test_batches_encoded_on_several_threads_are_written_in_order(odd):
    expected = ["id,p,q"]
    with table_writer(Path("out.csv"), threads=3) as write_batch:
        for number, rows in enumerate([50_000, 5000, 3, 0, 20_000, 5000]):
            floats = pa.array([0.25, odd, 1.0] * rows, pa.float64())
            write_batch(
                pa.record_batch({"id": np.full(3 * rows, number), "p": floats, "q": floats})
            )
            texts = floats.cast(pa.string()).fill_null("").to_pylist()
            expected += [f"{number},{text},{text}" for text in texts]
    assert Path("out.csv").read_text().splitlines() == expected
