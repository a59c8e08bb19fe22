"""A model predicts as many clicks as there are, wherever it is saved."""

import pickle

import numpy as np
import pyarrow as pa
import pytest
from helpers import write
from steady import steady, with_clicks_lost

import trenches
from trenches import Model


@pytest.fixture(scope="module")
def log():
    return steady(400_000)[0]


@pytest.fixture(scope="module")
def ratio():
    rows, chances = steady(30_000, seed=1)
    return lambda model: model.predict(rows).sum() / chances.sum()


@pytest.mark.long
@pytest.mark.parametrize(
    "settings",
    [{}, {"auto": True}, {"subsample": 0.3}, {"half_life": 50_000}, {"calibrate": "isotonic"}],
    ids=str,
)
def test_the_level_is_right_wherever_the_model_is_saved(log, ratio, settings):
    model, ratios = Model(**settings), []
    model.learn(log[:180_000])
    for start in range(180_000, 400_000, 20_000):
        model.learn(log[start : start + 20_000])
        ratios.append(ratio(model))
    assert min(ratios) > 0.96 and max(ratios) < 1.04


def test_it_is_the_shift_that_holds_the_level(log, ratio):
    """A high learning rate makes the weights wander."""
    models, ratios = [Model(alpha=1.0, prior=prior) for prior in (True, False)], []
    for start in range(0, 400_000, 20_000):
        for model in models:
            model.learn(log[start : start + 20_000], allow=["shift"])
        ratios.append([ratio(model) for model in models])
    with_level, without = np.std(ratios[10:], axis=0)
    assert with_level < without / 2


def test_a_downsampled_log_and_counts_give_the_full_logs_level(log, ratio):
    is_kept = (log["click"].to_numpy() == 1) | (np.random.default_rng(0).random(len(log)) < 0.2)
    thinned = Model(negative_rate=0.2)
    thinned.learn(log.filter(is_kept))
    counts = log.group_by(["site", "ad"]).aggregate([("click", "sum"), ("click", "count")])
    counted = Model(label="click_sum", impressions="click_count")
    counted.learn(counts)
    assert [ratio(thinned), ratio(counted)] == pytest.approx([1, 1], abs=0.04)


def test_a_base_that_is_right_leaves_the_prior_nothing_to_add():
    rows, chances = steady(20_000)
    bases = np.log(chances / (1 - chances))
    lines = map("{} 1 {:.4f} |s {}\n".format, rows["click"], bases, rows["site"])
    summary = Model().learn(write("a.vw", "".join(lines)))
    assert summary.variants["default"].click_ratio == pytest.approx(1, abs=0.02)
    assert summary.variants["default"].log_loss < summary.baseline_log_loss


def test_the_level_follows_a_lasting_change(log, ratio):
    model = Model()
    model.learn(pa.concat_tables([log[:340_000], with_clicks_lost(log[340_000:], 0.4)]))
    assert ratio(model) == pytest.approx(0.6, abs=0.05)


@pytest.mark.parametrize(("rows", "last"), [(20_000, 300), (20_000, 2000), (200_000, 2000)])
def test_an_ending_without_clicks_does_not_take_the_level_along(log, ratio, rows, last):
    model = Model()
    model.learn(pa.concat_tables([log[: rows - last], with_clicks_lost(log[-last:], 1)]))
    assert ratio(model) == pytest.approx(1 - 2 * last / rows, abs=0.1)


def test_a_shift_that_rests_on_few_clicks_is_shrunk():
    shifts = []
    for seed in range(10):
        model = Model(alpha=0.5)
        model.learn(steady(2000, seed, base=-4.5)[0])
        shifts.append(model._state.engine.shifts[0])
    assert 0 < np.abs(shifts).max() < 0.05


