import collections
import contextlib
import gzip
import json
import random
import signal
import subprocess
import sys
import tempfile
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import COMMAND, learned, read_rows, write

from trenches.join import database

KEYS = ["--on", "id", "--time", "time"]


@pytest.fixture(autouse=True)
def _leaves_no_temporary_files(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield
    assert not list(folder.iterdir())


@pytest.fixture
def join(cli):
    def call(impressions, clicks, *flags, output="out.csv", status=0, closed=False):
        flags = flags if closed else ("--no-closed-only", *flags)
        logs = [
            log if isinstance(log, Path) else write(name, log)
            for name, log in (("shown.csv", impressions), ("clicks.csv", clicks))
        ]
        return cli("join", *logs, "-o", output, *KEYS, "--json", *flags, status=status)

    return call


def plain_join(impressions, clicks, wait, remember, closed):
    """The rules as the documentation words them, on lists of (id, time)."""
    kept, counts = [], collections.Counter()
    for place, (name, time) in sorted(enumerate(impressions), key=lambda each: each[1][1]):
        if any(n == name and time - t <= remember for _, n, t in kept):
            counts["repeated_impressions"] += 1
        else:
            kept.append((place, name, time))
    answered, clicked, lone = set(), set(), []
    for name, time in sorted(clicks, key=lambda each: each[1]):
        before = [(p, t) for p, n, t in kept if n == name and 0 <= time - t <= remember]
        after = [(p, t) for p, n, t in kept if n == name and 0 < t - time <= remember]
        if not before and any(n == name and time - t <= remember for n, t in lone):
            counts["repeated_clicks"] += 1
        elif before or after:
            place, shown = (before or after)[0]
            if place in answered:
                counts["repeated_clicks"] += 1
            elif time - shown > wait:
                counts["late_clicks"] += 1
            else:
                clicked.add(place)
            answered.add(place)
        else:
            counts["orphan_clicks"] += 1
            lone.append((name, time))
    still_open = {p for p, _, t in kept if t + wait > max(time for _, time in clicks)}
    counts["open_windows"] = len(still_open if closed else still_open - clicked)
    if closed:
        kept, clicked = [each for each in kept if each[0] not in still_open], clicked - still_open
    counts.update(impressions=len(kept), clicked=len(clicked))
    return [(place, int(place in clicked)) for place, _, _ in kept], counts


@pytest.mark.parametrize("seed", range(12))
def test_agrees_with_plain_python(join, monkeypatch, seed):
    monkeypatch.setattr(database, "ROWS_IN_BATCH", 37)  # An id's events straddle batches.
    draw = random.Random(seed)
    wait = draw.choice([0, 2, 5])
    remember, ids = wait + draw.choice([0, 3, 10]), draw.choice([5, 30, 100])
    shown, clicks = (
        [(draw.randrange(ids), draw.randrange(80)) for _ in range(rows)] for rows in (400, 250)
    )
    found = join(
        "id,time,place\n"
        + "".join(f"{n},{1.7e9 + t / 10},{p}\n" for p, (n, t) in enumerate(shown)),
        "time,id\n" + "".join(f"{1_700_000_000_000 + t * 100},{n}\n" for n, t in clicks),
        f"--wait={wait * 100}ms",
        f"--remember={remember * 100}ms",
        closed=seed % 2,
    ).json
    rows, counts = plain_join(shown, clicks, wait, remember, seed % 2)
    assert [(int(row["place"]), int(row["click"])) for row in read_rows("out.csv")] == rows
    assert collections.Counter(found) == counts + collections.Counter(rows=len(rows))


def test_edges_of_the_windows(join):
    shown = "id,time\nedge,100\nlate,100\nearly,100\ntoo early,100\nedge,160\nedge,161\nlast,195\n"
    clicks = "id,time\nedge,110\nedge,110\nlate,110.000001\nearly,40\ntoo early,39\nnone,200\n"
    outcome = join(shown, clicks, "--wait=10s", "--remember=1m")
    assert Path("out.csv").read_text().splitlines() == [
        *("id,time,click", "edge,100,1", "late,100,0", "early,100,1", "too early,100,0"),
        *("edge,161,0", "last,195,0"),
    ]
    assert outcome.json == {
        **{
            "rows": 6,
            "impressions": 6,
            "clicked": 2,
            "repeated_impressions": 1,
            "repeated_clicks": 1,
        },
        **{"late_clicks": 1, "orphan_clicks": 2, "open_windows": 1, "skipped_rows": 0},
    }
    assert "does not cover their wait: 1." in outcome.err


def test_cells_stay_as_they_were_and_ids_compare_as_values(join):
    header = ',ID,Time,"x""; DROP TABLE clicks; --",place,place'
    rows = [
        "0,007,2024-05-01T12:00:00+02:00,1.50,a,b",
        '1,42,2024-05-01T12:00:01+02:00,"a,""b""",,',
        "2,12345678901234567890,2024-05-01T12:00:02+02:00,NULL,é,",
        "3,12345678901234567891,2024-05-01T12:00:03+02:00,-12ab,,",
    ]
    ids = [7, 42.0, "42", 12345678901234567891]
    lines = "".join(json.dumps({"id": each, "TIME": 1714557660000}) + "\n" for each in ids)
    join("\n".join([header, *rows]), write("it's.jsonl.gz", gzip.compress(lines.encode())))
    labelled = [f"{row},{label}" for row, label in zip(rows, "0101", strict=True)]
    expected = "\n".join([f"{header},click", *labelled, ""])
    assert Path("out.csv").read_text() == expected


def test_parquet_keeps_its_types(join):
    moment = datetime(2024, 5, 1, tzinfo=UTC)
    table = pa.table(
        {
            "id": pa.array([2**64 - 1, 2], pa.uint64()),
            "time": pa.array([moment, moment], pa.timestamp("ns", "Europe/Paris")),
            "day": [date(2024, 5, 1), None],
            "price": [Decimal("1.50"), None],
            "share": pa.array([0.1, None], pa.float32()),
            "words": [["a", "b"], None],
            "nested": [{"a": 1}, None],
            "bytes": [b"\xff", b""],
        }
    )
    clicks = f"id,time\n{2**64 - 1},2024-05-01 00:10\n"
    join(write("shown.parquet", table), clicks, output="out.parquet")
    assert pq.read_table("out.parquet") == table.append_column("click", pa.array([1, 0], pa.int8()))


def test_columns_may_change_from_file_to_file(join):
    write("shown/a.jsonl", '{"id": 1, "time": 3, "ad": 5, "flag": true}\n')
    write("shown/b.csv", "AD,time,id,new\n007,2,x,y\n")
    write("shown/c.csv", "id,time\n")
    join(Path("shown"), "id,time\nx,2\n")
    assert Path("out.csv").read_text() == "id,time,ad,flag,new,click\nx,2,007,,y,1\n1,3,5,true,,0\n"


def test_decimal_commas_train_to_the_same_model(join):
    rows = [f"{i};{i};{i % 7},{i % 4 * 25};1.{i % 3}00;{i % 2},500;a,{i % 3}" for i in range(60)]
    header = "id;time;price;views;bid;name"
    clicks = "id,time\n" + "".join(f"{i},{i}\n" for i in range(0, 60, 3))
    join("\n".join(["Exported today", header, *rows]), clicks)
    labelled = [f"{row};{int(i % 3 == 0)}" for i, row in enumerate(rows)]
    write("labelled.csv", "\n".join([f"{header};click", *labelled]))
    settings = {"ignore": ["id"], "time": "time"}
    assert learned("out.csv", **settings) == learned("labelled.csv", **settings)


def test_time_format_is_for_the_log_that_it_fits(join):
    logs = "id,time\n1,02/03/2024 10:00\n", "id,time\n1,2024-03-02T10:05:00Z\n"
    assert "day or the month first" in join(*logs, status=1).err
    assert join(*logs, "--time-format=%d/%m/%Y %H:%M").json["clicked"] == 1


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (",5", "line 3, column 'id': the id is missing"),
        ("1.2345678901234568e+19,5", "line 3, column 'id': '1.2345678901234568e+19' is a float"),
        ("2,", "line 3, column 'time': the time is missing"),
        ("2,soon", "line 3, column 'time': 'soon' is not"),
        ("2,5,6", "line 3: too many cells"),
    ],
)
def test_bad_rows(join, row, message):
    good, bad = "id,time\n1,5\n", f"id,time\n1,5\n{row}\n"
    write("out.csv", "id,click\n1,0\n")
    assert f"shown.csv, {message}" in join(bad, good, status=1).err
    assert f"clicks.csv, {message}" in join(good, bad, status=1).err
    assert Path("out.csv").read_text() == "id,click\n1,0\n"
    outcome = join(bad, bad, "--skip-bad-rows")
    assert (outcome.json["skipped_rows"], outcome.json["clicked"]) == (2, 1)
    assert message in outcome.err


