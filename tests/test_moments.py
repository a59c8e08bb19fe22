"""Dates and times as features."""

import datetime

import key_spec
import pandas as pd
import polars as pl
import pytest
from helpers import learned, may_warn
from hypothesis import given, settings
from hypothesis import strategies as st

import trenches

DAYS = pd.to_datetime(["2025-01-01", "2025-01-02"])
MIXED = DAYS + pd.to_timedelta([0, 1500], "ms")
COLUMNS = {
    "midnights": DAYS,
    "fractions": MIXED,
    "UTC": MIXED.tz_localize("UTC"),
    "Paris": DAYS.tz_localize("Europe/Paris"),
    "dates": DAYS.date,
    "times of day": [datetime.time(1, 2), datetime.time(1, 2, 3, 123450)],
}


@pytest.mark.parametrize("name", COLUMNS)
def test_a_frame_and_its_files_agree(name):
    frame = pd.DataFrame({"click": [1, 0], "x": COLUMNS[name]})
    frame.to_csv("pandas.csv")
    frame.to_parquet("a.parquet")
    pl.read_parquet("a.parquet").write_csv("polars.csv")
    pl.read_parquet("a.parquet").write_ndjson("polars.jsonl")
    expected = trenches.Model(l1=0)
    expected.learn(frame)
    for data in "pandas.csv", "a.parquet", "polars.csv", "polars.jsonl", frame.to_dict("records"):
        model = trenches.Model(l1=0)
        model.learn(data)
        assert model.weights() == expected.weights(), data


PARTS = [
    ["", "2025-01-01 ", "2025-01-01T", "2025-01-01", "2025-1-01 ", "2025-01-0xT"],
    ["00:00:00", "10:20:30", "10:20", "1a:00:00"],
    ["", ".", ".0", ".50", ".000000", ".123456000", ".001"],
    ["", "Z", "+00:00", "-0000", "+01", "-03:30", "+0100", "+1", "+01:", "+01:0x", " UTC"],
]


@pytest.mark.long
@given(st.tuples(*map(st.sampled_from, PARTS)).map("".join))
@settings(max_examples=400)
@may_warn("row is a click")
def test_keys_and_names_follow_the_specification(text):
    model = trenches.Model(l1=0, intercept=False)
    model.learn({"click": [1], "x": [text]})
    (row,) = model.weights().to_pylist()
    assert row["name"] == f"x={key_spec.canonical(text)}"
    assert row["key"] == f"{key_spec.category('x', text):016x}"


@may_warn("row is a click")
def test_names():
    cells = ["2024-03-01T10:00:00.50+01:00", "2024-03-01T00:00:00Z"]
    names = set(learned({"click": [1, 1], "x": cells}, intercept=False))
    assert names == {"x=2024-03-01 10:00:00.5+0100", "x=2024-03-01"}
