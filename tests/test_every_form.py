"""The same rows make the same model in every form that they can take."""

import csv
import json
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import may_warn, weights_of, write
from hypothesis import given, settings
from hypothesis import strategies as st

import trenches
from trenches.state.file import model_file

KINDS = {"categorical": "name,id,flag", "bucket": "price", "numeric": "x", "text": "words"}
TYPES = pa.schema(
    {"click": "int64", "name": "string", "id": "int64", "flag": "bool"}
    | {"price": "float64", "x": "float64", "words": "string"}
)
texts = st.text(' ab1.0,;"\n\\é中|:', max_size=12) | st.sampled_from(["NA", "42.0", "True", "1e+3"])
cells = {
    "name": texts,
    "id": st.integers(-(2**63), 2**63 - 1) | st.integers(0, 3),
    "flag": st.booleans(),
    "price": st.floats(-1e30, 1e30, exclude_min=True, exclude_max=True),
    "x": st.floats(-100, 100, allow_subnormal=False),
    "words": texts,
}
FIRST = {"click": 1, "name": "a", "id": 1, "flag": True, "price": 0.5, "x": 1.5, "words": "a"}
row = st.fixed_dictionaries({"click": st.integers(0, 1)}, optional=cells)


def forms(rows):
    with Path("a.csv").open("w", newline="", encoding="utf-8") as out:
        writer = csv.DictWriter(out, TYPES.names)
        writer.writeheader()
        writer.writerows(rows)
    table = pa.Table.from_pylist(rows, TYPES)
    nullable = table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    return {
        "CSV": "a.csv",
        "Parquet": write("a.parquet", table),
        "JSON Lines": write("a.jsonl", "\n".join(map(json.dumps, rows))),
        "Arrow": pa.concat_tables([table, table]).slice(len(rows)),
        "pandas": nullable,
        "pandas categories": nullable.astype({"name": "category", "words": object}),
        "Polars": pl.from_arrow(table),
        "Polars categories": pl.from_arrow(table).cast({"name": pl.Categorical}),
        "dicts": rows,
    }


def outcome(model):
    Path("m").unlink(missing_ok=True)
    model.save("m")
    return model_file.load(Path("m"))[1]["digest"], weights_of(model)


@pytest.mark.long
@may_warn("Is this the right label column", "is missing in")
@settings(max_examples=60)
@given(st.lists(row, max_size=25))
def test_every_form_makes_the_same_model(rows):
    rows = [FIRST, *rows]
    one_by_one = trenches.Model(**KINDS, l1=0)
    for each in rows:
        one_by_one.learn_one(each, each["click"])
    expected = outcome(one_by_one)
    for name, data in forms(rows).items():
        model = trenches.Model(**KINDS, l1=0)
        model.learn(data)
        assert outcome(model) == expected, name
        assert model.predict(data).tolist() == [one_by_one.predict_one(each) for each in rows], name
