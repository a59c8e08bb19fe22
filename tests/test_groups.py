"""Ranking within groups, against scikit-learn, and the gate."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import ADS, may_warn, read_probabilities, read_rows, write
from sklearn.metrics import ndcg_score, roc_auc_score

import trenches
from trenches import limits
from trenches.metrics import group_rows
from trenches.metrics.group_ranking import GroupRanking, losses_by_group
from trenches.metrics.scoreboard import Outcomes, Scoreboard


def by_sklearn(groups, labels, predicted, weights=1.0):
    frame, found = pd.DataFrame({"y": labels, "p": predicted, "w": weights}), []
    for _, own in frame.groupby(np.asarray(groups), sort=False):
        auc = roc_auc_score(own.y, own.p, sample_weight=own.w) if own.y.nunique() > 1 else np.nan
        ndcg = ndcg_score([own.y], [own.p]) if len(own) > 1 and own.y.any() else 1.0
        found.append([1 - auc, 1 - ndcg if own.y.any() else np.nan, own.w.sum()])
    return np.transpose(found)


def means(auc, ndcg, weights):
    return pytest.approx(
        [np.nansum(auc * weights) / weights[~np.isnan(auc)].sum(), np.nanmean(ndcg)], abs=1e-9
    )


@pytest.mark.long
@pytest.mark.parametrize("group", ["site_id", "device_model"])
def test_each_group_of_the_real_log_agrees_with_scikit_learn(real, cli, group, monkeypatch):
    monkeypatch.setattr(group_rows, "_BYTES_IN_CHUNK", 2**16)  # So that the rows go to disk.
    log = real / "avazu/train.csv"
    cli("train", log, "-o=m", "--ignore=id,device_ip,device_id,hour", "--l1=20")
    cli("predict", "m", log, "-o=p.csv")
    frame, predicted = pd.read_csv(log, dtype={group: str}), read_probabilities("p.csv")
    assert pd.DataFrame({"g": frame[group], "p": predicted}).duplicated().mean() > 0.3
    expected = by_sklearn(frame[group], frame.click, predicted)
    keys = (pd.factorize(frame[group])[0] + 1).astype(np.uint64).view(float)
    rows = np.column_stack([keys, 2 * frame.click - 1, np.ones(len(frame)), predicted]).copy(
        order="C"
    )
    losses, weights = losses_by_group(rows)
    np.testing.assert_allclose(np.where(weights, losses[:, 0], np.nan), expected[:2], atol=1e-8)
    summary = cli("evaluate", "m", log, f"--group={group}", "--json").json
    found = summary["variants"]["default"]
    assert [found["group_auc_loss"], found["ndcg_loss"]] == means(*expected)
    assert summary["groups"] == frame[group].nunique()


def test_training_ranks_progressively_with_weights_and_changes_no_model(cli, ads):
    frame = ads[:6000].to_pandas().assign(w=lambda f: 1 + f.index % 3)
    frame.loc[:9, "ad"] = None
    frame.to_csv("a.csv", index=False)
    train = "train", "a.csv", "--weight=w", "--time=time", "--grid=l1=0.1,5"
    cli(*train, "-o=plain")
    ran = cli(*train, "--group=AD", "--predictions=p.csv", "--metrics=t.csv", "-o=m")
    assert "10 rows have no value of 'AD'" in ran.err and "NdcgLoss (95%)" in ran.out
    assert (
        cli("inspect", "m", "--json").json["digest"]
        == cli("inspect", "plain", "--json").json["digest"]
    )
    first, second, third, *_ = read_rows("t.csv")
    expected = by_sklearn(frame.ad, frame.click, read_probabilities("p.csv"), frame.w)
    assert [float(first["group_auc_loss"]), float(first["ndcg_loss"])] == means(*expected)
    low, change, high = (float(second[f"ndcg_loss_change{end}"]) for end in ("_low", "", "_high"))
    assert low < change < high and third["ndcg_loss"] == first["ndcg_loss_change"] == ""
    assert "which rows are grouped by" in cli(*train, "--group=visitor", status=1).err


@may_warn("so it fits those rows")
def test_counts_rank_as_their_impressions_and_namespaces_are_groups(ads):
    rows = ads.select(["click", "country", "device", "position"]).to_pandas()
    model = trenches.Model(ignore=["country"])
    model.learn(rows)
    counts = (
        rows.groupby(["country", "device", "position"])
        .click.agg(click="sum", n="size")
        .reset_index()
    )
    raw, counted = (
        model.evaluate(data, group="country", **options).variants["default"]
        for data, options in ((rows, {}), (counts, {"impressions": "n"}))
    )
    assert (counted.group_auc_loss, counted.ndcg_loss) == pytest.approx(
        (raw.group_auc_loss, raw.ndcg_loss)
    )
    summary = trenches.Model().learn(
        write("a.vw", "1 |u a |v x\n-1 |u b |v y\n-1 |u a |v y\n" * 50), group="u"
    )
    assert summary.groups == 2 and summary.variants["default"].group_auc_loss < 0.1


@may_warn("is not measured")
def test_past_the_limit_the_run_goes_on_and_says_so(ads, monkeypatch):
    monkeypatch.setattr(limits, "GROUP_PART_BYTES", 32_000)
    summary = trenches.Model(**ADS).learn(ads, group="device")
    assert summary.variants["default"].group_auc_loss is None
    assert "the limit is 1,000 rows in a group" in summary.warnings[-1]


def test_intervals_hold_the_truth_about_nineteen_times_in_twenty():
    chance, held = np.random.default_rng(0), []
    for _ in range(300):
        truth = chance.normal(-2, 1, 2000)
        labels = (chance.random(2000) < 1 / (1 + np.exp(-truth))).astype(float)
        predicted = 1 / (1 + np.exp(-truth - chance.normal(0, 0.4, (2, 2000))))  # Equally good.
        groups, board, ones = GroupRanking(2), Scoreboard(2), np.ones(2000)
        groups.add(chance.integers(1, 200, 2000, np.uint64), predicted, labels, ones, np.empty(0))
        board.add(predicted, Outcomes(labels, ones, {}))
        (_, low, high), overall = groups.finish().against(0), board.finish().slicings[0]
        auc = (
            np.log(overall.metrics[2, 0, 1] / overall.metrics[2, 0, 0])
            / overall.auc_errors[0, 0, 1]
        )
        held.append([*((low[:, 1] < 0) & (high[:, 1] > 0)), abs(auc) < 1.96])
    assert np.mean(held, axis=0) == pytest.approx([0.95] * 3, abs=0.04)


@pytest.fixture
def gate(cli, ads):
    for name, settings in {"old": {}, "blind": {"l1": 1e6}, "low": {"negative_rate": 0.5}}.items():
        model = trenches.Model(**ADS, prior=True, **settings)
        model.learn(ads[:15_000])
        model.save(name)

    def run(model, *flags, rows=ads[15_000:], status=1):
        given = write("rows.csv", rows), "--against=old", "--negative-rate=1"
        return cli("evaluate", model, *given, *flags, status=status).err

    return run


def test_the_gate_fails_where_it_cannot_tell(gate, ads):
    unclicked = ads.filter(pa.compute.field("click") == 0)[:500]
    for flag in "--fail-if-worse", "--gate=auc_loss", "--gate=click_ratio=50", "--gate=ndcg_loss=9":
        assert "Cannot tell" in gate("old", flag, "--group=country", rows=unclicked)
    assert "no rows" in gate("old", "--fail-if-worse", rows=ads[:0])
    assert "3 groups have" in gate("old", "--gate=group_auc_loss", "--group=device")


def test_the_gate_does_not_judge_by_rows_that_the_model_has_learned(gate, cli, ads):
    cli("train", write("rows.csv", ads[15_000:]), "--resume=old", "-o=new")
    for flag in "--gate=log_loss", "--fail-if-worse":
        assert "is worse. The model has learned rows.csv" in gate("new", flag)
        gate("new", flag, "--allow=learned", status=0)
    assert "is worse. new has learned rows.csv" in gate("old", "--against=new", "--fail-if-worse")


def test_the_summary_counts_the_groups_that_can_be_ranked():
    model = trenches.Model()
    rows = [{"click": int(y), "user": user} for user, y in zip("aabbcc", "101100", strict=True)]
    model.learn(rows)
    said = "3 groups of user: 2 with a click, and 1 of those also with a non-click"
    assert said in str(model.evaluate(rows, group="user"))


def test_the_gate_takes_metrics_and_tolerances(gate):
    every = "log_loss,squared_error,auc_loss,click_ratio,group_auc_loss,ndcg_loss"
    gate("old", f"--gate={every}", "--group=query_id", status=0)
    assert "LogLoss +" in gate("blind", "--fail-if-worse")
    assert "blind passes against old: LogLoss +" in gate("blind", "--gate=log_loss=50%", status=0)
    assert "GroupAucLoss +" in gate(
        "blind", "--gate=log_loss=50,group_auc_loss=1", "--group=query_id"
    )
    gate("low", "--gate=auc_loss=0.01,click_ratio=60", status=0)
    assert "Click ratio 0." in gate("low", "--gate=click_ratio=5")
    for wrong, said in (
        ("logless", "log_loss"),
        ("log_loss=nan", "percent"),
        ("ndcg_loss", "--group"),
    ):
        assert said in gate("old", f"--gate={wrong}", status=2)