@pytest.mark.parametrize(
    ("shown", "flags", "status", "message"),
    [
        ("id,time,Click\n1,5,0\n", [], 1, "a column 'click' already"),
        ("idd,time\n1,5\n", [], 1, "no column 'id', which --on names. Did you mean 'idd'?"),
        ("id,time\n", [], 1, "there are no rows"),
        ("id,time\n,5\n", ["--skip-bad-rows"], 1, "Every row is bad"),
        ("1 |a b\n", ["--format=vw"], 1, "no columns to join on"),
        ("id,time\n1,5\n", ["--remember=1m"], 2, "--remember must be at least --wait"),
        ("id,time\n1,5\n", ["--on=TIME"], 2, "different columns"),
        ("id,time\n1,5\n", ["-o", "clicks.csv"], 2, "would be overwritten"),
        ("id,time\n1,5\n", ["-o", "-"], 2, "Standard output carries the summary"),
    ],
)
def test_refusals(join, shown, flags, status, message):
    assert message in join(shown, "id,time\n1,5\n", *flags, status=status).err
    assert not Path("out.csv").exists()


def test_default_memory_grows_to_the_wait(join):
    found = join("id,time\n1,0\n1,100000\n", "id,time\n1,170000\n", "--wait=2d").json
    assert (found["clicked"], found["repeated_impressions"]) == (1, 1)


