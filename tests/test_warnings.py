import numpy as np
import pyarrow as pa
import pytest
from helpers import ADS, flags, write

import trenches

CLICKS = (np.random.default_rng(0).random(1000) < 0.2).astype(int)
ROWS = np.arange(1000)


@pytest.mark.parametrize(
    ("values", "settings", "warning"),
    [
        (ROWS + 1.7e9, {"numeric": "x"}, "is numeric and reaches 1.7e"),
        (ROWS[::-1] + 1_700_000_000, {"time": "x"}, "999 rows are older.*row 2"),
        (ROWS, {"weight": "x"}, "weights reach 999"),
        (
            ["0.5", "#DIV/0!", "1.5", "2"] * 250,
            {},
            "row 2, column 'x': '#DIV/0!' is not a plain number",
        ),
    ],
)
def test_training_warns(values, settings, warning):
    with pytest.warns(trenches.TrenchesWarning, match=warning):
        summary = trenches.Model(**settings).learn(pa.table({"click": CLICKS, "x": values}))
    assert len(summary.warnings) == 1
    assert np.isfinite(summary.variants["default"].log_loss)


def test_a_sound_log_gives_no_warning(cli, ads):
    assert cli("train", write("a.csv", ads), *flags(ADS), "--json", "-om").json["warnings"] == []
    cli("export", "m", "-o", "serving")
    assert (
        "warning" not in cli("predict", "m", "a.csv").err + cli("predict", "serving", "a.csv").err
    )


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_late_fractions_are_counted(cli, name):
    write(name, pa.table({"click": [1, 0] * 5002, "x": [1.0] * 10_001 + [0.5, 2.0, 2.5]}))
    assert "fractions came later: 2." in cli("train", name).err


@pytest.mark.parametrize("model", ["m", "serving"])
def test_predicting_warns_of_a_column_that_changed_its_spelling(cli, ads, model):
    cli("train", write("a.csv", ads), *flags(ADS), "-om")
    cli("export", "m", "-o", "serving")
    shouted = pa.array([device.upper() for device in ads["device"].to_pylist()])
    write(
        "b.csv",
        ads.drop_columns("device").append_column("device", shouted).append_column("new", shouted),
    )
    said = cli("predict", model, "b.csv", "b.csv").err
    assert "add nothing, in 'device'." in said
    assert said.count("not used: 'new'") == 1


def test_counts_are_suggested_for_buckets_and_not_bucketed(cli):
    counts = np.random.default_rng(0).lognormal(2, 2, 1000).astype(int)
    outcome = cli("train", write("a.csv", pa.table({"click": CLICKS, "views": counts})), "--json")
    assert "may be counts: 'views'" in outcome.err
    assert outcome.json["columns"]["views"] == "categorical"


def test_evaluating_on_a_learned_file(cli, ads):
    log = ads.select(["click", "country"])
    cli("train", write("a.csv", log[:1000]), "-om")
    assert "has learned a.csv" in cli("evaluate", "m", "a.csv").err
    assert "has learned" not in cli("evaluate", "m", write("b.csv", log[1000:2000])).err
