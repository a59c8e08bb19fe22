"""The role `position`, and `--context`."""

import pickle

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from helpers import may_warn, write
from sklearn.metrics import roc_auc_score
from test_onnx import run

import trenches
from trenches.simulate.funnel import funnel


def simulated_log(rows, seed=0):
    """Better ads were put higher. Return the log, and each row's true chance of a click at the top."""
    impressions, clicks, _, truth = (
        pa.Table.from_batches(each) for each in zip(*funnel(rows, seed), strict=True)
    )
    clicked = pa.compute.is_in(impressions["id"], clicks["id"].combine_chunks())
    log = impressions.drop_columns(["id", "time"]).append_column("click", clicked)
    return log, truth["at_top"].to_numpy()


LOG, _ = simulated_log(600_000)
LATER, AT_TOP = (each[-5000:] for each in simulated_log(600_000, 1))
CANDIDATES = LATER.drop_columns(["position", "click"])


def trained(data=LOG, **settings):
    model = trenches.Model(**{"position": "position"} | settings)
    model.learn(data)
    return model


def at(position, rows=CANDIDATES):
    return rows.append_column("position", pa.array([position] * len(rows)))


@pytest.mark.filterwarnings("error::trenches.TrenchesWarning")
@pytest.mark.parametrize("auto", [False, True])
def test_rows_without_a_position_get_the_true_rate_at_the_top(auto):
    model, blind = trained(auto=auto), trained(auto=auto, position=None, ignore=["position"])
    predicted, ignored = model.predict(CANDIDATES), blind.predict(CANDIDATES)
    assert 0.93 < predicted.sum() / AT_TOP.sum() < 1.07
    assert ignored.sum() / AT_TOP.sum() < 0.7
    assert predicted == pytest.approx(model.predict(at(1)), rel=1e-9)
    assert predicted == pytest.approx(model.predict(at(None)), rel=1e-9)
    assert model.predict(at(4)).sum() / predicted.sum() < 0.45

    def error(found):
        return np.std(np.log(found / AT_TOP))

    assert error(predicted) < 0.7 * error(ignored)


@pytest.mark.long
@pytest.mark.parametrize("settings", [{}, {"auto": True}], ids=str)
def test_the_top_is_used_wherever_a_model_scores(cli, serve, settings):
    model, rows = trained(LOG[-20_000:], **settings), CANDIDATES[:30].to_pylist()
    expected = model.predict(at(1)[:30])
    assert [model.predict_one(row) for row in rows] == pytest.approx(expected)
    model.export("serving")
    scored = cli("predict", "serving", write("a.csv", CANDIDATES[:30]), "-o", "p.csv")
    assert "warning" not in scored.err
    assert pa.csv.read_csv("p.csv")["probability"].to_numpy() == pytest.approx(expected)
    server = serve("serving")
    assert server.post("predict", rows=rows)["probabilities"] == pytest.approx(expected)
    lower = server.post("predict", rows=rows, context={"position": 3})["probabilities"]
    assert lower == pytest.approx(model.predict(at(3)[:30]))
    assert "not a number" in str(server.post("predict", 422, rows=[{"position": "top"}]))
    model.export("m.onnx")
    mixed = LATER[:200].to_pandas()
    mixed.loc[::2, "position"] = None
    assert run(mixed) == pytest.approx(model.predict(mixed), abs=1e-5)
    terms = model.explain(rows)
    assert "(clipping)" not in terms["feature"].to_pylist()


@may_warn("new to the model")
def test_rows_without_a_position_are_learned_at_the_top_however_they_arrive():
    positions = LOG["position"].to_numpy()[:4000] - 1  # The top is 0.
    gaps = (positions == 0) & (np.arange(4000) > 100) & (np.arange(4000) % 2 == 0)
    full, gappy = (
        LOG[:4000].set_column(4, "position", pa.array(positions, mask=m)) for m in (None, gaps)
    )
    pieces = trained(gappy[:1500])
    pieces = pickle.loads(pickle.dumps(pieces))
    for row in gappy[1500:].to_pylist():
        pieces.learn_one(row, row["click"])
    assert pieces.predict(CANDIDATES) == pytest.approx(trained(full).predict(CANDIDATES), rel=1e-9)


