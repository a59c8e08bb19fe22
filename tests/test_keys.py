"""The way from a cell to its key is permanent, and is what the docs say."""

import math
import re
from pathlib import Path

import key_spec
import numpy as np
import pyarrow as pa
import pytest
from helpers import learned, may_warn, write
from hypothesis import example, given, settings
from hypothesis import strategies as st

import trenches
from trenches.features.cells import cell_kernels, parsing
from trenches.features.cells.cell_keys import CATEGORY
from trenches.features.cells.coder import InputColumn, key_column
from trenches.jit.text import Grid
from trenches.keys import feature_keys
from trenches.readers.block import Block, Header

CELLS = st.one_of(
    st.text("0123456789.-+eE ", max_size=24),
    st.text("01.", max_size=24),
    st.text("tTrRuUeEfFaAlLsSnN \t", max_size=7),
    st.text(max_size=30),
    st.floats().map(repr),
    st.sampled_from(["True", "FALSE", "NaN", "-0", "-0.0", "1.0E7", "1e+03", "7.000000000000"]),
)


def hashed(array):
    column = InputColumn(0, 1, feature_keys.signal_seed("x"), CATEGORY)
    block = Block(Header(["x"], "test"), np.arange(len(array)), arrays={0: array})
    return [int(key) or None for key in key_column(block, column)[0]]


@given(st.lists(CELLS, max_size=40))
@settings(max_examples=400)
def test_text_is_hashed_as_specified(texts):
    array, expected = pa.array(texts, pa.string()), [key_spec.category("x", t) for t in texts]
    assert hashed(array) == expected
    assert (
        hashed(pa.concat_arrays([array, pa.nulls(1, pa.string())]).dictionary_encode()[1:])
        == [
            *expected,
            None,
        ][1:]
    )


@given(st.lists(CELLS.filter(key_spec.canonical), max_size=20))
def test_names_hold_the_canonical_text(texts):
    texts = [key_spec.unicodedata.normalize("NFC", text) for text in texts]
    names = parsing.canonical_texts(Grid.of(pa.array(texts, pa.string())), 0)
    assert names.to_pylist() == [key_spec.canonical(text) for text in texts]


@given(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(-9, 2 * 10**8) | st.none()))
@example([10**n + d for n in range(19) for d in (-1, 0)])
def test_an_integer_is_its_digits(numbers):
    expected = [None if n is None else key_spec.category("x", str(n)) for n in numbers]
    assert hashed(pa.array([0, *numbers], pa.int64())[1:]) == expected


def test_the_largest_unsigned_integer():
    assert hashed(pa.array([2**64 - 1], pa.uint64())) == [key_spec.category("x", str(2**64 - 1))]


@given(st.lists(st.floats(allow_nan=False, allow_subnormal=False), max_size=30), st.integers(0, 18))
@settings(max_examples=300)
@example([9007199254740993.0, 1.7976931348623157e308, 2.2250738585072014e-308, 1e23, 8.41e21], 16)
def test_numbers_are_parsed_to_the_nearest_float(numbers, digits):
    texts = [repr(n) for n in numbers] + [f"{n:.{digits}e}" for n in numbers if abs(n) > 1e-300]
    texts += ["9007199254740993", "9007199254740995", "1e999", ".5", "5.", "+1"]
    out = np.empty(len(texts))
    cell_kernels.parse_numbers(Grid.of(pa.array(texts)), 0, out)
    assert out.tolist() == [float(text) for text in texts]


@may_warn("row is a click")
def test_the_vectors_in_the_docs():
    page = (Path(__file__).parents[1] / "docs" / "keys.md").read_text(encoding="utf-8")
    vectors = dict(re.findall(r"^\| `(.+)` \| `([0-9a-f]{16})` \|$", page, re.MULTILINE))
    write("log.csv", "click,Country,ad,price,age,query\n1,FR,42.0,3.25,0.5,red café chairs\n")
    model = trenches.Model(
        l1=0, numeric="age", text="query", cross=["country:ad", "ad:country:price", "query:query"]
    )
    model.learn("log.csv")
    ours = {row["name"]: row["key"] for row in model.weights().to_pylist()}
    assert len(vectors) >= 9
    assert vectors.items() <= ours.items()

    country, ad = key_spec.category("country", "FR"), key_spec.category("ad", "42")
    price, red = key_spec.bucket("price", 3.25), key_spec.category("query", "red")
    chairs = key_spec.category("query", "chairs")
    by_the_spec = [key_spec.INTERCEPT, country, price, key_spec.numeric("age")]
    by_the_spec += [key_spec.combine(key_spec.combine(ad, country), price)]
    by_the_spec += [key_spec.combine(min(red, chairs), max(red, chairs))]
    assert {f"{key:016x}" for key in by_the_spec} <= set(vectors.values())


@pytest.mark.parametrize(
    ("number", "per_octave", "name"),
    [
        (3.25, 2, "[3, 4)"),
        (-2.0, 2, "(-3, -2]"),
        (0.0, 2, "0"),
        (-0.0, 2, "0"),
        (0.3, 4, "[0.25, 0.3125)"),
    ],
)
@may_warn("row is a click")
def test_a_bucket_is_named_by_its_range(number, per_octave, name):
    log = pa.table({"click": [1], "x": [number]})
    assert f"x={name}" in learned(log, bucket="x", buckets_per_octave=per_octave)


@may_warn("row is a click")
def test_what_is_one_value_and_what_is_not():
    same = ["42", "42.0", " 42 ", '"42"', "4.2e+01"]
    apart = [
        "007",
        "7",
        "12e3",
        "12000",
        "NA",
        "10000000000000000001",
        "10000000000000000002",
        "fr",
        "FR",
    ]
    lines = [f"1,{cell}" for cell in [*same, *apart, "True", "true", "", "NaN"]]
    weights = learned(write("log.csv", "\n".join(["click,x", *lines])))
    assert set(weights) == {"(intercept)", "x=42", "x=true", *(f"x={cell}" for cell in apart)}


@may_warn("row is a click")
def test_na_is_missing_only_among_numbers():
    weights = learned(write("log.csv", "click,n,f,t\n1,1,0.5,EU\n1,NA,null,NA\n"))
    assert set(weights) == {"(intercept)", "n=1", "f=[0.5, 0.75)", "t=EU", "t=NA"}


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_a_float_that_lost_its_digits_is_no_category(name):
    write(name, pa.table({"click": [1, 0], "id": [1.0, math.pi * 1e21]}))
    with pytest.raises(trenches.DataError, match=r"(line 3|row 2), column 'id'.*kept its digits"):
        learned(name)