def test_learning_and_progressive_metrics_never_see_the_shift(log, cli):
    write("all.csv", log[:40_000]), write("a.csv", log[:25_001]), write("b.csv", log[25_001:40_000])
    cli("train", "all.csv", "-o", "whole.model", "--predictions", "whole.csv")
    cli("train", "a.csv", "-o", "parts.model")
    cli("train", "b.csv", "--resume", "parts.model", "--predictions", "rest.csv")
    whole, rest = (np.loadtxt(name, skiprows=1) for name in ("whole.csv", "rest.csv"))
    assert np.array_equal(whole[25_001:], rest)
    first, second = (trenches.load(name) for name in ("whole.model", "parts.model"))
    assert first._state.engine.shifts[0] != 0
    assert np.array_equal(first.predict(log[:100]), second.predict(log[:100]))


@pytest.mark.parametrize("predicts", [False, True])
def test_one_row_at_a_time_gives_the_level_of_a_frame(log, predicts):
    whole, single = Model(), Model()
    whole.learn(log[:6000])
    single.learn(log[:1000])
    for row in log[1000:6000].to_pylist():
        label = row.pop("click")
        if predicts:
            single.predict_one(row)
        single.learn_one(row, label)
    expected = whole.predict(log[:50])
    assert pickle.loads(pickle.dumps(single)).predict(log[:50]) == pytest.approx(
        expected, abs=1e-12
    )
    assert single.predict_one(log.to_pylist()[0]) == pytest.approx(expected[0], abs=1e-12)


def test_every_form_of_the_model_has_the_shift(log):
    model, rows = Model(alpha=0.5), log[:20]
    model.learn(log[:100_000])
    assert abs(model._state.engine.shifts[0]) > 0.001
    expected = model.predict(rows)
    model.export("serving.model")
    assert trenches.load("serving.model").predict(rows) == pytest.approx(expected, abs=1e-12)
    terms = model.explain(rows).group_by("row").aggregate([("log_odds", "sum")]).sort_by("row")
    assert 1 / (1 + np.exp(-terms["log_odds_sum"].to_numpy())) == pytest.approx(expected)
    import onnxruntime

    model.export("model.onnx", form="onnx")
    session = onnxruntime.InferenceSession("model.onnx")
    cells = {
        each.name: np.array(rows[each.name].to_pylist(), object) for each in session.get_inputs()
    }
    assert session.run(None, cells)[0].ravel() == pytest.approx(expected, abs=1e-5)


def test_erasing_a_column_erases_it_from_the_sample_and_fits_the_level_again(log, ratio):
    model = Model()
    model.learn(log)
    model.save("ctr.model")
    before = model._state.engine.sample.rows().features
    users = before.keys[before.signals == model._state.schema.signal_names.index("user")]
    trenches.load("ctr.model", amend=True, ignore=["user", "site"]).save("ctr.model")
    amended = trenches.load("ctr.model")
    assert len(users) > 100
    assert not np.isin(users, amended._state.engine.sample.rows().features.keys).any()
    assert ratio(amended) == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize("settings", [{"shared_value": True, "rule": "ogd"}, {"intercept": False}])
def test_settings_that_cannot_have_a_prior_go_without(log, settings):
    model = Model(**settings)
    model.learn(log[:2000])
    assert not model._state.settings.prior


@pytest.mark.parametrize("by", [[], ["--by", "site"]])
def test_a_calibration_is_kept_and_fitted_again_as_the_model_learns_on(log, cli, by):
    for name, rows in {"a": log[:50_000], "b": log[50_000:50_200], "c": log[60_000:99_000]}.items():
        write(f"{name}.csv", rows)
    write("held.csv", with_clicks_lost(log[100_000:150_000], 0.3))
    cli("train", "a.csv", "-o", "ctr.model")
    cli("calibrate", "ctr.model", "held.csv", "-o", "ctr.model", *by)
    layer = trenches.load("ctr.model")._state.layer
    cli("train", "b.csv", "--resume", "ctr.model")
    assert trenches.load("ctr.model")._state.layer == layer
    cli("train", "c.csv", "--resume", "ctr.model")
    later = trenches.load("ctr.model")._state.layer
    assert later != layer and (later.method, later.column) == (layer.method, layer.column)
    cli("train", "b.csv", "--resume", "ctr.model", "--relearn", "--calibrate", "none")
    assert trenches.load("ctr.model")._state.layer is None
