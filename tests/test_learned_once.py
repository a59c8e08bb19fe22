"""Rows that come twice, to learn from or to judge by."""

import gzip
import json
import shutil
import subprocess
from pathlib import Path

import pyarrow as pa
import pytest
from conftest import simulated
from helpers import COMMAND, may_warn, weights_of, write
from requirements import peer

import trenches
from trenches.jobs.resume import resumption

COLUMNS = ["click", "country", "device", "topic", "ad"]


@pytest.fixture
def log(ads):
    return ads[:3000].select(COLUMNS)


def zipped(path):
    return write(f"{path}.gz", gzip.compress(Path(path).read_bytes()))


def mended(log, row):
    clicks = log["click"].to_pylist()
    clicks[row] = 1 - clicks[row]
    return log.set_column(0, "click", pa.array(clicks))


TWICE = {
    "one name": lambda log: [write("a.csv", log), "./a.csv"],
    "in a folder": lambda log: [zipped(write("d/a.csv", log)).parent],
    "converted": lambda log: [write("a.csv", log), write("b.parquet", log)],
    "grown": lambda log: [write("a.csv", log[:20]), write("b.csv", log)],
    "merged": lambda log: [
        *(write(f"{n}.csv", log[n : n + 1000]) for n in (0, 1000, 2000)),
        write("all.csv", log),
    ],
    "split": lambda log: [write("a.csv", log), write("b.csv", log[:99]), write("c.csv", log[99:])],
}


@pytest.mark.parametrize("how", TWICE)
@may_warn("already learned")
def test_copies_in_one_run_are_learned_once(cli, log, how):
    files = TWICE[how](log)
    cli("train", write("once.csv", log), "-o=once")
    assert cli("train", *files, "-o=m", "--json").json["rows"] == len(log)
    assert weights_of("m") == weights_of("once")
    assert cli("train", *files, "--resume=m", "--json").json["rows"] == 0
    assert trenches.Model().learn(files).rows == len(log)
    assert cli("train", *files, "--relearn", "--json").json["rows"] > len(log)