def test_missing_extra_is_one_line(join, monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    for name in "joining", "coverage", "database":
        monkeypatch.delitem(sys.modules, f"trenches.join.{name}", raising=False)
    (line,) = join("id,time\n1,5\n", "id,time\n1,5\n", status=1).err.splitlines()
    assert "pip install '.[join]'" in line


def test_as_a_process_with_clicks_on_standard_input():
    command = [*COMMAND, "join", write("shown.csv", "id,time\n1,5\n"), "-", "-o", "out.csv", *KEYS]
    command.append("--until=9999")
    done = subprocess.run(command, input="id,time\n1,6\n", capture_output=True, text=True)
    assert done.stdout.split()[:4] == ["rows", "1", "impressions", "1"], done.stderr


def test_signal_during_a_query_ends_quietly(join, monkeypatch):
    def interrupted(*_):
        with contextlib.suppress(BaseException):
            signal.raise_signal(signal.SIGTERM)
        raise RuntimeError("Query interrupted")

    monkeypatch.setattr(database.Database, "batches", interrupted)
    assert not join("id,time\n1,5\n", "id,time\n1,5\n", status=143).err
    assert not Path("out.csv").exists()


def test_csv_is_refused_where_it_would_change_a_value(join):
    logs = "id,time,user\n1,1736200000,@ann\n", "id,time\n1,1736200001\n"
    said = join(*logs, status=1).err
    assert "CSV would change values of 'user'" in said and ".parquet" in said
    assert not Path("out.csv").exists()
    join(*logs, output="out.parquet")
    assert pq.read_table("out.parquet")["user"].to_pylist() == ["@ann"]
    write("raw.csv", logs[0])
    assert "raw.csv is a log" in join(*logs, output="raw.csv", status=2).err


def test_the_logs_may_name_their_columns_differently(join):
    shown = "id,shown\n" + "".join(f"{n},1736200000\n" for n in range(9))
    names = "--on=id,impression", "--time=shown,at"
    counts = join(shown, "at,impression\n1736200000,3\n", *names).json
    assert (counts["impressions"], counts["clicked"]) == (9, 1)
