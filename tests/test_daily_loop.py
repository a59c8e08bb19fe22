"""What goes wrong when a model learns day after day, and the manual's page on that loop."""

import gzip
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from helpers import COMMAND, may_warn, read_rows, weights_of, write
from requirements import peer
from servers import until

import trenches
from trenches.jobs import column_shifts
from trenches.readers import tables
from trenches.state.file import model_file

COLUMNS = ["click", "country", "device", "topic", "ad"]


@pytest.fixture
def log(ads):
    return ads[:9000].select(COLUMNS)


@pytest.mark.long
def test_the_manuals_loop_runs_and_runs_twice(ads):
    peer("duckdb")
    times = np.datetime64("2025-01-06", "s") + np.arange(len(ads)) * 7
    shown = ads.drop_columns(["click", "time"]).append_column("time", pa.array(times))
    shown = shown.append_column("id", pa.array(range(len(ads))))
    for day in "2025-01-06", "2025-01-07", "2025-01-08":
        write(f"impressions/{day}.csv", shown.filter(times.astype("M8[D]") == np.datetime64(day)))
    write("clicks/all.csv", shown.filter(pc.equal(ads["click"], 1)).select(["id", "time"]))
    page = (Path(__file__).parents[1] / "docs" / "daily.md").read_text()
    first, script, morning, amendment = re.findall(r"```bash\n(.*?)```", page, re.S)
    write("daily.sh", script)
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}

    def digests_after(commands):
        done = subprocess.run(["bash", "-ec", commands], env=os.environ | path, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        assert b"Most clicks" not in done.stderr and b"spelled" not in done.stderr
        return [model_file.digest_of(Path(name)) for name in ("ctr.model", "live.model")]

    found = list(map(digests_after, [first, morning, morning, amendment, amendment]))
    assert digests_after(first) == found[4]
    assert found[0][1] != found[1][1] and found[1] == found[2] and found[3] == found[4]
    assert all(before != after for before, after in zip(found[2], found[3], strict=True))


def test_an_empty_column_is_named_with_both_shares(cli, log):
    cli("train", write("first.csv", log[:6000]), "-o", "m")
    cli("export", "m", "-o", "serving")
    write("usual.csv", log[6000:])
    write("empty.csv", log[6000:].set_column(3, "topic", pa.nulls(3000, pa.string())))
    said = "empty.csv: column 'topic' is missing in 100% of the rows, against 0% in training"
    for command in ["predict", "serving"], ["evaluate", "m"], ["train", "--resume=m", "-o", "n"]:
        assert "warning" not in cli(*command, "usual.csv").err
        assert said in cli(*command, "usual.csv", "empty.csv").err
    with pytest.warns(trenches.TrenchesWarning, match="Every column is missing"):
        trenches.load("m").predict_one({})
    with pytest.warns(trenches.TrenchesWarning, match="missing in 100%"):
        trenches.load("m").predict([{"ad": None}])


def test_a_column_that_goes_empty_late_in_a_file_is_named(cli, ads, monkeypatch):
    monkeypatch.setattr(column_shifts, "_FIRST_ROWS", 1000)
    monkeypatch.setattr(tables, "CELLS_IN_BLOCK", 2**12)
    log = ads.select(COLUMNS)
    cli("train", write("first.csv", log[:6000]), "-o", "m")
    topics = pa.array(log[6000:12_000]["topic"].to_pylist() + [None] * 6000)
    write("later.parquet", log[6000:18_000].set_column(3, "topic", topics))
    assert re.search("'topic' is missing in (49|50|51)%", cli("predict", "m", "later.parquet").err)


def test_a_namespace_that_goes_empty_is_named(cli):
    lines = [f"{n % 2 * 2 - 1} |ad a{n % 9} |site s{n % 5}" for n in range(600)]
    cli("train", write("a.vw", "\n".join(lines)), "-o", "m")
    assert "warning" not in cli("predict", "m", "a.vw").err
    write("b.vw", "\n".join(line.split(" |site")[0] for line in lines))
    assert "'site' is missing in 100%" in cli("predict", "m", "b.vw").err


def test_a_column_that_is_spelled_anew_is_named(cli, log):
    cli("train", write("first.csv", log[:6000]), "-o", "m")
    old = log[6000:]["topic"].to_pylist()
    partly = [topic if number % 3 == 0 else f"new {topic}" for number, topic in enumerate(old)]
    write("partly.csv", log[6000:].set_column(3, "topic", pa.array(partly)))
    for command in ["predict", "m"], ["train", "--resume=m", "-o", "n"]:
        assert (
            "'topic' has values that are new to the model: 67%, against 0%"
            in cli(*command, "partly.csv").err
        )


def test_ids_are_not_taken_for_a_change_of_spelling(cli, log):
    log = log.append_column("id", pa.array(range(len(log))))
    cli("train", write("first.csv", log[:6000]), "-o", "m", "--categorical", "id")
    said = cli("predict", "m", write("later.csv", log[6000:])).err
    assert "in 'id'. Most were new in training too" in said and "spelled" not in said


@pytest.mark.parametrize("day", ["2024-03-0{}", "2024030{}", "0{}.03.2024", "2024-03-0{} 10:00:00"])
def test_a_column_of_dates_is_named(cli, log, day):
    for number in 1, 2:
        write(f"days/day={day.format(number)}/part.csv", log[600 * number : 600 * number + 600])
    assert "Column 'day' is left out: it holds dates" in cli("train", "days").err
    assert "warning" not in cli("train", "days", "--ignore", "day,ad").err


@pytest.mark.parametrize("values", [lambda n: 1, lambda n: n + 0.5, lambda n: "yes"])
def test_a_column_that_is_set_on_some_clicks_alone_is_a_leak(cli, values):
    rows = [f"{int(n % 5 == 0)},a{n % 7},{values(n) if n % 15 == 0 else 0}\n" for n in range(1000)]
    said = cli("train", write("log.csv", "click,ad,purchase\n" + "".join(rows))).err
    assert "'purchase' is left out: it is set only on clicked" in said and "'ad'" not in said


def zipped(name, table):
    return write(name, gzip.compress(write("plain.csv", table).read_bytes()))


REPACKED = {
    "compressed": lambda log: [
        zipped("other.csv.gz", log[:3000]),
        zipped("more.csv.gz", log[3000:]),
    ],
    "as Parquet, with its columns moved": lambda log: [
        write("all.parquet", log.select(COLUMNS[::-1]))
    ],
    "grown and renamed": lambda log: [write("renamed.csv", log[3000:])],
    "split": lambda log: [write(f"parts/{n}.csv", log[n : n + 1300]) for n in range(0, 9000, 1300)],
}


@pytest.mark.parametrize("how", REPACKED)
def test_the_same_rows_are_learned_once(cli, log, how):
    cli("train", write("a.csv", log[:3000]), write("b.csv", log[3000:5000]), "-o", "m")
    files = REPACKED[how](log)
    assert cli("train", *files, "--resume=m", "--json").json["rows"] == 4000
    assert cli("train", *files, "--resume=m", "--json").json["rows"] == 0
    cli("train", write("whole.csv", log), "-o", "whole")
    assert weights_of("m") == weights_of("whole")


def test_rows_that_may_be_repeats_stop_the_run(cli, ads):
    log = ads[:2000].select([*COLUMNS, "time"])
    cli(
        "train",
        write("days/day=1/first.csv", log).parents[1],
        "-o",
        "m",
        "--time=time",
        "--ignore=day",
    )
    Path("days/day=1/first.csv").unlink()
    write("days/day=1/second.csv", log.take(np.arange(2000)[::-1]))
    assert "has been written again" in cli("train", "days", "--resume=m", status=1).err
    cli("train", "days", "--resume=m", "-o", "n", "--relearn")
    write(
        "edited.csv",
        pa.concat_tables([log[:500], log[501:], log[:9]]).append_column("day", pa.repeat(1, 2008)),
    )
    assert "other labels or rows follow" in cli("train", "edited.csv", "--resume=m", status=1).err


@pytest.mark.parametrize("rows", [3, 100])
def test_a_half_written_line_is_read_when_it_is_whole(cli, rows):
    start = "click,ad,site\n" + "".join(f"{n % 2},a{n},s\n" for n in range(rows))
    cli("train", write("log.csv", start + "1,la"), "-o", "m", "--skip-bad-rows", "--l1=0")
    assert (
        cli("train", write("log.csv", start + "1,late,s\n0,b,s"), "--resume=m", "--json").json[
            "rows"
        ]
        == 2
    )
    assert "ad=late" in weights_of("m")
    assert (
        cli(
            "train", write("log.csv", start + "1,late,s\n0,b,s\n1,c,s\n"), "--resume=m", "--json"
        ).json["rows"]
        == 1
    )


@may_warn("already learned")
def test_a_file_cut_short_while_it_is_read_is_not_recorded_as_learned(ads, monkeypatch):
    monkeypatch.setattr(tables, "CELLS_IN_BLOCK", 2**14)
    path, model = write("log.csv", ads), trenches.Model(ignore="time,query_id")
    whole, learn = path.read_bytes(), trenches.jobs.training.learn_batch

    def cutting(*arguments):
        os.truncate(path, len(whole) - 50_000)
        return learn(*arguments)

    with (
        monkeypatch.context() as patch,
        pytest.raises(trenches.DataError, match="while it was being read"),
    ):
        patch.setattr(trenches.jobs.training, "learn_batch", cutting)
        model.learn(path, threads=1)
    learned = model._state.history.rows
    assert 0 < learned == len(ads) - model.learn(write("log.csv", whole)).rows


def test_a_second_resume_is_refused_while_the_first_runs(cli, log):
    cli("train", write("a.csv", log[:3000]), "-o", "m")
    first = subprocess.Popen([*COMMAND, "train", "-", "--resume=m"], stdin=subprocess.PIPE)
    try:
        until(Path(".m.lock").exists)
        assert (
            "another run is updating it"
            in cli("train", write("c.csv", log[6000:]), "--resume=m", status=1).err
        )
        with pytest.raises(trenches.TrenchesError, match="another run is updating it"):
            trenches.load("m", amend=True, ignore="ad").save("m")
        first.communicate(write("b.csv", log[3000:6000]).read_bytes(), 120)
    finally:
        first.kill()
    cli("train", "c.csv", "--resume=m")
    assert cli("inspect", "m", "--json").json["rows"] == 9000


def test_open_windows_are_left_for_the_next_join(cli):
    peer("duckdb")
    write("shown.csv", "id,time\na,1000000000\nb,1000000100\nc,1000001000\nd,1000001900\n")
    write("clicks.csv", "id,time\nb,1000000200\nc,1000001100\nx,1000001900\n")
    command = (
        "join",
        "shown.csv",
        "clicks.csv",
        "-o",
        "out.csv",
        "--on=id",
        "--time=time",
        "--closed-only",
    )
    counts = cli(*command, "--json").json
    assert (counts["impressions"], counts["clicked"], counts["open_windows"]) == (2, 1, 2)
    assert [(row["id"], row["click"]) for row in read_rows("out.csv")] == [("a", "0"), ("b", "1")]
    assert "No impression's wait is over" in cli(*command, "--wait=1h", status=1).err
