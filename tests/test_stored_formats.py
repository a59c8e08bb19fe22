"""Files that earlier releases wrote, which must keep opening whole. Never write them anew.

They hold a few simulated rows. `expected.json` has what they gave then.
"""

import json
import shutil
from pathlib import Path

import onnxruntime
import pytest
from first_release import log
from helpers import may_warn

import trenches
from trenches.settings.portfolio import PORTFOLIO
from trenches.state.file import model_file

STORED = Path(__file__).with_name("stored")
EXPECTED = json.loads((STORED / "expected.json").read_text())
ROWS = EXPECTED["rows"]


@pytest.mark.parametrize("name", EXPECTED["models"])
@may_warn("row is a click")
def test_a_model_predicts_and_learns_as_it_did(name):
    model, expected = trenches.load(STORED / name), EXPECTED["models"][name]
    assert model.predict(ROWS, variant="best") == pytest.approx(expected["probabilities"], rel=1e-9)
    assert model.weights()["name"].to_pylist()[:3] == expected["strongest"]
    if "uncertainties" in expected:
        assert model.uncertainty(ROWS) == pytest.approx(expected["uncertainties"], rel=1e-9)
    if "after_learning" in expected:
        model.learn(ROWS)
        assert model.predict(ROWS) == pytest.approx(expected["after_learning"], rel=1e-9)


def test_an_auto_model_predicts_and_learns_as_it_did_under_a_later_portfolio(monkeypatch):
    monkeypatch.setitem(PORTFOLIO, "linear", {"alpha": 0.5})
    expected = json.loads((STORED / "auto-1.json").read_text())
    for name in "auto-serving-1.model", "auto-1.model":
        model = trenches.load(STORED / name)
        assert model.predict(ROWS) == pytest.approx(expected["probabilities"], rel=1e-5)
    rows = [{name: row[name] for name in ("country", "device", "position")} for row in ROWS]
    model.learn([row | {"click": int(n % 7 == 0)} for n, row in enumerate(rows * 60)])  # A refit.
    model._state.engine.shifts[:] = 0  # That release fitted no level.
    assert model.predict(ROWS) == pytest.approx(expected["after_learning"], rel=1e-4)


def test_an_auto_model_keeps_its_blends_history_and_the_names_that_onnx_needs():
    model = trenches.load(path := STORED / "auto-named-1.model")
    expected = json.loads(path.with_suffix(".json").read_text())
    assert model.predict(ROWS) == pytest.approx(expected["probabilities"], rel=1e-5)
    assert [row for row, _ in model._state.history.blend_weights] == expected["blends_fitted_at"]
    model.export("m.onnx", form="onnx")
    cells = {name: [str(row[name]) for row in ROWS] for name in ("country", "device", "position")}
    (scored,) = onnxruntime.InferenceSession("m.onnx").run(None, cells)
    assert scored == pytest.approx(expected["probabilities"], abs=1e-5)


@may_warn("is missing in|have shifted too")
def test_a_model_with_a_level_and_fitted_columns_goes_on_as_it_did():
    expected = json.loads((STORED / "level-2.json").read_text())
    for name in "serving-2.model", "level-2.model":
        model = trenches.load(STORED / name)
        assert model.predict(expected["rows"]) == pytest.approx(expected["probabilities"], rel=1e-9)
    model.learn(log().select(["click", "country", "device", "position"])[1500:1700].to_pylist())
    assert model.predict(expected["rows"]) == pytest.approx(expected["after_learning"], rel=1e-9)


def test_an_amended_model_that_forgets_under_a_bound_goes_on_as_it_did(cli):
    path = STORED / "long-lived-1.model"
    model, expected = trenches.load(path), json.loads(path.with_suffix(".json").read_text())
    rows = [{name: row[name] for name in ("country", "device", "position")} for row in ROWS]
    assert model.predict(rows) == pytest.approx(expected["probabilities"], rel=1e-9)
    model.learn([row | {"click": n % 2} for n, row in enumerate(rows)])
    assert model.predict(rows) == pytest.approx(expected["after_learning"], rel=1e-9)
    shown = cli("inspect", path, "--json").json
    assert shown["evicted_features"] > 0 and shown["amendments"][0]["row"] == 600
    assert "unnamed" not in cli("train", "--resume", path, "-o=m", "--amend", "--ignore=device").err


@pytest.mark.parametrize("path", sorted(STORED.rglob("*.model")), ids=lambda path: path.name)
@may_warn("is missing in|have shifted too")
def test_a_model_that_is_saved_again_is_whole(path):
    trenches.load(path).save("again")
    trenches.load("again").save("once-more")
    assert Path("again").read_bytes() == Path("once-more").read_bytes()
    (old, before), (new, after) = (model_file.load(each) for each in (path, Path("again")))
    for name in "settings", "schema", "history", "layer":
        assert getattr(old, name) == getattr(new, name)
    assert all(after[name] == before[name] for name in ("tables", "names"))
    rows = [{name: row[name] for name in ("country", "device", "position")} for row in ROWS]
    if "history" in path.name:
        rows = json.loads((STORED / "history-2.json").read_text())["rows"]
    assert (
        trenches.load("again").predict(rows).tolist() == trenches.load(path).predict(rows).tolist()
    )


def test_a_servers_state_goes_on(serve):
    shutil.copytree(STORED / "state-1", "state")
    server = serve("absent.model", "--learn", "--state=state", "--wait=0")
    assert server.show("a") == {"accepted": 0, "repeats": 1}
    status = server.drained()
    assert (status["rows_learned"], status["clicks_learned"]) == (3, 2)


def test_a_staged_servers_state_goes_on(serve):
    shutil.copytree(STORED / "state-2", "state")
    server = serve("absent.model", "--learn", "--state=state", "--wait=2s", "--stages=1s")
    assert server.show("a") == {"accepted": 0, "repeats": 1}
    status = server.drained()
    assert (status["rows_learned"], status["clicks_learned"]) == (5, 1)


def test_a_model_with_trees_positions_and_stages_predicts_as_it_did():
    expected = json.loads((STORED / "history-2.json").read_text())
    for name in "history-serving-2.model", "history-2.model":
        model = trenches.load(STORED / name)
        assert model.predict(expected["rows"]) == pytest.approx(expected["probabilities"], rel=1e-6)
    learned = model.learn(
        [{"click": n % 2, "user": "u1", "ad": "a1", "stage": 0} for n in range(4)]
    )
    assert learned.trees > 0


def test_a_registry_opens(cli):
    shutil.copy(STORED / "registry-1.db", "trenches-signals.db")
    shown = cli("signals", "show", "country@1", "--json").json
    assert (shown["consumers"], shown["platforms"]) == (["feed"], ["web"])
    assert [each["status"] for each in shown["history"]] == ["proposed", "approved"]
