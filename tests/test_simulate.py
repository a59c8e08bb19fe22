import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from sklearn.metrics import roc_auc_score

from trenches.simulate import SHAPES, simulate
from trenches.simulate.hidden import hex_ids
from trenches.simulate.zipf import draw_zipf

ROWS = 120_000  # several blocks of either shape


def whole(shape, rows=ROWS, seed=0):
    logs, truths = zip(*simulate(shape, rows, seed), strict=True)
    return pa.Table.from_batches(logs), np.concatenate(truths)


def mean_log_odds(log, truth, columns):
    """The true log-odds of each well-filled group of rows."""
    table = log.select(columns).append_column("odds", pa.array(np.log(truth / (1 - truth))))
    groups = table.group_by(columns).aggregate([("odds", "mean"), ("odds", "count")])
    return {
        tuple(group[column] for column in columns): group["odds_mean"]
        for group in groups.to_pylist()
        if group["odds_count"] >= 150
    }


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("rows", [1, 70_001])
def test_a_shorter_log_is_a_prefix(shape, rows):
    short, short_truth = whole(shape, rows)
    long, long_truth = whole(shape)
    assert short.num_rows == rows
    assert short.equals(long.slice(0, rows))
    assert np.array_equal(short_truth, long_truth[:rows])


@pytest.mark.parametrize(("shape", "column"), [("ads", "ad"), ("criteo", "C2")])
def test_another_seed_draws_other_rows_from_the_same_model(shape, column):
    logs = [whole(shape, seed=seed) for seed in (0, 1)]
    assert not logs[0][0].equals(logs[1][0])
    first, second = (mean_log_odds(*log, [column]) for log in logs)
    pairs = np.array([(first[key], second[key]) for key in first.keys() & second.keys()])
    assert np.corrcoef(pairs.T)[0, 1] > 0.95


@pytest.mark.parametrize(("shape", "low", "high"), [("ads", 0.02, 0.05), ("criteo", 0.23, 0.28)])
def test_clicks_follow_the_truth(shape, low, high):
    log, truth = whole(shape)
    clicks = log["click"].to_numpy()
    assert low < clicks.mean() < high
    assert abs((clicks - truth).sum()) < 4 * np.sqrt((truth * (1 - truth)).sum())
    assert 0.75 < roc_auc_score(clicks, truth) < 0.81


def test_criteo_columns():
    log, _ = whole("criteo", 5000)
    counts, categories = [f"I{i}" for i in range(1, 14)], [f"C{i}" for i in range(1, 27)]
    assert log.column_names == ["click", *counts, *categories]
    assert all(log[name].type == pa.int64() for name in counts)
    assert log["I1"].null_count > log["I2"].null_count == 0
    for name in categories:
        assert pc.all(pc.match_substring_regex(log[name], "^[0-9a-f]{8}$")).as_py()
    assert len(log["C9"].unique()) == 3


def test_ads_come_in_queries_in_order_of_time():
    log, _ = whole("ads")
    query, seconds = log["query_id"].to_numpy(), log["time"].cast(pa.int64()).to_numpy()
    assert log["time"].type == pa.timestamp("s")
    assert (np.diff(seconds) >= 0).all()
    assert set(np.diff(query)) == {0, 1}
    assert set(np.bincount(query)[1:]) == {1, 2, 3, 4, 5, 6}
    per_query = log.group_by(["query_id", "time", "user", "country", "query"]).aggregate([])
    assert per_query.num_rows == query[-1]


def test_an_ad_does_better_in_some_countries_than_in_others():
    odds = mean_log_odds(*whole("ads"), ["country", "ad"])
    ads = [ad for country, ad in odds if country == "IN" and ("US", ad) in odds]
    assert np.std([odds["US", ad] - odds["IN", ad] for ad in ads]) > 0.3


def test_ads_drift():
    log, truth = whole("ads", 1_000_000)
    early = mean_log_odds(log[:ROWS], truth[:ROWS], ["ad"])
    late = mean_log_odds(log[-ROWS:], truth[-ROWS:], ["ad"])
    assert np.std([late[ad] - early[ad] for ad in early.keys() & late.keys()]) > 0.2


@pytest.mark.parametrize("exponent", [0.9, 1.12])
def test_zipf_draws_follow_the_law(exponent):
    size, chances = 1_000_000, np.arange(1, 21) ** -exponent
    expected = size * chances / chances.sum()
    seen = np.bincount(draw_zipf(np.random.default_rng(0), 20, exponent, size))
    assert (abs(seen - expected) < 4 * np.sqrt(expected)).all()


def test_distinct_values_get_distinct_ids():
    assert len(hex_ids("C1", np.arange(500_000)).unique()) == 500_000


def test_no_rows():
    assert list(simulate("ads", 0, 0)) == []