@pytest.mark.long
def test_workers_learn_copies_once_and_remember_the_rows(cli, log):
    peer("ray")
    zipped(write("d/a.csv", log[:2000]))
    command = [*COMMAND, "train", "d", "d/a.csv", "--workers=2", "-o=m", "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["rows"] == 2000
    write("mended.csv", mended(log, 3))
    assert "--relearn" in cli("train", "mended.csv", "--resume=m", "--workers=2", status=1).err
    assert cli("train", write("grown.parquet", log), "--resume=m", "--json").json["rows"] == 1000


def test_copies_are_found_among_many_files(cli, log, monkeypatch):
    monkeypatch.setattr(resumption, "_FEW_FILES", 2)
    parts = [write(f"d/{n}.csv", log[n : n + 30]) for n in range(0, 300, 30)]
    zipped(parts[3])
    shutil.copy(parts[5], "d/copy.csv")
    assert cli("train", "d", "--json").json["rows"] == 300


@pytest.mark.parametrize("row", [0, 30, 700])
@pytest.mark.parametrize("name", ["day.parquet", "fixed.csv"])
def test_mended_labels_stop_the_run(cli, log, name, row):
    cli("train", write("day.parquet", log), "-o=m")
    before = Path("m").read_bytes()
    write(name, mended(log, row))
    assert "--relearn" in cli("train", name, "--resume=m", status=1).err
    assert Path("m").read_bytes() == before
    with pytest.raises(trenches.DataError, match="relearn=True"):
        trenches.Model().learn([write("first.csv", log), name])
    assert cli("train", name, "--resume=m", "--relearn", "--json").json["rows"] == len(log)
    write(name, pa.concat_tables([mended(log, row), log[100:200]]))
    assert cli("train", name, "--resume=m", "--json").json["rows"] == 100


def test_mended_labels_in_sparse_text_stop_the_run(cli):
    rows = "".join(f"{n % 3 // 2} |ad a{n}\n" for n in range(99))
    cli("train", write("a.vw", rows), "-o=m")
    assert "--relearn" in cli("train", write("a.vw", "1" + rows[1:]), "--resume=m", status=1).err


@pytest.mark.parametrize("rows", [3, 100])
@pytest.mark.parametrize("name", ["log.csv", "other.csv"])
def test_a_line_cut_in_its_last_cell_is_learned_once(cli, rows, name):
    start = "click,ad\n" + "".join(f"{n % 2},a{n % 40}\n" for n in range(rows))
    cli("train", write("log.csv", start + "1,la"), "-o=m")
    resumed = cli("train", write(name, start + "1,late\n0,b\n"), "--resume=m", "--json")
    is_known = name == "log.csv" or rows > 16
    assert resumed.json["rows"] == (1 if is_known else rows + 2)


@pytest.mark.long
@may_warn("already learned", "new to the model", "too few to correct")
def test_ordinary_days_are_learned_whole_and_judged_by():
    model = trenches.Model()
    for seed in range(20):
        day = simulated("ads", 1200, seed).select(COLUMNS[: 2 + seed % 4])
        for missing in COLUMNS[2 + seed % 4 :]:
            day = day.append_column(missing, pa.repeat("x", len(day)))
        if seed:
            model.calibrate(day)
        assert model.learn(write("today.parquet", day[:500])).rows == 500
        assert model.learn(write("today.parquet", day[:900])).rows == 400
        assert model.learn([write("b.csv", day[900:999]), write("c.csv", day[999:])]).rows == 300


def test_days_that_begin_with_many_equal_rows_are_not_taken_for_one(cli):
    for day, clicks in enumerate([5, 9]):
        write(f"d/{day}.csv", "click,ad\n" + "0,a\n" * 90 + "1,a\n" * clicks + "0,b\n" * 20)
    assert cli("train", "d", "--json").json["rows"] == 234


FORMS = {
    "the file": lambda log: "a.csv",
    "compressed": lambda log: zipped("a.csv"),
    "converted": lambda log: write("b.parquet", log),
    "its start": lambda log: write("b.csv", log[:1500]),
}


@pytest.mark.parametrize("form", FORMS)
def test_measuring_on_learned_rows_brings_a_warning(cli, log, form):
    cli("train", write("a.csv", log), "-o=m")
    for command in "evaluate", "importance":
        assert "has learned" in cli(command, "m", FORMS[form](log)).err
        assert "has learned" not in cli(command, "m", FORMS[form](log), "--allow=learned").err


@pytest.mark.parametrize("form", FORMS)
def test_calibrating_on_learned_rows_stops(cli, log, form):
    cli("train", write("a.csv", log), "-o=m")
    before = Path("m").read_bytes()
    assert "--allow learned" in cli("calibrate", "m", FORMS[form](log), "-o=m", status=1).err
    assert Path("m").read_bytes() == before
    cli("calibrate", "m", FORMS[form](log), "-o=m", "--allow=learned")


def test_a_cut_line_is_learned_once_when_bad_rows_are_skipped(cli):
    cli("train", write("a.csv", "click,ad\n0,a\n1,la"), "-o=m", "--skip-bad-rows")
    write("a.csv", "click,ad\n0,a\n1,late\n0,b\n")
    assert cli("train", "a.csv", "--resume=m", "--json").json["rows"] == 1


def test_a_model_knows_the_frames_that_it_has_learned(ads, log):
    model = trenches.Model()
    assert model.learn(log.to_pandas()).rows == model.learn(log).rows == len(log)
    model.save("m")
    for rows in log, write("a.csv", log):
        with pytest.warns(trenches.TrenchesWarning, match="has learned"):
            trenches.load("m").evaluate(rows)
    assert not any("learned" in each for each in model.evaluate(ads[3000:6000]).warnings)


def test_a_frame_that_was_shuffled_is_known_as_it_was_given(log):
    model, rows = trenches.Model(), log.sort_by("click")
    model.learn(rows)
    with pytest.raises(trenches.DataError, match="has learned the table"):
        model.calibrate(rows)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
@pytest.mark.parametrize("versions", [[1900], [1200, 1900]], ids=str)
@pytest.mark.parametrize("place", [1500, 1899])
def test_rows_put_in_among_learned_ones_stop_the_run(cli, log, name, versions, place):
    for rows in versions:
        cli("train", write(name, log[:rows]), "-o=m" if rows == versions[0] else "--resume=m")
    grown = pa.concat_tables([log[:place], log[2900:], log[place:2900]])
    write(name, pa.concat_tables([grown[:1899], mended(log, 1899)[1899:]]))
    assert "learned twice" in cli("train", name, "--resume=m", status=1).err
