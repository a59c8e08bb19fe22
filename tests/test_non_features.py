"""Columns that are left out or given a role with no setting, and names that no row has."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from helpers import COMMAND, write

import trenches

RANDOM = np.random.default_rng(0)
ROWS = np.arange(2000)
CLICKS = (RANDOM.random(2000) < 0.2).astype(int)
LOG = {"click": CLICKS, "ad": ROWS % 7}
TIMES = 1_700_000_000 + 100 * ROWS
DAYS = TIMES.astype("datetime64[s]").astype("datetime64[D]")
IDS = [f"r{row}" for row in ROWS]


@pytest.mark.parametrize(
    ("name", "values", "taken"),
    [
        ("dwell", pa.array(ROWS / 7, mask=CLICKS == 0), "ignored"),
        ("bought", CLICKS * (ROWS % 3 == 0), "ignored"),
        ("cart", [["a"] * click for click in CLICKS], "ignored"),
        ("id", IDS, "ignored"),
        ("id", ROWS, "ignored"),
        ("x", DAYS, "ignored"),
        ("date", RANDOM.permutation(DAYS).astype(str), "ignored"),
        ("time", TIMES, "time"),
        ("Event Time", TIMES.astype("datetime64[s]"), "time"),
        ("ts", TIMES.astype("datetime64[s]").astype(str), "time"),
        ("time", ROWS % 24, "categorical"),
        ("released", RANDOM.permutation(DAYS).astype(str), "categorical"),
        ("user_id", IDS, "categorical"),
    ],
)
def test_how_a_column_is_taken(name, values, taken):
    log = pa.table(LOG | {name: values})
    model, plain = trenches.Model(), trenches.Model()
    summary = model.learn(log)
    assert summary.columns[name] == taken
    if taken != "categorical":
        assert any(repr(name) in note for note in summary.notes)
        plain.learn(LOG)
        assert model.predict(LOG).tolist() == plain.predict(LOG).tolist()
    assert trenches.Model(categorical=[name]).learn(log).columns[name] not in ("ignored", "time")


def test_few_rows_the_only_feature_and_a_crossed_column_stay():
    log = pa.table(LOG | {"id": IDS})
    assert trenches.Model().learn(log[:999]).columns["id"] == "categorical"
    assert trenches.Model().learn(log.drop_columns("ad")).columns["id"] == "categorical"
    assert trenches.Model(cross=["id:ad"]).learn(log).columns["id"] == "categorical"
    assert trenches.Model(auto=True).learn(log).columns["id"] == "ignored"


def test_a_column_that_starts_late_is_left_out_and_crosses_keep_their_parts():
    log = pa.table(LOG | {"b": ROWS % 3, "after": pa.array(ROWS / 7, mask=CLICKS == 0)})
    early = log.set_column(3, "after", pa.nulls(2000, pa.float64()))
    model, plain = trenches.Model(cross=["ad:b"]), trenches.Model(cross=["ad:b"], ignore=["after"])
    whole = pa.concat_tables([early] * 6 + [log])
    assert model.learn(whole).columns == plain.learn(whole).columns
    assert model.predict(log).tolist() == plain.predict(log).tolist()


@pytest.mark.parametrize(
    "times", [None, ["soon", "", "2024-01-01", "9"] * 500, ["01/02/2024"] * 2000]
)
def test_a_time_that_was_found_fails_no_later_input(cli, times):
    cli("train", write("a.csv", pa.table(LOG | {"time": TIMES})), "-om")
    write("b.csv", pa.table(LOG | ({"time": times} if times else {})))
    cli("evaluate", "m", "b.csv")
    cli("predict", "m", "b.csv")
    assert cli("train", "b.csv", "--resume", "m", "--json").json["rows"] == 2000


def test_resuming_and_amending_keep_what_was_found(cli):
    log = pa.table(LOG | {"time": TIMES, "id": IDS})
    cli("train", write("a.csv", log), "-om")
    cli("train", write("b.csv", log[::-1]), "--resume", "m", "--ignore", "id", "--time", "time")
    write("c.csv", log.append_column("request", [IDS]).append_column("size", [ROWS % 3]))
    columns = cli("train", "c.csv", "--resume", "m", "--amend", "--json").json["columns"]
    expected = {"time": "time", "id": "ignored", "request": "ignored", "size": "categorical"}
    assert columns.items() >= expected.items()
    arguments = "--resume", "m", "--amend", "--relearn", "--categorical", "id,time", "--json"
    columns = cli("train", "c.csv", *arguments).json["columns"]
    assert columns["id"] == columns["time"] == "categorical"


def test_a_renamed_impressions_column(cli):
    counts = {"clicks": [0, 1, 1], "ad": ["a", "b", "c"]}
    cli("train", write("a.csv", pa.table(counts | {"n": [9, 8, 7]})), "--impressions", "n", "-om")
    write("b.csv", pa.table(counts | {"total": [7, 8, 9]}))
    for arguments in ["train", "b.csv", "--resume", "m"], ["evaluate", "m", "b.csv"]:
        assert "If one of 'total' holds the counts" in cli(*arguments, status=1).err
    cli("train", write("c.csv", pa.table(counts)), "--resume", "m")


def json_lines(rows):
    return "".join(json.dumps({"click": int(n % 3 == 0), "user": n % 5}) + "\n" for n in rows)


@pytest.mark.parametrize("flag", ["--ignore=usr", "--cross=usr:user", "--ignore=zip*"])
@pytest.mark.parametrize(
    ("name", "text", "last"),
    [
        ("a.jsonl", json_lines(range(12_000)), '{"click": 1, "usr": 1, "zip": 1}\n'),
        ("a.vw", "1 |user a\n0 |user a\n" * 100_000, "1 |usr a |zip b\n"),
    ],
    ids=["jsonl", "vw"],
)
def test_a_name_that_no_row_has(cli, name, text, last, flag):
    assert "no row has the" in cli("train", write(name, text), flag, "-om", status=2).err
    assert not Path("m").exists()
    cli("train", name, "-om")
    before = Path("m").read_bytes()
    for data in [], [name, "--relearn"]:
        assert "none of the" in cli("train", *data, "--resume", "m", "--amend", flag, status=2).err
    assert Path("m").read_bytes() == before
    cli("train", write("late" + name, text + last), flag)
    cli("train", "late" + name, "--resume", "m", "--amend", "--relearn", flag)


def test_a_mistyped_name_on_a_stream():
    command = [*COMMAND, "train", "-", "--format", "jsonl", "--ignore", "usr", "-om"]
    done = subprocess.run(command, input=json_lines(range(50)), text=True, capture_output=True)
    assert done.returncode == 2 and "Did you mean 'user'?" in done.stderr
    assert not Path("m").exists()
