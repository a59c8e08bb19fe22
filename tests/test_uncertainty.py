"""Uncertainty and explanations, which both take a prediction apart."""

import math
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from helpers import ADS, flags, may_warn, read_probabilities, read_rows, write

import trenches


@may_warn("row is a click")
def test_uncertainty_follows_its_formula():
    model = trenches.Model(numeric="x", alpha=0.2, beta=0.5)
    model.learn(pa.table({"click": [1], "a": ["seen"], "x": [3.0]}))
    rows = pa.table({"a": ["seen", "new", None], "x": [-2.0, None, None]})
    once, of_x, unseen = 0.2 / (0.5 + 0.5), 0.2 / (0.5 + 1.5), 0.2 / 0.5
    assert model.uncertainty(rows) == pytest.approx([2 * once + 2 * of_x, once + unseen, once])


@pytest.mark.long
@pytest.mark.parametrize("more", [{}, {"precision": "q2.13", "bags": 2}, {"hash_bits": 12}])
def test_a_serving_model_gives_it_compactly(cli, ads, more):
    cli("train", write("a.csv", ads), *flags(ADS | more), "--l1=5", "-o", "m")
    cli("export", "m", "-o", "bare")
    cli("export", "m", "-o", "s", "--uncertainty")
    cli("predict", "m", "a.csv", "-o", "plain.csv")
    for model in "ms":
        cli("predict", model, "a.csv", "-o", f"{model}.csv", "--uncertainty")
        assert (read_probabilities(f"{model}.csv") == read_probabilities("plain.csv")).all()
    exact, compact = (read_probabilities(f"{model}.csv", "uncertainty") for model in "ms")
    assert compact == pytest.approx(exact, rel=2e-4)
    assert Path("s").stat().st_size < 0.55 * Path("m").stat().st_size
    assert (
        "Export the training model with"
        in cli("predict", "bare", "a.csv", "--uncertainty", status=2).err
    )


@pytest.mark.parametrize("setting", [{"rate": "counts"}, {"beta": 0}])
@may_warn("With rate = counts")
def test_settings_without_uncertainty_are_refused(ads, setting):
    model = trenches.Model(**ADS, **setting)
    model.learn(ads[:100])
    with pytest.raises(trenches.SettingsError, match="uncertainty"):
        model.uncertainty(ads)


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"names": False, "hash_bits": 8, "normalize": "l2", "without": "device"},
        {"negative_rate": 0.5, "calibrate": "power", "calibrate_by": "country", "dropout": 0.1},
        {"intercept": False, "l1": 1e6},
    ],
)
def test_shares_add_up_to_the_prediction(ads, more):
    model = trenches.Model(**ADS, **more, numeric="bid")
    model.learn(ads)
    lines = model.explain(ads[:300]).to_pandas()
    summed = lines.groupby("row").log_odds.sum()
    assert summed.index.tolist() == list(range(1, 301))
    assert 1 / (1 + np.exp(-summed.to_numpy())) == pytest.approx(model.predict(ads[:300]), rel=1e-9)


def test_explain_names_features_and_counts_skipped_rows(cli):
    cli("train", write("a.vw", "1 |u a:2 |v b\n-1 |u c\n" * 9), "--cross=u:v", "--l1=0", "-o", "m")
    rows = write("b.vw", "|u a:1x\n1 1 0.5 |u a:3 unseen |v b\n")
    cli("explain", "m", rows, "--skip-bad-rows", "-o", "e.csv")
    lines = {line["feature"]: line for line in read_rows("e.csv")}
    assert set(lines) == {"(prior)", "(intercept)", "(base)", "u^a", "v^b", "u^a & v^b"}
    assert (lines["u^a"]["row"], lines["u^a"]["value"]) == ("2", "3")
    total = sum(float(line["log_odds"]) for line in lines.values())
    assert float(lines["v^b"]["probability"]) == pytest.approx(1 / (1 + math.exp(-total)))
