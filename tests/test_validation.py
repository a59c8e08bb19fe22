"""Held-out metrics after each pass, and tuning from Python."""

import pickle
import signal
from pathlib import Path

import pyarrow as pa
import pytest
from conftest import simulated
from helpers import write

import trenches
from trenches.jobs import training

ROLES = {"time": "time", "query": "query_id"}
SLOW = ROLES | {"alpha": 0.02, "l1": 0.3}
TRAIN = ("train", "log.csv", "--time=time", "--query=query_id", "--alpha=0.02", "--l1=0.3")


@pytest.fixture
def log(ads):
    write("log.csv", ads[:4000])
    return ads[:4000]


@pytest.fixture
def held_out():
    write("held.csv", rows := simulated("ads", 4000, seed=1))
    return rows


def digest(cli, model):
    return cli("inspect", model, "--json").json["digest"]


def test_it_stops_at_a_worse_pass_and_saves_the_one_before(cli, log, held_out):
    outcome = cli(*TRAIN, "--validate=held.csv", "--passes=50", "-o", "best", "--json")
    found = outcome.json["validation"]
    losses, kept = [each["default"]["log_loss"] for each in found["passes"]], found["kept_pass"]
    assert 1 < kept == len(losses) - 1 and losses[kept - 1] == min(losses) < losses[-1]
    assert f"pass {kept}  held-out LogLoss {min(losses):.5f}" in outcome.err
    plain = cli(*TRAIN, f"--passes={kept}", "-o", "plain", "--json").json
    assert digest(cli, "best") == digest(cli, "plain")
    assert (plain["variants"], plain["validation"]) == (outcome.json["variants"], None)
    evaluated = cli("evaluate", "best", "held.csv", "--json").json
    assert evaluated["variants"]["default"].items() >= found["passes"][kept - 1]["default"].items()
    assert found["baseline_log_loss"] == evaluated["baseline_log_loss"]


def test_checkpoints_of_a_worse_pass_are_replaced(cli, log, held_out):
    cli(*TRAIN, "--validate=held.csv", "--passes=50", "-o", "a")
    shown = cli(*TRAIN, "--validate=held.csv", "--passes=50", "-o", "b", "--checkpoint-every=1500")
    assert digest(cli, "a") == digest(cli, "b")
    assert "4,000 held-out rows" in shown.out and " (kept)" in shown.out


def test_the_model_goes_on_from_its_best_pass(log, held_out):
    model, plain, row = trenches.Model(**SLOW), trenches.Model(**SLOW), {"ad": "ad001"}
    model.predict_one(row)
    kept = model.learn(log, validate=held_out, passes=50).validation.kept_pass
    plain.learn(log, passes=kept)
    for each in model, plain:
        each.learn_one(row, 1)
    assert model.predict(held_out).tolist() == plain.predict(held_out).tolist()
    assert model.predict_one(row) == plain.predict_one(row)


def test_an_interrupted_pass_is_undone(cli, log, held_out, monkeypatch):
    def learn_batch(state, *rest, learn=training.learn_batch):
        if state.history.rows == 2 * len(log):
            signal.raise_signal(signal.SIGINT)
        return learn(state, *rest)

    cli(*TRAIN, "--passes=2", "-o", "plain")
    monkeypatch.setattr(training, "learn_batch", learn_batch)
    stopped = cli(*TRAIN, "--validate=held.csv", "--passes=5", "-o", "m", status=130)
    assert "--resume m --relearn --passes 3 --validate held.csv" in stopped.err
    assert digest(cli, "m") == digest(cli, "plain")


def test_a_calibrated_model_is_measured_as_it_predicts(log, held_out):
    model = trenches.Model(calibrate="power", negative_rate=0.5, slice="country", **SLOW)
    (found,) = model.learn(log, validate=held_out).validation.passes
    assert found["default"].log_loss == model.evaluate(held_out).variants["default"].log_loss


def test_under_tune_the_best_variant_is_judged(log, held_out):
    model = trenches.Model(**ROLES)
    summary = model.learn(log, validate=held_out, tune=True, passes=20)
    found = summary.validation
    assert found.variant == summary.best != "default"
    kept = found.passes[found.kept_pass - 1][summary.best]
    assert kept.log_loss == pytest.approx(model.evaluate(held_out).variants["default"].log_loss)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("click,ad\n1,a\nmaybe,b\n", "held.csv, line 3"),
        ("click\n1\n", "which the model uses"),
        ("ad\na\n", "which is the model's label"),
        ("click,ad\n", "no rows"),
    ],
)
def test_bad_held_out_rows_are_found_before_any_is_learned(text, reason):
    model = trenches.Model(l1=0)
    with pytest.raises(trenches.TrenchesError, match=reason):
        model.learn(pa.table({"click": [1, 0], "ad": ["a", "b"]}), validate=write("held.csv", text))
    assert not len(model.weights())


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--validate=-"], "can be read only once"),
        (["--validate=held.csv", "--workers=2"], "spread over shards"),
        (["--validate=held.csv", "--metrics=held.csv"], "would be overwritten"),
    ],
)
def test_what_cannot_work_is_refused(cli, log, held_out, flags, reason):
    assert reason in cli(*TRAIN, *flags, "-o", "m", status=2).err
    assert not Path("m").exists()


