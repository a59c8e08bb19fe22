"""Scores, counts and large numbers keep their signal with nothing set."""

import shlex
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from helpers import may_warn, write
from sklearn.metrics import log_loss

import trenches

ROWS = 12_000
RANDOM = np.random.default_rng(0)
EVEN, NORMAL = RANDOM.random(2 * ROWS), RANDOM.normal(size=2 * ROWS)
IS_SPIKE, EFFECTS = RANDOM.random(2 * ROWS) < 0.7, RANDOM.normal(size=100_000)
COUNTS = np.exp(6 + 2 * NORMAL).astype(int)
RANKED_IDS = RANDOM.zipf(1.2, 2 * ROWS) % len(EFFECTS)
QUANTITIES = {
    "score": (0.71 + 0.29 * EVEN, 3 * EVEN - 3),
    "rate": (0.02 + 0.002 * NORMAL, NORMAL - 2),
    "latitude": (40.75 + 0.03 * NORMAL, np.sin(2 * NORMAL) - 1.5),
    "longitude": (-73.98 + 0.03 * NORMAL, NORMAL - 2),
    "far from 0": (1e9 + 100 * EVEN, 3 * EVEN - 3),
    "spike": (np.where(IS_SPIKE, 0.85, 0.75 + EVEN / 4), np.where(IS_SPIKE, -3, 3 * EVEN - 2)),
    "count": (COUNTS, NORMAL - 2),
}


def logs(values, log_odds):
    """Return rows to learn, later rows, and the loss of the true probabilities on those."""
    truth = 1 / (1 + np.exp(-log_odds))
    clicks = (np.random.default_rng(1).random(len(truth)) < truth).astype(int)
    table = pa.table({"click": clicks, "x": values})
    return table[:ROWS], table[ROWS:], log_loss(clicks[ROWS:], truth[ROWS:])


def trained(rows, **settings):
    model = trenches.Model(**settings)
    model.learn(rows)
    return model


def loss(model, rows):
    return log_loss(rows["click"], model.predict(rows))


@pytest.mark.parametrize("name", QUANTITIES)
def test_a_quantity_keeps_its_signal_in_any_format_and_in_onnx(cli, name):
    train, test, best = logs(*QUANTITIES[name])
    model = trained(train)
    # A count has many buckets to learn, so it is held to what naming it gives.
    named = loss(trained(train, bucket="x", buckets_per_octave=2), test)
    assert loss(model, test) <= (named if name == "count" else min(named, 1.025 * best))
    cli("train", write("a.csv", train), "-om")
    np.testing.assert_array_equal(trenches.load("m").predict(test), model.predict(test))
    assert_onnx_agrees(cli, test)


def assert_onnx_agrees(cli, test):
    runtime = pytest.importorskip("onnxruntime")
    cli("export", "m", "--as", "onnx", "-o", "m.onnx")
    edges = np.round(test["x"].to_numpy()[:200], 2)
    values = np.r_[test["x"].to_numpy(), edges, 0, -5, 1e12, np.nan]
    rows = {"x": values, "y": np.resize(["a", "b"], len(values))}
    session = runtime.InferenceSession("m.onnx")
    given = {each.name: rows[each.name] for each in session.get_inputs()}
    expected = trenches.load("m").predict(pa.table(given))
    (found,) = session.run(None, given)
    np.testing.assert_allclose(found.ravel(), expected, atol=1e-6)


@pytest.mark.parametrize("flags", [[], ["--numeric", "x"]])
def test_onnx_follows_edges_and_scales_into_crosses(cli, flags):
    train, test, _ = logs(-740 + NORMAL, NORMAL - 2)
    train = train.append_column("y", pa.array(np.resize(["a", "b"], ROWS)))
    cli("train", write("a.csv", train), "--cross", "x:y", *flags, "-om")
    assert_onnx_agrees(cli, test)


@pytest.mark.parametrize("name", ["score", "longitude"])
def test_one_first_row_is_enough_for_useful_buckets(name):
    train, test, best = logs(*QUANTITIES[name])
    model = trenches.Model()
    for row in train.to_pylist():
        model.learn_one({"x": row["x"]}, row["click"])
    assert loss(model, test) < 1.04 * best


