import pickle

import numpy as np
import pyarrow as pa
import pytest
from conftest import simulated
from helpers import ADS, flags, may_warn, read_probabilities, write
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import log_loss

import trenches
from trenches.calibration import isotonic, power
from trenches.calibration.aggregates import Points
from trenches.calibration.layer import Fitted, Layer

METHODS = ["isotonic", "power"]
DISTORTIONS = {"FR": (1.5, 1.0), "DE": (0.4, 0.7), "JP": (2.0, 1.4)}


@pytest.fixture(scope="module")
def plain():
    """Its prediction rises with x."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=50_000)
    model = trenches.Model(numeric="x")
    model.learn(pa.table({"x": x, "click": rng.random(len(x)) < 1 / (1 + np.exp(2.3 - 0.7 * x))}))
    return pickle.dumps(model)


def drawn(model, rows, seed, distortions=DISTORTIONS):
    rng = np.random.default_rng(seed)
    which = rng.integers(0, len(distortions), rows)
    log = pa.table({"x": rng.normal(size=rows), "country": np.array(list(distortions))[which]})
    scales, powers = np.array(list(distortions.values()))[which].T
    truth = scales * model.predict(log, uncalibrated=True) ** powers
    return log.append_column("click", [rng.random(rows) < truth])


def test_power_recovers_each_slices_distortion(plain):
    model = pickle.loads(plain)
    model.calibrate(drawn(model, 1_000_000, 1), "power", by="country")
    for country, expected in DISTORTIONS.items():
        rows = pa.table({"x": [-1.0, 1.0], "country": [country] * 2})
        before, after = np.log([model.predict(rows, uncalibrated=True), model.predict(rows)])
        kappa, log_gamma = np.polyfit(before, after, 1)
        assert (np.exp(log_gamma), kappa) == pytest.approx(expected, rel=0.05)


def test_isotonic_brings_slices_to_their_clicks_and_keeps_the_order(plain):
    model = pickle.loads(plain)
    found = model.calibrate(drawn(model, 500_000, 1), by="country")
    assert found.slices["FR"].before == pytest.approx(1 / 1.5, abs=0.03)
    assert found.slices["FR"].after == pytest.approx(1, abs=0.05)
    metrics = model.evaluate(drawn(model, 500_000, 2)).metrics().to_pylist()
    assert len(metrics) == 4
    for row in metrics:
        assert row["clicks"] > 10_000
        assert row["click_ratio"] == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("method", METHODS)
@may_warn("is missing in|have shifted too")
def test_outputs_stay_inside_and_thin_slices_lean_on_the_whole(plain, method):
    model = pickle.loads(plain)
    thin = drawn(model, 150, 3, {"thin": (4.0, 1.0)})
    model.calibrate(pa.concat_tables([drawn(model, 100_000, 1), thin]), method, by="country")

    def curve(country, x):
        return model.predict(pa.table({"x": x, "country": [country] * len(x)}))

    for country in *DISTORTIONS, "thin", "unseen":
        assert (np.diff(curve(country, np.linspace(-15, 15, 301))) > 0).all()
        assert 0 < curve(country, [-1e3])[0] < curve(country, [1e3])[0] < 1
    assert curve("unseen", [0.0]) == curve("other", [0.0])
    own = 4 * model.predict_one({"x": 0}, uncalibrated=True)
    assert curve("unseen", [0.0]) < curve("thin", [0.0]) < 0.6 * own


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("slices", [1, 10, 100])
def test_a_calibrated_model_loses_next_to_nothing(plain, method, slices):
    model, same = pickle.loads(plain), {f"c{n}": (1, 1) for n in range(slices)}
    model.calibrate(drawn(model, 100_000, 1, same), method, by="country")
    fresh = drawn(model, 400_000, 2, same)
    before, after = (log_loss(fresh["click"], model.predict(fresh, uncalibrated=u)) for u in (1, 0))
    assert after < 1.001 * before


def test_fits_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    predicted, weights = np.linspace(0.01, 0.3, 60), rng.uniform(2000, 9000, 60)
    points = Points(predicted, weights, 1.0 * rng.poisson(weights * 0.3 * predicted**0.3))
    theirs = PoissonRegressor(alpha=0, tol=1e-12, solver="newton-cholesky")
    theirs.fit(np.log(predicted)[:, None], points.clicks / weights, sample_weight=weights)
    assert power.fit(points) == pytest.approx([np.exp(theirs.intercept_), *theirs.coef_])

    groups = isotonic.grouped(points)
    theirs = IsotonicRegression().fit(
        groups.predicted, groups.clicks / groups.weights, groups.weights
    )
    knots, rates = 1 / (1 + np.exp(-np.array(isotonic.fit(points))))
    assert 5 < len(knots) < len(groups.weights)
    assert rates == pytest.approx(theirs.predict(knots))


@pytest.mark.long
@pytest.mark.parametrize("by", ["Country", "bid"])
def test_the_layer_is_part_of_the_model(cli, ads, by):
    write("a.csv", ads)
    fresh = write("b.csv", simulated("ads", 30_000, seed=1))
    cli("train", "a.csv", *flags(ADS), "--grid=l1=1,5", "-o", "m")
    assert "Ratio after" in cli("calibrate", "m", fresh, "-o", "c", "--by", by).out
    cli("export", "c", "-o", "s", "--variant=l1=5")

    def predicted(*arguments):
        cli("predict", arguments[0], fresh, "-o", "p.csv", *arguments[1:])
        return read_probabilities("p.csv")

    expected = predicted("c", "--variant=l1=5")
    assert (predicted("s") == expected).all()
    assert (predicted("s", "--uncalibrated") == predicted("m", "--variant=l1=5")).all()
    assert (predicted("s", "--uncalibrated") != expected).all()
    log, serving = simulated("ads", 30_000, seed=1), trenches.load("s")
    assert [serving.predict_one(row) for row in log[:50].to_pylist()] == expected[:50].tolist()
    measured = cli("evaluate", "m", fresh, "--against=s", "--json").json["variants"]["s"]
    assert measured["log_loss"] == pytest.approx(log_loss(log["click"], expected))
    assert "--uncalibrated" in cli("export", "c", "--as=weights", "-o", "w.csv", status=2).err

    assert "has learned a.csv" in cli("calibrate", "m", "a.csv", "-o", "x", status=1).err
    assert "calibration follows the recent rows" in cli("train", fresh, "--resume", "c").err
    cli("train", fresh, "--resume", "m")
    assert (predicted("c", "--uncalibrated") == predicted("m")).all()
    assert (predicted("c") != predicted("m")).all()


@pytest.mark.long
@pytest.mark.parametrize("method", METHODS)
def test_training_fits_the_layer_and_resumes_exactly(method):
    log, fresh = simulated("ads", 300_000), simulated("ads", 300_000, seed=1)
    settings = {
        "ignore": ["country", "time", "query_id"],
        "calibrate": method,
        "calibrate_by": "country",
    }
    whole, parts = trenches.Model(**settings), trenches.Model(**settings)
    whole.learn(log)
    parts.learn(log[:200_001])
    parts = pickle.loads(pickle.dumps(parts))
    for row in log[200_001:200_011].to_pylist():
        parts.learn_one(row, row["click"])
    parts.learn(log[200_011:])
    assert (whole.predict(fresh) == parts.predict(fresh)).all()
    before, after = (log_loss(fresh["click"], whole.predict(fresh, uncalibrated=u)) for u in (1, 0))
    assert after < 0.999 * before


@may_warn("Times are out of order")
def test_negative_rate_predicts_the_full_log():
    log, fresh = simulated("ads", 400_000), simulated("ads", 200_000, seed=1)
    log = log.take(np.random.default_rng(1).permutation(len(log)))  # Or it follows the last hours.
    kept = (log["click"].to_numpy() == 1) | (np.random.default_rng(0).random(len(log)) < 0.1)
    model = trenches.Model(**ADS, negative_rate=0.1)
    summary = model.learn(log.filter(kept))
    assert summary.click_rate == pytest.approx(np.mean(log["click"]), rel=0.02)
    assert summary.variants["default"].click_ratio == pytest.approx(1, abs=0.05)
    assert model.predict(log).sum() == pytest.approx(np.sum(log["click"]), rel=0.05)
    on_full = model.evaluate(fresh, negative_rate=1).variants["default"].click_ratio
    assert on_full == pytest.approx(model.predict(fresh).sum() / np.sum(fresh["click"]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--calibrate-by=a", "needs a method"),
        ("--calibrate=power --passes=2", "later passes"),
        ("--calibrate=power --calibrate-by=Click", "is the label"),
    ],
)
def test_refusals(cli, arguments, message):
    assert (
        message in cli("train", write("a.csv", "click,a\n1,x\n"), *arguments.split(), status=2).err
    )


def test_isotonic_curves_interpolate_and_codes_stand_for_keys():
    rng = np.random.default_rng(0)
    curves = [np.sort(rng.normal(-1, 2, (2, knots))).tolist() for knots in (50, 1, 7)]
    layer = Layer("isotonic", None, [Fitted([f"{key:016x}" for key in (5, 9)], curves)])
    keys, codes = np.array([9, 3, 5], np.uint64), rng.integers(0, 3, 1000)
    log_odds = rng.normal(-1, 3, 1000)
    predicted = 1 / (1 + np.exp(-log_odds))
    for rows, (before, after) in zip((codes >= 0, codes == 2, codes == 0), curves, strict=True):
        log_odds[rows] += np.interp(log_odds[rows], before, np.subtract(after, before))
    expected = pytest.approx(1 / (1 + np.exp(-log_odds)), abs=1e-12)
    assert layer.apply(0, predicted, keys, codes) == expected
    assert layer.apply(0, predicted, keys[codes]) == expected