def test_groups_are_ranked_at_the_top():
    model, grouped = trained(), LATER.append_column("auction", [np.zeros(len(LATER), int)])
    expected = 1 - roc_auc_score(LATER["click"], model.predict(CANDIDATES))
    measured = model.evaluate(grouped, group="auction").variants["default"]
    assert measured.group_auc_loss == pytest.approx(expected, abs=1e-3)
    assert measured.auc_loss < expected - 0.01
    learned = model.learn(grouped, group="auction", allow=["shift"]).variants["default"]
    assert learned.group_auc_loss == pytest.approx(expected, abs=0.01)


def test_inspect_and_the_report_show_each_position(cli, show):
    model = trained()
    model.save("m")
    found = cli("inspect", "m", "--json").json["positions"]
    assert [each["position"] for each in found] == [1, 2, 3, 4]
    assert [each["odds_ratio"] for each in found] == pytest.approx(np.arange(1, 5) ** -0.9, rel=0.1)
    assert show(model.evaluate(LATER)).locator("#positions tbody tr").count() == 4


def test_a_column_that_looks_like_a_position_gets_a_note(cli):
    assert "with --position 'position'" in cli("train", write("a.csv", LOG[:2000])).err
    for flag in "--position=position", "--hash-bits=18", "--normalize=l2":
        assert "--position" not in cli("train", "a.csv", flag).err


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--position=slot"], 1, "no column 'slot'"),
        (["--position=position", "--cross=position:ad"], 2, "cannot be given a kind, crossed"),
        (["--position=position", "--normalize=l2"], 2, "cannot go with normalize"),
        (["--position=click"], 2, "both the label and the position"),
        (["--position=ad"], 1, "line 2, column 'ad'"),
    ],
)
def test_what_is_no_position_is_refused(cli, flags, status, message):
    assert message in cli("train", write("a.csv", LOG[:50]), *flags, status=status).err


@may_warn("new to the model")
def test_context_gives_every_row_a_value(cli):
    model = trained(LOG[:20_000])
    model.save("m")
    ads = write("ads.csv", LATER.select(["ad", "topic", "click"]))
    flags = "--context", "country=FR", "--context=Position=2", "--context=device=phone"
    cli("predict", "m", ads, *flags, "-o", "p.csv")
    expected = model.predict(ads, context={"country": "FR", "position": 2, "device": "phone"})
    assert pa.csv.read_csv("p.csv")["probability"].to_numpy() == pytest.approx(expected)
    ratio = cli("evaluate", "m", ads, *flags, "--json").json["variants"]["default"]["click_ratio"]
    assert ratio == pytest.approx(expected.sum() / np.count_nonzero(LATER["click"]))
    assert "country=FR" in cli("explain", "m", ads, *flags).out
    assert "'country'?" in cli("predict", "m", ads, "--context=contry=FR", status=2).err
    assert "COL=VALUE" in cli("predict", "m", ads, "--context=country", status=2).err
    assert "also in the context" in cli("predict", "m", ads, *flags, "--context=ad=a", status=1).err


@pytest.mark.filterwarnings("ignore:Nearly all values are new")
@pytest.mark.parametrize(("stray", "count"), [(-1, 1), (0, 3), (-1, 1500)])
def test_a_stray_position_is_not_the_top(stray, count):
    positions = LOG["position"].to_numpy()[:6000].astype(float)
    positions[: 2 * count : 2], positions[5::7] = stray, np.nan
    log = LOG[:6000].set_column(4, "position", pa.array(positions, from_pandas=True))
    model = trained(log)
    expected = model.predict(CANDIDATES)
    assert expected == pytest.approx(model.predict(at(1)), rel=1e-9)
    trained(log[:1500]).save("m")
    resumed = trenches.load("m")
    resumed.learn(log[1500:])
    assert resumed.predict(CANDIDATES) == pytest.approx(expected, rel=1e-9)
    model.export("m.onnx")
    assert run(CANDIDATES.to_pandas().assign(position=np.nan)) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("role", ["position", "stage"])
def test_calibration_is_not_by_a_column_that_auctions_lack(role):
    settings = {"position": None} | {role: "position"}
    with pytest.raises(trenches.SettingsError, match=f"is the {role}"):
        trained(LOG[:500], **settings).calibrate(LATER, by="Position")
    with pytest.raises(trenches.SettingsError, match=f"is the {role}"):
        trained(LOG[:500], calibrate="power", calibrate_by="position", **settings)
