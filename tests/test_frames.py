import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from helpers import learned, may_warn, write

import trenches
from trenches.errors import DataError

DAY = datetime.date(2024, 3, 1)
TEXTS, NUMBERS, LISTS = ["a", None, "b"], [7, None, 8], [["a", "b"], None, ["c"]]
PANDAS = [
    (pd.Categorical(TEXTS), "a,,b"),
    (pd.Categorical(NUMBERS), "7,,8"),
    (pd.Categorical([7, None, "b"]), "7,,b"),
    (pd.Categorical([None] * 3), ",,"),
    (pd.cut([1, np.nan, 1], [0, 2]).rename_categories(["low"]), "low,,low"),
    (pd.array(NUMBERS, "Int16"), "7,,8"),
    (pd.array([True, None, False], "boolean"), "true,,false"),
    (pd.array(TEXTS, "string"), "a,,b"),
    (pd.arrays.SparseArray([7, np.nan, 8]), "7,,8"),
    (pd.PeriodIndex(["2024-03", None, "2024-04"], freq="M"), "2024-03,,2024-04"),
    (np.array([0.5, np.nan, 2], np.float16), "0.5,,2"),
    ([7, np.nan, "b"], "7,,b"),
    ([True, pd.NA, 2.5], "true,,2.5"),
    ([2**70, None, 1], f"{2**70},,1"),
    ([Decimal("1.50"), None, Decimal(2)], "1.5,,2"),
    ([DAY, pd.NaT, DAY], "2024-03-01,,2024-03-01"),
    ([["a", 1], np.nan, np.array(["c"])], "a 1,,c"),
    ([None] * 3, ",,"),
]
POLARS = [
    (pl.Series(TEXTS), "a,,b"),
    (pl.Series(TEXTS, dtype=pl.Categorical), "a,,b"),
    (pl.Series(TEXTS, dtype=pl.Enum(["b", "a"])), "a,,b"),
    (pl.Series(NUMBERS, dtype=pl.Int128), "7,,8"),
    (pl.Series(NUMBERS).cast(pl.Decimal(9, 2)), "7,,8"),
    (pl.Series([7, None, "b"], dtype=pl.Object), "7,,b"),
    (pl.Series([b"a", None, b"b"]), "a,,b"),
    (pl.Series([datetime.time(1, 2), None, None]), "01:02:00,,"),
    (pl.Series(LISTS), "a b,,c"),
    (pl.Series(LISTS, dtype=pl.List(pl.Categorical)), "a b,,c"),
    (pl.Series([[1, 2], None, [3, 4]], dtype=pl.Array(pl.Int8, 2)), "1 2,,3 4"),
    (pl.Series([None] * 3), ",,"),
]
ARROW = [
    (pa.array(TEXTS, pa.string_view()), "a,,b"),
    (pa.array(LISTS, pa.list_view(pa.string())), "a b,,c"),
    (pc.run_end_encode(pa.array(NUMBERS)), "7,,8"),
    (pa.array(TEXTS).dictionary_encode(null_encoding="encode"), "a,,b"),
    (pa.array([Decimal("0E-9"), None, Decimal(8)], pa.decimal128(18, 9)), "0,,8"),
]
CASES = [
    (make, *case)
    for make, cases in [(pd.DataFrame, PANDAS), (pl.DataFrame, POLARS), (pa.table, ARROW)]
    for case in cases
]


@pytest.mark.parametrize(("make", "values", "cells"), CASES)
@may_warn("Bad rows skipped")
def test_a_typed_column_equals_its_text(make, values, cells):
    def expected(labels):
        rows = [f"{y},{x}\n" for y, x in zip(labels, cells.split(","), strict=True) if y < 2]
        return learned(write("a.csv", "click,x\n" + "".join(rows)), text=["x"] * (" " in cells))

    frame = make({"click": [1, 0, 1], "x": values})
    assert learned(frame) == expected([1, 0, 1])
    assert learned(frame[1:]) == expected([2, 0, 1])
    assert learned(make({"click": [1, 2, 0], "x": values}), skip_bad_rows=True) == expected(
        [1, 2, 0]
    )


def test_every_container_gives_one_model(ads):
    table = ads.select(["click", "country", "ad", "bid"]).slice(5, 3000)
    pieces = table.to_batches(7)
    expected = learned(table)
    for frame in (
        pa.Table.from_batches(pieces),
        table.combine_chunks().to_batches()[0],
        pa.RecordBatchReader.from_batches(table.schema, pieces),
        pl.from_arrow(table).lazy(),
        table.to_pandas().iloc[::-1].iloc[::-1],
    ):
        assert learned(frame) == expected


@may_warn("row is a click")
def test_names_that_are_not_text_and_bins():
    frame = pd.DataFrame({"click": [1], 3: ["a"], ("u", "v"): pd.cut([1], [0, 2])})
    assert set(learned(frame)) == {"(intercept)", "3=a", "u.v=(0, 2]"}


@pytest.mark.parametrize("data", [None, 3, pd.Series([1]), pl.Series([1]), object()])
def test_what_is_no_table_is_refused(data):
    with pytest.raises(DataError, match="is not a table"):
        trenches.Model().learn(data)


@pytest.mark.parametrize("index", ["a", "n", ["a", "n"], pd.RangeIndex(9, 0, -3, name="r"), None])
def test_a_frame_and_its_files_agree_on_the_index(index):
    frame = pd.DataFrame({"click": [1, 0, 1], "a": list("xyx"), "n": [1, 2, 3]})
    frame = frame.iloc[[2, 0, 1]] if index is None else frame.set_index(index)
    frame.to_csv("a.csv")
    frame.to_parquet("a.parquet")
    expected = learned("a.csv")
    assert {"a=x", "n=2"} < set(expected)
    for data in frame, "a.parquet", pd.read_csv("a.csv"):
        assert learned(data) == expected


@may_warn("row is a click")
def test_an_integer_of_any_size_is_its_digits():
    frame = pd.DataFrame({"click": [1], "x": pd.Series([10**5000], dtype=object)})
    assert "x=1" + "0" * 5000 in learned(frame)


@may_warn("row is a click")
def test_a_nameless_column_may_be_asked_for():
    frame = pd.DataFrame({"click": [1], "Unnamed: 0": ["x"]})
    assert "Unnamed: 0=x" in learned(frame, categorical=["Unnamed: 0"])


@may_warn("row is a click")
def test_dicts_take_values_as_object_columns_do():
    values = [pd.NA, pd.NaT, np.float32(0.1), 2**70, DAY, b"a", np.True_, "\ud800"]
    expected = {"(intercept)", "x=0.1", f"x={2**70}", "x=2024-03-01", "x=a", "x=true"}
    expected.add("x=\\ud800")
    assert set(learned([{"click": 1, "x": x} for x in values])) == expected
    assert set(learned(pd.DataFrame({"click": 1, "x": values}))) == expected
