import os
import pty
import subprocess
import sys

import pyarrow as pa
import pytest
from helpers import COMMAND, read_probabilities, read_rows, write
from sklearn.metrics import log_loss

LOG = "click,I1,I2,I3,note\n1,1,2,3,a b\n0,4,5,6,c\n"


def test_help_does_not_load_numba():
    command = [sys.executable, "-X", "importtime", "-m", "trenches", "train", "--help"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--help-all" in shown.stdout
    assert "numba" not in shown.stderr


def test_training_imports_no_library_that_it_does_not_need():
    command = [sys.executable, "-X", "importtime", "-m", "trenches", "train", write("a.csv", LOG)]
    shown = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in shown.splitlines()}
    assert "numba" in imported
    assert not imported & {"pandas.core", "scipy.linalg.blas", "rich", "pyarrow.parquet", "ray"}


def test_flags_override_the_config_and_an_exact_name_beats_a_pattern(cli):
    write("c.toml", 'l1 = 3\nl2 = 4\nbucket = ["i*"]\nnumeric = "I2"\ncross = [["I1", "note"]]')
    columns = cli("train", write("a.csv", LOG), "--config=c.toml", "--l1=5", "-om", "--json").json[
        "columns"
    ]
    assert [columns[name] for name in ("I1", "I2", "I3", "I1:note")] == [
        "bucket",
        "numeric",
        "bucket",
        "cross",
    ]
    settings = cli("inspect", "m", "--json").json["settings"]
    assert (settings["l1"], settings["l2"]) == (5, 4)


def test_the_summary_is_for_people(cli):
    shown = cli("train", write("a.csv", LOG), "--ignore=I3", "-om").out
    for expected in (
        "ignored      I3",
        "2 rows, 50.00% clicked",
        "always the mean  0.69315",
        "Saved m",
    ):
        assert expected in shown


def test_predict_keeps_columns_and_gives_a_row_for_each_row(cli):
    cli("train", write("a.csv", LOG), "--numeric=I1", "--l1=99", "-om")
    write("b.csv", 'id,note,I3,I2,I1\n007,"x, ""y""",1,1,1\n\n-5,z,1,1,oops\n')
    cli("predict", "m", "b.csv", "--keep=ID,no*", "--skip-bad-rows", "-o", "p.csv")
    assert read_rows("p.csv") == [
        {"id": "007", "note": 'x, "y"', "probability": "0.5"},
        {"id": "-5", "note": "z", "probability": ""},
    ]
    assert (
        "no column 'I1'" in cli("predict", "m", write("c.csv", "note,I3,I2\na,1,1\n"), status=1).err
    )


def test_users_text_stays_text(cli):
    values = ["=1+1", "\x1b[31mred", "New York: A|B", "two\nlines"]
    cli("train", write("a.csv", pa.table({"click": [1] * 4, "@x": values})), "--l1=0", "-om")
    assert "\x1b" not in cli("inspect", "m").out
    cli("export", "m", "--as=weights", "-o", "w.csv")
    assert {row["name"] for row in read_rows("w.csv")} == {
        "(prior)",
        "(intercept)",
        *(f"'@x={v}" for v in values),
    }
    cli("predict", "m", "a.csv", "--keep=@x", "-o", "p.csv")
    assert [row["'@x"] for row in read_rows("p.csv")] == ["'=1+1", *values[1:]]


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("predict m a.csv --window 5", "unrecognized"),
        ("import a.txt -o m --passes 2", "unrecognized"),
        ("signals scan a.csv --group user", "unrecognized"),
        ("serve m --threads 2", "unrecognized"),
        ("serve m --wait=30m", "--wait needs --learn"),
        ("serve m --max-pending 5", "--max-pending needs --learn"),
    ],
)
def test_a_flag_that_could_do_nothing_is_refused(cli, command, said):
    assert said in cli(*command.split(), status=2).err


def test_predict_into_a_closed_pipe_ends_quietly(cli, ads):
    cli("train", write("a.csv", ads.select(["click", "ad"])), "-om")
    cli("predict", "m", "a.csv")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "predict", "m", "a.csv"], **pipes) as run:
        assert run.stdout.readline() == b"probability\n"
        run.stdout.close()
        assert run.stderr.read() == b""
    assert run.returncode == 0


def test_a_terminal_gets_a_bar(ads):
    screen, terminal = pty.openpty()
    command = [*COMMAND, "train", write("a.csv", ads), "--passes=100"]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(
        command, stderr=terminal, stdout=subprocess.DEVNULL, env=environment
    ) as run:
        os.close(terminal)
        shown = b""
        while b"window LogLoss" not in shown:
            shown += os.read(screen, 4096)
        run.terminate()
    os.close(screen)
    assert all(part in shown.decode() for part in ("━", "rows/s", "left"))


@pytest.mark.parametrize(("shape", "name"), [("ads", "a.csv"), ("criteo", "a.parquet")])
def test_a_model_learns_a_simulated_log_but_cannot_beat_its_truth(cli, shape, name):
    cli("simulate", "-o", name, "--rows=50000", f"--shape={shape}", "--truth=t.csv")
    roles = ["--time=time", "--query=query_id"] if shape == "ads" else ["--bucket=I*"]
    summary = cli("train", name, *roles, "--json", "-om").json
    cli("predict", "m", name, "--keep=click", "-o", "p.csv")
    best = log_loss(read_probabilities("p.csv", "click"), read_probabilities("t.csv"))
    assert best < summary["variants"]["default"]["log_loss"] < summary["baseline_log_loss"]
