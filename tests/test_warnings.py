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
        (ROWS[::-1] + 1_700_000_000, {"time": "x"}, "999 rows are older.*row 2"),
        (ROWS, {"weight": "x"}, "weights reach 999"),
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


def test_evaluating_on_a_learned_file(cli, ads):
    log = ads.select(["click", "country"])
    cli("train", write("a.csv", log[:1000]), "-om")
    assert "has learned a.csv" in cli("evaluate", "m", "a.csv").err
    assert "has learned" not in cli("evaluate", "m", write("b.csv", log[1000:2000])).err