def test_every_bucket_is_named_by_the_numbers_in_it(cli):
    train, _, _ = logs(np.round(NORMAL / 20 + np.where(IS_SPIKE, -1, 7), 2), NORMAL)
    model = trained(train, l1=0)
    values = np.unique(train["x"])
    names = [name[2:] for name in model.weights()["name"].to_pylist() if name.startswith("x=")]
    assert 8 < len(names) == len(set(model.predict(pa.table({"x": values}))))
    holders = np.zeros(len(values), int)
    for name in names:
        low, high = map(float, name[1:-1].split(", "))
        is_above = values >= low if name[0] == "[" else values > low
        holders += is_above & (values <= high if name[-1] == "]" else values < high)
    assert (holders == 1).all()


def test_a_given_number_of_buckets_is_kept():
    train, test, _ = logs(*QUANTITIES["score"])
    assert len(set(trained(train, buckets_per_octave=2).predict(test))) == 2


@pytest.mark.parametrize(
    "ids",
    [
        RANKED_IDS,
        RANKED_IDS * 7919 % len(EFFECTS),
        (EVEN * 3000).astype(int),
        (EVEN * 80).astype(int) + 1940,
    ],
    ids=["ranked", "hashed", "sequential", "years"],
)
def test_ids_stay_categories_even_with_a_trend(cli, ids):
    train, _, _ = logs(ids, EFFECTS[ids] - np.log1p(ids) / 6 - 1)
    assert cli("train", write("a.csv", train), "--json").json["columns"]["x"] == "categorical"


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_fractions_after_whole_numbers_get_buckets(cli, name):
    values = np.where(np.arange(2 * ROWS) < 10_000, 0, np.exp(NORMAL))
    train, _, _ = logs(values, 2 * NORMAL - 1)
    cli("train", write(name, train), "-om")
    model = trenches.load("m")
    assert {"x=0", "x=[3, 4)"} <= set(model.weights()["name"].to_pylist())
    assert model.predict_one({"x": 3.21}) > 2 * model.predict_one({"x": 0.21})


@pytest.mark.parametrize("word", ["?", "-", "None", "#DIV/0!"])
@pytest.mark.parametrize(("name", "every"), [("score", ROWS), ("score", 3), ("count", ROWS)])
@may_warn("is missing in|have shifted too")
def test_a_placeholder_among_numbers_is_a_bad_row_with_advice_that_works(cli, word, name, every):
    train, test, best = logs(*QUANTITIES[name])
    cells = np.array(list(map(str, train["x"].to_pylist())), object)
    cells[1::every] = word
    write("a.csv", train.set_column(1, "x", pa.array(cells)))
    said = cli("train", "a.csv", status=1).err
    assert "line 3, column 'x'" in said
    cli("train", "a.csv", *shlex.split(said[said.index("--missing") :]), "-om")
    assert loss(trenches.load("m"), test) < 1.04 * best


def test_versions_are_not_taken_for_spoiled_numbers(cli):
    versions = np.resize(["10.3", "10.3.1", "11.2", "9.1", "12.4"], 2 * ROWS)
    outcome = cli("train", write("a.csv", logs(versions, NORMAL)[0]), "--json")
    assert outcome.json["columns"]["x"] == "categorical"


def test_large_numeric_values_are_scaled_and_an_outlier_does_little_harm():
    values = 1e6 * EVEN
    values[ROWS - 1000] = 1e15
    train, test, best = logs(values, 3 * EVEN - 3)
    model = trained(train, numeric="x")
    assert loss(model, test) < 1.05 * best
    assert "x/100000" in model.weights()["name"].to_pylist()


def test_large_values_that_cannot_be_scaled_stop_the_run(cli):
    train, _, _ = logs(EVEN * np.where(np.arange(2 * ROWS) < 10_000, 1, 1e6), NORMAL)
    said = cli("train", write("a.csv", train), "--numeric", "x", status=1).err
    assert "--bucket 'x'" in said
    Path("a.libsvm").write_text("".join(f"{n % 2} 1:1 7:{n * 100}\n" for n in range(2000)))
    assert "for '7'" in cli("train", "a.libsvm", status=1).err