def test_validating_on_the_training_rows_brings_a_warning(cli, log):
    assert "Held-out rows: The model has learned log.csv" in cli(*TRAIN, "--validate=log.csv").err


def test_passes_are_not_chosen_by_the_training_rows(cli, log):
    command = *TRAIN, "--validate", write("copy.parquet", log), "--passes=3", "-o=m"
    assert "has learned copy.parquet" in cli(*command, status=1).err
    assert not Path("m").exists()
    cli(*command, "--allow=learned")


@pytest.mark.parametrize(
    ("settings", "keywords", "flags"),
    [
        ({}, {"tune": True}, ["--tune"]),
        ({"alpha": 0.1}, {"tune": True}, ["--tune", "--alpha=0.1"]),
        ({}, {"grid": {"l1": [0.1, 1]}}, ["--grid=l1=0.1,1"]),
        ({}, {"grid": {"rule": ["fobos"]}, "tune": True}, ["--grid=rule=fobos", "--tune"]),
    ],
)
def test_tune_and_grid_do_what_the_flags_do(cli, log, settings, keywords, flags):
    model = trenches.Model(**ROLES, **settings)
    summary = model.learn("log.csv", checkpoint="python", **keywords)
    by_flags = cli(*TRAIN[:4], *flags, "-o", "flags", "--json").json
    assert summary.to_dict()["variants"] == by_flags["variants"]
    assert digest(cli, "python") == digest(cli, "flags")


def test_a_new_model_can_be_tuned_after_pickling(log):
    model = trenches.Model(rule="fobos", beta=2, **ROLES)
    copy = pickle.loads(pickle.dumps(model))
    assert copy.learn(log, tune=True).variants == model.learn(log, tune=True).variants


def test_tune_and_grid_are_for_a_new_model(log):
    model = trenches.Model(**ROLES)
    for grid in {"l1": 1}, {"l1": []}, {"l1": "12"}, ["l1=1,2"]:
        with pytest.raises(trenches.SettingsError, match="a list of values"):
            model.learn(log, grid=grid)
    with pytest.raises(trenches.TrenchesError, match="label"):
        model.learn(log.drop_columns("click"), tune=True)
    assert list(model.learn(log).variants) == ["default"]
    for keywords in {"tune": True}, {"grid": {"l1": [1, 2]}}:
        with pytest.raises(trenches.SettingsError, match="for a new model"):
            model.learn(log, **keywords)


def test_tune_keeps_a_blend_whole_and_judges_by_it(cli, log, held_out):
    write("ctr.toml", "[variants.a]")
    flags = "--config=ctr.toml", "--blend", "--tune", "--validate=held.csv", "--passes=9"
    outcome = cli(*TRAIN, *flags, "-o", "flags")
    assert outcome.out.endswith("Saved flags\n")
    model = trenches.Model(blend=True, variants={"a": {}}, **SLOW)
    found = model.learn(
        "log.csv", tune=True, validate=held_out, passes=9, checkpoint="python"
    ).validation
    assert digest(cli, "python") == digest(cli, "flags")
    evaluated = model.evaluate(held_out).variants
    assert list(evaluated) == ["blend", "a,beta=0.3", "a,beta=1"]
    assert found.variant == "blend"
    assert found.passes[found.kept_pass - 1]["blend"].log_loss == evaluated["blend"].log_loss


def test_auto_goes_back_to_its_best_pass_and_tune_adds_nothing(cli, log, held_out):
    flags = "--auto", "--tune", "--validate=held.csv", "--passes=20", "--json"
    found = cli(*TRAIN[:4], *flags, "-o", "best").json["validation"]
    assert found["variant"] == "blend" and found["kept_pass"] < len(found["passes"])
    cli(*TRAIN[:4], "--auto", f"--passes={found['kept_pass']}", "-o", "plain")
    assert digest(cli, "best") == digest(cli, "plain")
    model = pickle.loads(pickle.dumps(trenches.Model(auto=True, **ROLES)))
    model.learn("log.csv", tune=True, validate=held_out, passes=20, checkpoint="python")
    assert digest(cli, "python") == digest(cli, "plain")
