"""Today's results beside those that the first release gave. Never store them anew."""

import json
import pickle

import pytest
from first_release import CASES, LEARNED_ROWS, STORED, log, results
from sklearn.base import clone

EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.mark.parametrize("case", CASES)
def test_training_and_predicting_give_what_they_gave(cli, case):
    found, expected = results(cli, case), EXPECTED[case]
    assert found["probabilities"] == pytest.approx(expected["probabilities"], rel=1e-9)
    assert (found["nonzero"], found["strongest"]) == (expected["nonzero"], expected["strongest"])


def test_a_pickled_model_predicts_and_learns_as_it_did():
    model, later = pickle.loads((STORED / "model.pickle").read_bytes()), log()[LEARNED_ROWS:]
    before, after = EXPECTED["model.pickle"]
    assert model.predict(later[:20]) == pytest.approx(before, rel=1e-9)
    model.learn(later)
    assert model.predict(later[:20]) == pytest.approx(after, rel=1e-9)


@pytest.mark.filterwarnings("ignore:Trying to unpickle")
def test_a_pickled_classifier_predicts_and_learns_as_it_did():
    classifier = pickle.loads((STORED / "classifier.pickle").read_bytes())
    later = log()[LEARNED_ROWS:].to_pandas()
    rows, (before, after) = later[["country", "device", "ad"]], EXPECTED["classifier.pickle"]
    assert classifier.predict_proba(rows[:20])[:, 1] == pytest.approx(before, rel=1e-9)
    classifier.partial_fit(rows, later["click"])
    assert classifier.predict_proba(rows[:20])[:, 1] == pytest.approx(after, rel=1e-9)
    assert classifier.get_params()["l1"] == 0.1
    assert clone(classifier).get_params() == classifier.get_params() | {"auto": False}
    assert "l1=0.1" in repr(classifier)
