"""Bad input stops with its place, or is skipped and counted. Nothing is lost either way."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from helpers import learned, may_warn, read_probabilities, weights_of, write

import trenches

FLAGS = ["--weight=w", "--numeric=x,y", "--cross=x:y", "--time=t", "--l1=0"]
HEAD, GOOD = "click,w,x,y,t,ad\n", "1,1,0.5,2,2024-01-01,a\n"
BAD_ROWS = [
    ("2,1,0.5,2,2024-01-01,b", "column 'click': '2' is not a label"),
    (",1,0.5,2,2024-01-01,b", "column 'click': an empty cell is not a label"),
    ("1,1,0.5", "too few cells: 3, for 6 columns. It ends before column 'y'"),
    ("1,1,0.5,2,2024-01-01,b,c", "too many cells: 7"),
    ('1,1,0.5,2,2024-01-01,"b', "a quote opens"),
    ("1,-1,0.5,2,2024-01-01,b", "column 'w': '-1' is not a weight"),
    ("1,nan,0.5,2,2024-01-01,b", "column 'w'"),
    ("1,inf,0.5,2,2024-01-01,b", "column 'w'"),
    ("1,1,inf,2,2024-01-01,b", "column 'x': 'inf' is not a number within the limit"),
    ("1,1,1e39,2,2024-01-01,b", "column 'x'"),
    ("1,1,0.5,-1e999,2024-01-01,b", "column 'y'"),
    ("1,1,1.2.3,2,2024-01-01,b", "column 'x'"),
    ("1,1,0.5,2,soon,b", "column 't': 'soon' is not an ISO time"),
]


@pytest.mark.parametrize(("row", "message"), BAD_ROWS)
def test_a_bad_row_stops_with_its_place(cli, row, message):
    write("m", "the old model")
    write("a.csv", f"{HEAD}{GOOD}\n{row}\n{GOOD}")
    said = cli("train", "a.csv", *FLAGS, "-om", "--predictions=p.csv", status=1).err
    assert "error: a.csv, line 4" in said
    assert message in said
    assert Path("m").read_text() == "the old model"
    assert not Path("p.csv").exists()


def test_bad_rows_are_skipped_and_counted(cli):
    write("a.csv", HEAD + GOOD + "".join(f"{row}\n{GOOD}" for row, _ in BAD_ROWS))
    outcome = cli(
        "train", "a.csv", *FLAGS, "--skip-bad-rows", "--json", "--predictions=p.csv", "-om"
    )
    assert (outcome.json["rows"], outcome.json["skipped_rows"]) == (
        len(BAD_ROWS) + 1,
        len(BAD_ROWS),
    )
    assert np.isnan(read_probabilities("p.csv")).tolist() == [False] + [True, False] * len(BAD_ROWS)
    cli("train", write("b.csv", HEAD + GOOD * (len(BAD_ROWS) + 1)), *FLAGS, "-o", "clean")
    assert weights_of("m") == weights_of("clean")


def test_only_bad_rows_make_no_model(cli):
    said = cli("train", write("a.csv", "click,a\n7,x\n"), "--skip-bad-rows", "-om", status=1).err
    assert "Every row is bad" in said
    assert not Path("m").exists()


def test_the_line_is_right_far_into_a_file(cli):
    write("a.csv", "click,note\n" + '1,"two\r\nlines"\r\n' * 400_000 + "maybe,x\n")
    assert "line 800002, column 'click'" in cli("train", "a.csv", status=1).err


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("a.csv gone.csv a.csv", 1, "gone.csv: No such file"),
        ("a.csv -o nowhere/m", 1, "nowhere/m: Its folder does not exist"),
        ("a.csv -o a.csv", 2, "would be overwritten"),
        ("empty.csv", 1, "empty.csv: there are no rows"),
        ("a.csv head.csv", 1, "head.csv: there are no rows"),
        ("a.csv other.csv --progress-every 1", 1, "other.csv: there is no column 'ad'"),
        ("a.csv --label clck", 1, "Did you mean 'click'?"),
        ("a.csv --ignore nothing*", 1, "no column 'nothing*'"),
        ("a.csv --cross ad:click", 2, "is the label column"),
        ("a.csv --bucket x --numeric x", 2, "as both"),
        ("a.csv --alpha 0", 2, "alpha must be a number"),
        ("a.csv --l1 nan", 2, "l1 must be a number"),
        ("a.csv --beta 0 --l2 0", 2, "cannot both be 0"),
        ("a.csv --passes 1.5", 2, "whole number"),
        ("a.csv --checkpoint-every 5", 2, "needs a file"),
        (
            "a.csv --config typo.toml",
            2,
            "typo.toml: There is no setting 'alhpa'. Did you mean 'alpha'?",
        ),
        ("a.csv --resume a.csv -o m", 1, "not a Trenches model"),
        ("twice.csv", 1, "both called"),
        ("cut.parquet", 1, "cannot be read as Parquet"),
    ],
)
def test_mistakes_are_caught_before_training(cli, arguments, status, message):
    write("a.csv", HEAD + GOOD)
    write("empty.csv", "")
    write("head.csv", HEAD)
    write("other.csv", "click,w,x,y,t\n1,1,1,1,1\n")
    write("twice.csv", "click,a,A\n1,2,3\n")
    write("typo.toml", "alhpa = 1")
    write("cut.parquet", write("cut.parquet", pa.table({"click": [1]})).read_bytes()[:-9])
    said = cli("train", *arguments.split(), status=status).err
    assert message in said
    assert "rows/s" not in said


@pytest.mark.parametrize("rule", [{"alpha": 1e6, "beta": 0, "l2": 1e-12}, {"alpha": 1e-9, "l2": 0}])
@may_warn("Row weights reach")
def test_the_most_extreme_input_leaves_the_model_finite(rule):
    random = np.random.default_rng(0)
    log = {name: random.choice([1e30, -1e30, 1e-300, 1], 2000) for name in "xyz"}
    log |= {"click": random.integers(2, size=2000), "w": random.choice([1e12, 1e-300], 2000)}
    weights = learned(pa.table(log), numeric="x,y,z", weight="w", **rule)
    assert len(weights) == 4
    assert np.isfinite(list(weights.values())).all()


@may_warn("row is a click")
def test_a_bad_frame_changes_nothing():
    model = trenches.Model(l1=0, prior=False)
    with pytest.raises(trenches.DataError, match="row 200000, column 'click'"):
        model.learn(pa.table({"click": [1] * 199_999 + [3], "wrong": [0.5] * 200_000}))
    model.learn(pa.table({"click": [1], "ad": ["a"]}))
    assert set(weights_of(model)) == {"(intercept)", "ad=a"}


def test_an_encoding_that_needs_a_mark_which_the_file_lacks(cli):
    said = cli("train", write("a.csv", "click,a\n1,x\n"), "--encoding=utf-16", status=1).err
    assert "a.csv" in said
    assert "not UTF-16 text" in said


@pytest.mark.parametrize("data", [{"a": "x"}, np.array([[2**70, "x"]], object)])
@may_warn("row is a click")
def test_data_that_is_no_table(data):
    model = trenches.Model()
    model.learn([{"click": 1, "a": "x"}])
    with pytest.raises(trenches.DataError):
        model.predict(data)
