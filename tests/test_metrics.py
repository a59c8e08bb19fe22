import re

import numpy as np
import pytest
from helpers import ADS, flags, read_probabilities, write
from sklearn import metrics

from trenches.metrics.losses import Losses


def by_scikit_learn(predicted, labels, weights=None):
    return {
        "log_loss": pytest.approx(
            metrics.log_loss(labels, predicted, sample_weight=weights), abs=1e-9
        ),
        "auc_loss": pytest.approx(
            1 - metrics.roc_auc_score(labels, predicted, sample_weight=weights), abs=1e-4
        ),
        "squared_error": pytest.approx(
            metrics.brier_score_loss(labels, predicted, sample_weight=weights)
        ),
        "click_ratio": pytest.approx(
            np.average(predicted, weights=weights) / np.average(labels, weights=weights)
        ),
    }


@pytest.mark.parametrize("rows", [20, 300_000])
@pytest.mark.parametrize("spread", [1e-6, 1, 8])
def test_metrics_match_scikit_learn(rows, spread):
    random = np.random.default_rng(0)
    signal = random.normal(size=rows) * np.linspace(0.1, 1, rows)
    predicted = 1 / (1 + np.exp(-np.clip(spread * signal - 2, -30, 30)))
    labels = (random.random(rows) < 1 / (1 + np.exp(-signal))).astype(float)
    weights = random.exponential(size=rows)
    losses = Losses()
    for part in np.array_split(np.arange(rows), 17):
        losses.add(predicted[part], labels[part], weights[part])
    assert vars(losses.metrics()) == by_scikit_learn(predicted, labels, weights)


def test_printed_metrics_are_those_of_the_written_predictions(cli, ads):
    labels = ads["click"].to_numpy()
    trained = cli(
        "train", write("a.csv", ads), *flags(ADS), "--predictions=p.csv", "-om", "--json"
    ).json
    assert trained["variants"]["default"].pop("nonzero") > 0
    expected = by_scikit_learn(read_probabilities("p.csv"), labels)
    assert {name: trained["variants"]["default"][name] for name in expected} == expected
    mean = np.full(len(labels), labels.mean())
    assert trained["baseline_log_loss"] == pytest.approx(metrics.log_loss(labels, mean))
    cli("predict", "m", "a.csv", "-o", "q.csv")
    evaluated = cli("evaluate", "m", "a.csv", "--json").json["variants"]["default"]
    expected = by_scikit_learn(read_probabilities("q.csv"), labels)
    assert {name: evaluated[name] for name in expected} == expected


def test_one_class_trains_and_warns(cli):
    outcome = cli("train", write("a.csv", "click,ad\n0,a\n0,b\n"), "--json")
    assert outcome.json["variants"]["default"]["auc_loss"] is None
    assert outcome.json["variants"]["default"]["click_ratio"] is None
    assert "No row is a click" in outcome.err


def test_progress_shows_the_loss_of_the_last_rows(cli, ads):
    write("a.csv", ads.slice(0, 50))
    shown = cli("train", "a.csv", "--window=4", "--progress-every=1", "--predictions=p.csv").err
    predicted, labels = read_probabilities("p.csv"), ads["click"].to_numpy()[:50]
    losses = -np.log(np.where(labels, predicted, 1 - predicted))
    expected = [losses[max(0, row - 3) : row + 1].mean() for row in range(50)]
    assert [float(x) for x in re.findall(r"LogLoss ([\d.]+)", shown)] == pytest.approx(
        expected, abs=1e-5
    )
