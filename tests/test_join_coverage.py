"""Joins of logs whose clicks are partly missing, late or of other impressions."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import write

START, HOUR = 1_736_121_600, 3600  # 2025-01-06


def simulated_logs(rows=20_000, rate=0.05, delay=120, days=1, seed=0):
    """Traffic and the click rate both rise and fall with the time of day."""
    draw = np.random.default_rng(seed)
    times = np.sort(draw.integers(days, size=rows) * 24 + draw.triangular(0, 14, 24, rows)) * HOUR
    clicked = np.flatnonzero(draw.random(rows) < rate * (1 + np.sin(times / 13_751) / 2))
    click_times = times[clicked] + draw.exponential(delay, len(clicked))
    shown = pa.table({"id": np.arange(rows), "time": START + times.astype(int)})
    return shown, pa.table({"id": clicked, "time": START + click_times.astype(int)})


def hours(log, first, last):
    times = (log["time"].to_numpy() - START) / HOUR
    return log.filter((first <= times) & (times < last))


@pytest.fixture
def join(cli):
    def call(shown, clicks, *flags, status=0):
        logs = write("shown.parquet", shown), write("clicks.csv", clicks)
        keys = "--on=id", "--time=time", "--json"
        return cli("join", *logs, "-o=out.parquet", *keys, *flags, status=status)

    return call


@pytest.mark.parametrize(("first", "last"), [(0, 15), (12, 99), (9, 18)])
def test_every_label_is_true_where_the_click_log_is_short(join, first, last):
    shown, clicks = simulated_logs()
    counts = join(shown, hours(clicks, first, last)).json
    written = pq.read_table("out.parquet")
    assert written["click"].to_pylist() == np.isin(written["id"], clicks["id"]).tolist()
    assert len(written) >= len(hours(shown, first + 0.5, min(last, 23) - 1))
    assert (counts["impressions"], counts["clicked"]) == (len(written), np.sum(written["click"]))
    assert counts["open_windows"] == len(shown) - len(written)
    assert join(shown, hours(clicks, first, last), "--no-closed-only").json["impressions"] == 20_000


@pytest.mark.parametrize(
    "flags",
    [
        ["--until=2025-01-06T12:30"],
        ["--until=2025-01-06 14:30+02:00"],
        [f"--until={START + 45_000}000"],
        ["--until=06/01/2025 12:30", "--time-format=%d/%m/%Y %H:%M"],
    ],
)
def test_until_says_where_the_click_log_ends(join, flags):
    shown, clicks = simulated_logs(500)
    assert join(shown, clicks, *flags).json["impressions"] == len(hours(shown, 0, 12.0001))


def test_until_must_be_a_time(join):
    assert "--until takes a time" in join(*simulated_logs(500), "--until=noon", status=2).err


def with_other_ids(clicks, share):
    ids = clicks["id"].to_numpy()
    return clicks.set_column(0, "id", pa.array(ids + 10**6 * (ids % 100 < 100 * share)))


UNMATCHED = {
    "has no rows": lambda clicks: clicks[:0],
    "No click found": lambda clicks: with_other_ids(clicks, 1),
    "Most clicks found no": lambda clicks: with_other_ids(clicks, 0.8),
    "from 2025-01-06T(09:5|10:0).* has a click": lambda clicks: pa.concat_tables(
        [hours(clicks, 0, 10), hours(clicks, 14, 99)]
    ),
    "from 2025-01-06T(14:5|15:0).* has a click": lambda clicks: pa.concat_tables(
        [hours(clicks, 0, 15), pa.table({"id": [-1], "time": [START + 10**8]})]
    ),
    "time zones differ": lambda clicks: clicks.set_column(
        1, "time", pa.array(clicks["time"].to_numpy() + 2 * HOUR)
    ),
}


@pytest.mark.parametrize("said", UNMATCHED)
def test_unmatched_logs_stop_the_join(join, said):
    shown, clicks = simulated_logs()
    before = write("out.parquet", pa.table({"click": [1]})).read_bytes()
    message = join(shown, UNMATCHED[said](clicks), status=1).err
    assert re.search(said, message) and "--allow unmatched" in message
    assert Path("out.parquet").read_bytes() == before
    assert join(shown, UNMATCHED[said](clicks), "--allow=unmatched").json["impressions"] > 19_000


def test_swapped_logs_and_the_next_days_clicks_stop_the_join(join):
    shown, clicks = simulated_logs(days=2, delay=600)
    assert "Most clicks found no" in join(clicks, shown, status=1).err
    assert "Most clicks found no" in join(hours(shown, 0, 14), hours(clicks, 14, 99), status=1).err


@pytest.mark.parametrize("delay", [2 * HOUR, 72 * HOUR])
def test_late_clicks_are_named_with_a_wait_that_holds_them(join, delay):
    shown, clicks = simulated_logs(delay=delay)
    said = join(shown, clicks).err
    assert "Most clicks are late" in said and "ids" not in said
    wait = re.search(r"--wait (\w+) would hold 95%", said)[1]
    again = join(shown, clicks, f"--wait={wait}", "--until=2026-01-01")
    assert 0.95 <= again.json["clicked"] / len(clicks) < 0.98 and not again.err.count("late")


@pytest.mark.parametrize("seed", range(24))
def test_ordinary_logs_pass(join, seed):
    rows, rate = [(300, 0.03), (6000, 0.001), (30_000, 0.002), (30_000, 0.2)][seed % 4]
    shown, clicks = simulated_logs(rows, rate, days=3, seed=seed)
    day = hours(shown, 24, 48) if seed % 8 < 4 else shown
    outcome = join(day, clicks)
    assert "warning" not in outcome.err and "starts only" not in outcome.err
