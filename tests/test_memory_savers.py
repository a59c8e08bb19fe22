"""Inclusion, 16-bit coefficients and subsampling: seeded statistical tests."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import simulated
from helpers import ADS, flags, learned, may_warn, read_probabilities, write

import trenches
from trenches.engine import counts
from trenches.engine.vocabulary import bloom
from trenches.state.file import replacing


def sightings(features, times, label=1):
    ids = np.tile(np.arange(features), times)
    return pa.table({"click": np.full(len(ids), label), "id": ids})


def state_of(log, column, **settings):
    model = trenches.Model(intercept=False, **settings)
    model.learn(log)
    table = model._state.engine.parts[0].table
    return table.column(column)[1:]


@may_warn("row is a click")
def test_rounding_has_no_bias():
    """Each step is a hundredth of what q2.13 can hold, yet they add up."""
    log, settings = sightings(2000, 100), {"rule": "ogd", "alpha": 1, "beta": 409_600}
    exact = state_of(log, "w", **settings)[0]
    rounded = state_of(log, "w", **settings, precision="q2.13") / 8192
    assert exact == pytest.approx(1 / 8192, rel=0.01)
    assert rounded.mean() == pytest.approx(exact, abs=4 * rounded.std() / np.sqrt(2000))
    assert rounded.std() < 1.1 / 8192


@may_warn("row is a click")
def test_a_compact_n_takes_steps_below_its_precision():
    log = sightings(200, 2000).append_column("x", [np.repeat([100, *[0.03] * 1999], 200)])
    settings = {
        "alpha": 1e-9,
        "numeric": "x",
        "ignore": "id,x",
        "cross": "id:x",
        "precision": "q2.13",
    }
    n = (state_of(log, "n", **settings).astype(np.uint64) << np.uint64(32)).view(np.float64)
    assert n.mean() - 2500 == pytest.approx(1999 * 0.015**2, rel=0.02)


@may_warn("With rate = counts", "row is a click")
def test_compact_counts_have_no_bias():
    log = sightings(2000, 200).append_column("w", [np.tile(np.repeat([0.25, 40], 2000), 100)])
    levels = state_of(log, "clicks", rate="counts", precision="q2.13", weight="w")
    assert counts.LEVELS[levels].mean() == pytest.approx(4025, rel=0.02)


def test_the_compact_state_saves_12_bytes_a_feature_and_loses_little():
    log = simulated("criteo", 50_000)
    exact, compact = (
        trenches.Model(beta=1, names=False, **settings).learn(log)
        for settings in ({}, {"rate": "counts", "precision": "q2.13"})
    )
    assert exact.table_bytes - compact.table_bytes == 12 * (exact.features + 1)
    assert compact.variants["default"].auc_loss < 1.005 * exact.variants["default"].auc_loss


@may_warn("row is a click")
def test_poisson_admits_after_one_over_p_sightings():
    model, absent = trenches.Model(inclusion="poisson:0.1", intercept=False, allow="shift"), [5000]
    while absent[-1]:
        absent.append(5000 - model.learn(sightings(5000, 1)).features)
    assert sum(absent) / 5000 == pytest.approx(10, abs=4 * np.sqrt(90 / 5000))


@pytest.mark.parametrize("most", [1, 2, 5, 20])
@may_warn("row is a click")
def test_bloom_never_admits_late_and_seldom_early(most):
    model, features = trenches.Model(inclusion=f"bloom:{most}"), 150_000 // most
    assert model.learn(sightings(features, most)).features < 0.02 * features
    assert model.learn(sightings(features, 1)).features == features + 1


@may_warn("row is a click")
def test_the_sighting_that_admits_is_learned_and_the_intercept_is_always_in():
    twice = learned(sightings(1, 2), inclusion="bloom:1", intercept=False)
    assert twice == learned(sightings(1, 1), intercept=False)
    for inclusion in "bloom:3", "poisson:1e-9":
        assert set(learned(sightings(1, 1), inclusion=inclusion)) == {"(intercept)"}


def test_an_endless_stream_does_not_saturate_the_filters(monkeypatch):
    monkeypatch.setattr(bloom, "_LEAST_SPAN", 100_000)
    model, summaries = trenches.Model(inclusion="bloom:1"), []
    for start in range(0, 1_000_000, 250_000):
        ids = np.arange(start, start + 250_000)
        summaries.append(model.learn(pa.table({"click": ids % 2, "id": ids}), allow="shift"))
        model.save("m")
        model = trenches.load("m")
    assert summaries[-1].features - summaries[-2].features < 0.04 * 250_000
    assert model._state.engine.groups[0].bloom.filters.words.nbytes < 500_000


def test_subsampling_keeps_clicked_queries_whole_and_weighs_the_rest(cli, ads):
    common = write("a.csv", ads), *flags(ADS), "--buckets-per-octave=2", "--json"
    summary = cli("train", *common, "--subsample=0.25", "--predictions=p.csv").json
    predicted, frame = read_probabilities("p.csv"), ads.to_pandas()
    frame["kept"] = ~np.isnan(predicted)
    queries = frame.groupby("query_id").agg({"click": "max", "kept": "mean"})
    assert set(queries.kept) == {0, 1}
    assert queries.kept[queries.click == 1].all()
    assert queries.kept[queries.click == 0].mean() == pytest.approx(0.25, abs=0.02)
    assert (summary["rows"], summary["dropped_rows"]) == (len(frame), (~frame.kept).sum())

    frame["w"] = np.where(frame.query_id.map(queries.click), 1, 4)
    by_hand = trenches.Model(**ADS, weight="w", buckets_per_octave=2).learn(
        frame[frame.kept].drop(columns="kept")
    )
    for name in "log_loss", "auc_loss", "squared_error", "click_ratio", "nonzero":
        expected = getattr(by_hand.variants["default"], name)
        assert summary["variants"]["default"][name] == pytest.approx(expected)


@pytest.mark.long
def test_subsampling_does_not_depend_on_blocks_or_on_a_stop_inside_a_query(cli, ads, monkeypatch):
    common = write("a.parquet", ads.slice(0, 2000)), *flags(ADS), "--subsample=0.3"
    cli("train", *common, "-o", "whole")
    monkeypatch.setattr("trenches.readers.tables._ROWS_IN_BLOCK", 2)
    saves, save = [], replacing.save
    monkeypatch.setattr(
        replacing,
        "save",
        lambda s, path, *more: saves.append(save(s, path.with_name(f"m{len(saves)}"), *more)),
    )
    cli("train", *common, "--checkpoint-every=101", "-o", "m")
    monkeypatch.setattr(replacing, "save", save)
    for number in range(10, len(saves)):
        # A resume need not cut the rows into the same blocks as the run that stopped.
        monkeypatch.setattr("trenches.readers.tables._ROWS_IN_BLOCK", 2 + 7 * (number - 10))
        cli("train", "a.parquet", f"--resume=m{number}", "-o", "m")
        assert len({cli("inspect", m, "--json").json["digest"] for m in ("m", "whole")}) == 1


@pytest.mark.long
def test_a_subsampled_model_predicts_the_clicks_of_all_rows(cli):
    """A row of weight 0 is predicted and not learned, so weights can replay the dropped rows.

    The log is long because any model's first rows, predicted from 0.5, add a surplus of their own.
    """
    log = simulated("ads", 10_000_000).select(["click", "query_id", "country", "ad", "position"])
    clicks, queries = log["click"].to_numpy(), log["query_id"].to_numpy()

    def progressive(data, option):
        cli(
            "train", write("a.parquet", data), "--query=query_id", option, "--predictions=p.parquet"
        )
        return pq.read_table("p.parquet")["probability"].to_numpy()

    thinned = progressive(log, "--subsample=0.1")
    kept = ~np.isnan(thinned)
    weights = kept * np.where(np.bincount(queries, clicks)[queries], 1, 10)
    replayed = progressive(log.append_column("w", [weights]), "--weight=w")
    assert (replayed[kept] == thinned[kept]).all()
    assert replayed.sum() == pytest.approx(clicks.sum(), rel=0.01)


@may_warn("Bad rows skipped", "gives rows a weight", "row is a click")
def test_bad_rows_are_found_and_single_rows_refused_under_subsampling():
    model = trenches.Model(subsample=1e-6)
    with pytest.raises(trenches.DataError, match="line 3"):
        model.learn(write("a.csv", "click,a\n0,x\n2,x\n"))
    with pytest.raises(trenches.SettingsError, match="cannot be subsampled"):
        model.learn_one({"a": "x"}, 1)
    summary = model.learn(write("a.vw", "0 | a\n1 | a\n2 | a"), skip_bad_rows=True)
    assert (summary.rows, summary.dropped_rows, summary.skipped_rows) == (2, 1, 1)
