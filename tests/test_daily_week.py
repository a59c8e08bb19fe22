"""The manual's daily loop, run unattended on a simulated week."""

import itertools
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from helpers import write
from requirements import peer
from steady import steady

import trenches

ROWS_IN_DAY = 21_600
DAYS = [f"2025-01-{day:02}" for day in range(6, 16)]
OUTAGE = DAYS[8]


def test_the_loop_runs_a_week_and_stops_on_the_day_of_an_outage(cli):
    peer("duckdb")
    log, chances = steady(ROWS_IN_DAY * len(DAYS))
    numbers = np.arange(len(log))
    times = np.datetime64(DAYS[0], "s") + 4 * numbers
    shown = log.drop_columns("click").append_column("id", [numbers]).append_column("time", [times])
    shown = shown.append_column("query_id", [numbers // 2])
    is_lost = (times.astype("M8[D]") == np.datetime64(OUTAGE)) & (numbers % 5 < 3)
    clicks = shown.select(["id", "time"]).filter((log["click"].to_numpy() == 1) & ~is_lost)
    write("clicks/all.csv", clicks)
    for number, day in enumerate(DAYS):
        write(f"impressions/{day}.csv", shown.slice(number * ROWS_IN_DAY, ROWS_IN_DAY))
    page = (Path(__file__).parents[1] / "docs" / "daily.md").read_text().replace("\\\n", "")
    first, morning = (
        re.findall(r"trenches (.*)", block)
        for block in re.findall(r"```bash\n(.*?)```", page, re.S)[:2]
    )

    def run(command, status=0, **values):
        return cli(*shlex.split(re.sub(r"\$(\w+)", lambda m: values[m[1]], command)), status=status)

    for command in first:
        run(command)
    join, train, *others = morning
    for yesterday, today in itertools.pairwise(DAYS[1:]):
        run(join, day=yesterday), run(join, day=today)
        if yesterday == OUTAGE:
            before = Path("ctr.model").read_bytes()
            assert "--allow shift" in run(train, status=1, yesterday=yesterday).err
            assert Path("ctr.model").read_bytes() == before
        else:
            for command in train, *others:
                run(command, yesterday=yesterday, today=today)
    published = trenches.load("live.model").predict(shown[-ROWS_IN_DAY:])
    assert published.sum() / chances[-ROWS_IN_DAY:].sum() == pytest.approx(1, abs=0.04)
