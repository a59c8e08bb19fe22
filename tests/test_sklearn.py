import pickle

import numpy as np
import pyarrow as pa
import pytest
import reference
from helpers import may_warn
from scipy import sparse, special
from sklearn.base import clone
from sklearn.feature_extraction import FeatureHasher
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.estimator_checks import parametrize_with_checks

import trenches
from trenches.sklearn import FTRLClassifier

ONE_STEP = "An online learner takes one step for a row of weight 2, and two for a repeated row."
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": ONE_STEP,
    "check_sample_weight_equivalence_on_sparse_data": ONE_STEP,
}


@parametrize_with_checks(
    [FTRLClassifier(), FTRLClassifier(auto=True)],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
)
@may_warn("Row weights reach", "row is a click")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_dense_sparse_and_partial_fits_match_the_slow_version():
    random = np.random.default_rng(0)
    X = random.normal(size=(500, 6)) * (random.random((500, 6)) < 0.6)
    y, w = np.where(X[:, 0] + random.normal(size=500) > 0, "yes", "no"), random.random(500) * 2
    slow = reference.Learner()
    for row, label, weight in zip(X, y, w, strict=True):
        slow.learn(dict(enumerate(row)) | {"intercept": 1}, label == "yes", weight)
    in_parts = FTRLClassifier(prior=False)
    for part in np.array_split(np.arange(500), 7):
        in_parts.partial_fit(X[part], y[part], ["no", "yes"], w[part])
    for fitted in (
        FTRLClassifier(prior=False).fit(X, y, w),
        FTRLClassifier(prior=False).fit(sparse.csc_array(X), y, w),
        in_parts,
    ):
        np.testing.assert_allclose(fitted.coef_, [[slow.weight(i) for i in range(6)]], atol=1e-12)
        by_hand = X @ fitted.coef_[0] + fitted.intercept_
        np.testing.assert_allclose(fitted.decision_function(X), by_hand, atol=1e-12)
        np.testing.assert_allclose(fitted.predict_proba(X)[:, 1], special.expit(by_hand))


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_frame_is_taken_as_the_model_takes_it(ads, library):
    log = ads.select(["click", "country", "ad", "bid"]).slice(0, 5000)
    frame = pytest.importorskip(library).DataFrame(log.drop_columns("click").to_pydict())
    fitted = FTRLClassifier(cross=["country:ad"], prior=False).fit(frame, log["click"].to_numpy())
    model = trenches.Model(cross=["country:ad"], prior=False)
    model.learn(log)
    restored = pickle.loads(pickle.dumps(fitted))
    assert restored.predict_proba(frame)[:, 1].tolist() == model.predict(log).tolist()
    weights = {row["name"]: row["weight"] for row in model.weights().to_pylist()}
    assert weights.pop("(intercept)") == fitted.intercept_[0]
    assert dict(zip(fitted.coef_names_, fitted.coef_[0], strict=True)) == weights


@pytest.mark.parametrize("auto", [False, True])
def test_the_intercept_has_the_prior(auto):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(3000, 3)), random.random(3000) < 0.05
    fitted = FTRLClassifier(auto=auto).fit(sparse.csr_array(X), y)
    assert fitted.intercept_ == pytest.approx(-3, abs=0.3)
    by_hand = X[:9] @ fitted.coef_[0] + fitted.intercept_
    assert fitted.decision_function(X[:9]) == pytest.approx(by_hand)


def test_under_auto_an_array_gives_what_its_frame_gives():
    random = np.random.default_rng(0)
    ad, price = random.integers(0, 20, 3000), random.lognormal(5, 2, 3000)
    y = random.random(3000) < special.expit(ad % 3 + np.log(price) / 2 - 5)
    X, frame = np.column_stack([ad, price]), pa.table({"x0": ad, "x1": price})
    from_frame = FTRLClassifier(auto=True).fit(frame, y).predict_proba(frame)
    assert FTRLClassifier(auto=True).fit(X, y).predict_proba(X).tolist() == from_frame.tolist()


def test_no_column_is_left_out_and_no_leak_stops():
    y = np.random.default_rng(0).random(2000) < 0.2
    frame = pa.table({"time": 1_700_000_000 + np.arange(2000), "bought": y * 1})
    fitted = FTRLClassifier(l1=0).fit(frame, y)
    assert {name.split("=")[0] for name in fitted.coef_names_} == {"time", "bought"}


def test_in_a_pipeline_and_a_grid_search(ads):
    rows = ads.select(["country", "ad"]).slice(0, 6000).to_pylist()
    search = GridSearchCV(
        make_pipeline(FeatureHasher(), FTRLClassifier()),
        {"ftrlclassifier__l1": [1e6, 1.0]},
        scoring="neg_log_loss",
        cv=2,
    )
    search.fit(rows, ads["click"].to_numpy()[:6000])
    assert search.best_params_ == {"ftrlclassifier__l1": 1.0}
    assert search.best_estimator_[-1].coef_.shape == (1, 2**20)


def ads(rows, seed):
    random = np.random.default_rng(seed)
    ad, noise, position = random.integers(0, [[20], [5], [3]], (3, rows))
    X = pa.table({"noise": noise.astype(str), "ad": ad.astype(str), "position": position + 1})
    return X.to_pandas(), random.random(rows) < (0.05 + ad / 25) / (1 + position / 4)


def test_any_setting_is_a_parameter():
    X, y = ads(4000, 0)
    settings = {"position": "position", "interactions": "fm", "half_life": 2000, "l1": 0.3}
    model = trenches.Model(**settings)
    model.learn(X.assign(click=y))
    fitted = clone(FTRLClassifier().set_params(**settings)).fit(X, y)
    assert fitted.predict_proba(X)[:, 1] == pytest.approx(model.predict(X), abs=1e-12)
    with pytest.raises(TypeError, match="Did you mean 'half_life'"):
        FTRLClassifier(halflife=3)


def test_eval_set_keeps_the_best_pass():
    (X, y), held_out = ads(300, 0), ads(3000, 1)
    X["noise"] = np.arange(300).astype(str)
    held_out[0]["noise"] = (np.arange(3000) % 300).astype(str)
    fitted = FTRLClassifier(passes=30, l1=0, alpha=0.3).fit(X, y, eval_set=[(X, y), held_out])
    learned, losses = (fitted.evals_result_[f"valid_{n}"]["log_loss"] for n in (0, 1))
    assert fitted.best_pass_ == np.argmin(losses) + 1 == len(losses) - 1
    assert min(losses) == pytest.approx(log_loss(held_out[1], fitted.predict_proba(held_out[0])))
    assert learned == pytest.approx([log_loss(y, fitted.predict_proba(X))])


def test_class_weight_is_a_sample_weight():
    X, y = ads(2000, 0)
    for given in "balanced", {False: 1, True: 3}:
        weighted = FTRLClassifier().fit(X, y, compute_sample_weight(given, y))
        found = FTRLClassifier(class_weight=given).fit(X, y)
        assert np.array_equal(found.predict_proba(X), weighted.predict_proba(X))


def test_feature_importances_are_by_column_and_a_pickle_holds_no_rows():
    X, y = ads(6000, 0)
    for rows in X, X.to_numpy(float), sparse.csr_matrix(X.to_numpy(float)):
        fitted = FTRLClassifier().fit(rows, y)
        found, stored = fitted.feature_importances_, pickle.dumps(fitted)
        assert found.argmax() == 1 and found[0] < 0.1 and found.sum() == pytest.approx(1)
        assert not hasattr(pickle.loads(stored), "_last_rows")
        assert np.array_equal(pickle.loads(stored).feature_importances_, found)
