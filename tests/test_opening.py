"""The plain sentences that open a summary and a report."""

import pyarrow as pa
import pytest
from reports import clicks_log, texts
from sklearn.metrics import roc_auc_score

from trenches import Model
from trenches.metrics.losses import Metrics
from trenches.report.opening import opening


@pytest.mark.parametrize(
    ("auc", "ratio", "clicks", "headline"),
    [
        (0.75, 1.01, 5000, "It ranks well, and its level is right."),
        (0.75, 1.16, 5000, "It ranks well, but predicts 16% too many clicks."),
        (0.85, 1.16, 50, "It ranks very well, and its level may be right."),
        (0.56, 0.5, 5000, "It ranks weakly, and predicts 50% too few clicks."),
        (0.56, 1.0, 50, "It ranks no better than guessing, but its level may be right."),
        (0.99, 1.0, 3, "It cannot be judged: there are too few clicks."),
    ],
)
def test_the_headline_allows_for_noise(auc, ratio, clicks, headline):
    metrics = Metrics(log_loss=0.1, auc_loss=1 - auc, squared_error=0.1, click_ratio=ratio)
    assert opening("It", metrics, 0.2, 100_000, clicks, None)[0] == headline


def test_the_report_and_the_terminal_open_with_the_same_true_sentences(show):
    log = pa.table(clicks_log(24_000)).drop_columns("time")
    model, later = Model(auto=True), log[16_000:]
    model.learn(log[:16_000])
    summary = model.evaluate(later, importance=True)
    page = show(summary)
    said = " ".join(texts(page, "h1, .opening"))
    assert " ".join(str(summary).split()).startswith(said)
    clicks, predicted = later["click"].to_numpy(), model.predict(later)
    assert f"higher {roc_auc_score(clicks, predicted):.0%} of the time" in said
    assert f"predicts {100 * predicted.sum() / clicks.sum():.0f} clicks for every 100" in said
    assert "relies most on the column country, then on ad." in said
    assert texts(page, "#standings td:first-child") == ["blend"] and page.is_hidden("#blend")
    assert set(texts(page, "#standings th")[1:]) <= set(texts(page, "#verdict dt"))
