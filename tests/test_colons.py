"""Columns whose names hold a colon, which also separates the parts of a cross."""

import json

import pyarrow as pa
import pytest
from helpers import learned, weights_of, write

TABLE = pa.table(
    {"click": [1, 0] * 20, "ga:city": ["x"] * 40, "ga:ad": ["y"] * 40, "c": ["z"] * 40}
)


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_they_are_crossed_and_left_out_by_name(cli, name):
    write(name, TABLE if name == "a.csv" else "\n".join(map(json.dumps, TABLE.to_pylist())))
    crosses = "ga:city:ga:ad,c:ga:ad"
    cli("train", name, "--cross", crosses, "--l1=0", "-o", "m")
    cli("predict", "m", name)
    assert weights_of("m") == learned(TABLE, cross=[["ga:city", "ga:ad"], ["c", "ga:ad"]])
    assert learned(name, cross=crosses, without="ga:city:ga:ad") == learned(name, cross="c:ga:ad")
    assert set(learned(name, without="ga:city")) == {"(intercept)", "ga:ad=y", "c=z"}
    assert "two or three" in cli("train", name, "--cross", "c:c:c:c", status=2).err
