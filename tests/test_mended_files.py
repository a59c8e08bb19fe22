"""Resuming on a file that has changed since the model stopped in it."""

import gzip
import json

import pyarrow as pa
import pytest
from helpers import weights_of, write

ROWS = [(str(i % 3 // 2), f"ad{i}") for i in range(30)]
BAD = [*ROWS[:25], ("2", "oops"), *ROWS[26:]]


@pytest.fixture(autouse=True)
def _stops_only_at_the_bad_row(monkeypatch):
    """The bad row stands for any failure after a checkpoint, so it must not be found beforehand."""
    monkeypatch.setattr("trenches.jobs.training.survey", lambda *_: None)


def save(name, rows):
    if name.endswith("parquet"):
        return write(name, pa.table(list(zip(*rows, strict=True)), names=["click", "ad"]))
    if name.endswith("jsonl"):
        return write(name, "".join(json.dumps({"click": y, "ad": x}) + "\n" for y, x in rows))
    if name.endswith("vw"):
        return write(name, "".join(f"{y} |ad {x}\n" for y, x in rows))
    text = "".join(f"{y},{x}\n" for y, x in [("click", "ad"), *rows]).encode()
    return write(name, gzip.compress(text) if name.endswith("gz") else text)


def stop_in(cli, name):
    cli("train", save(name, BAD), "-o", "m", "--l1=0", "--checkpoint-every=10", status=1)


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.parquet", "a.jsonl", "a.vw", "d/k=1/a"])
def test_a_mended_file_goes_on_from_where_it_stopped(cli, name):
    given = name.split("/")[0]
    save(name, BAD)
    cli("train", given, "-o", "m", "--l1=0", "--checkpoint-every=10", status=1)
    save(name, ROWS)
    resumed = cli("train", given, "--resume=m", "--json")
    assert resumed.json["rows"] == 10
    assert "has changed: skipping the first 20 rows" in resumed.err
    cli("train", given, "-o", "whole", "--l1=0")
    assert weights_of("m") == weights_of("whole")
    assert [each["finished"] for each in cli("inspect", "m", "--json").json["files"]] == [True]


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
@pytest.mark.parametrize("rows", [ROWS[:17] + ROWS[18:], ROWS[::-1], ROWS[:18]])
def test_a_change_among_the_learned_rows_is_refused(cli, name, rows):
    stop_in(cli, name)
    before = weights_of("m")
    assert "have changed since" in cli("train", save(name, rows), "--resume=m", status=1).err
    assert weights_of("m") == before
    assert cli("train", name, "--resume=m", "--relearn", "--json").json["rows"] == len(rows)


def test_a_file_that_grew_and_was_then_mended(cli):
    cli("train", save("a.csv", ROWS[:5]), "-o", "m")
    cli("train", save("a.csv", BAD), "--resume=m", "--checkpoint-every=10", status=1)
    assert cli("train", save("a.csv", ROWS), "--resume=m", "--json").json["rows"] == 5


def test_a_finished_file_that_was_replaced_is_new_and_says_so(cli):
    cli("train", save("a.csv", ROWS), "-o", "m")
    resumed = cli("train", save("a.csv", ROWS[::-1]), "--resume=m", "--json")
    assert resumed.json["rows"] == 30
    assert "taken as new" in resumed.err
