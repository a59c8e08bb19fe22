import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from conftest import simulated
from helpers import may_warn, weights_of, write
from reference import features
from reference_long_life import Counting
from sklearn.metrics import log_loss, roc_auc_score

import trenches
from trenches.jobs import training

COLUMNS = ["country", "device", "topic", "position"]


def grouped(table, columns):
    counts = table.group_by(columns, use_threads=False).aggregate(
        [("click", "sum"), ("click", "count")]
    )
    counts = counts.rename_columns({"click_sum": "clicks", "click_count": "impressions"})
    return counts.sort_by([(name, "ascending") for name in columns])


@pytest.fixture(scope="module")
def raw():
    return [
        simulated("ads", rows, seed).select(["click", *COLUMNS])
        for seed, rows in enumerate([100_000, 30_000])
    ]


def test_the_step_agrees_with_the_slow_version():
    model = trenches.Model(impressions="shown", numeric="bid", l1=0.1, prior=False)
    slow = Counting(l1=0.1)
    random, kinds = np.random.default_rng(0), {"ad": "categorical", "bid": "numeric"}
    for number in range(40):
        shown = 8 * int(10 ** random.uniform(0, 5))
        row = {"ad": f"a{number % 5}", "bid": random.random(), "shown": shown}
        clicks = 8 * random.binomial(shown // 8, 0.02 * (number % 5))
        model.learn_one(row, clicks)
        for _ in range(8):
            slow.learn_counts(features(row, kinds), clicks / shown, shown / 8)
        assert model.predict_one(row) == pytest.approx(slow.predict(features(row, kinds)), rel=1e-5)


@pytest.mark.parametrize(
    "settings", [{}, {"interactions": "fwfm"}, {"auto": True}, {"rule": "ogd"}], ids=str
)
def test_counts_train_like_their_rows(raw, settings):
    on_rows, on_counts = (
        trenches.Model(**settings),
        trenches.Model(impressions="impressions", **settings),
    )
    on_rows.learn(raw[0])
    summary = on_counts.learn(grouped(raw[0], COLUMNS))
    assert summary.impressions == 100_000 > 10 * summary.rows
    ours, theirs = (next(iter(m.evaluate(raw[1]).variants.values())) for m in (on_counts, on_rows))
    assert ours.log_loss < 1.01 * theirs.log_loss
    assert ours.click_ratio == pytest.approx(1, abs=0.12)


def test_real_counts_train_like_their_rows(real):
    columns = ["C1", "banner_pos", "site_id", "site_category", "app_id", "device_type", "C18"]
    as_text = pyarrow.csv.ConvertOptions(
        include_columns=["click", *columns], column_types=dict.fromkeys(columns, pa.string())
    )
    table = pyarrow.csv.read_csv(real / "avazu" / "train.csv", convert_options=as_text)
    on_rows, on_counts = trenches.Model(), trenches.Model(impressions="impressions")
    on_rows.learn(table[:35_000])
    on_counts.learn(grouped(table[:35_000], columns))
    later = table[35_000:]
    ours, theirs = (log_loss(later["click"], m.predict(later)) for m in (on_counts, on_rows))
    assert ours == pytest.approx(theirs, rel=0.01)


@pytest.mark.long
@pytest.mark.parametrize("settings", [{"interactions": "fwfm"}, {"auto": True}], ids=str)
@may_warn("new to the model")
def test_vectors_do_not_memorise_rows_of_few_impressions(real, settings):
    table = pyarrow.csv.read_csv(real / "avazu" / "train.csv").drop_columns("id")
    on_rows = trenches.Model(**settings)
    on_counts = trenches.Model(impressions="impressions", **settings)
    on_rows.learn(table[:35_000])
    on_counts.learn(grouped(table[:35_000], table.drop_columns("click").column_names))
    later = table[35_000:]
    ours, theirs = (log_loss(later["click"], m.predict(later)) for m in (on_counts, on_rows))
    assert ours == pytest.approx(theirs, rel=0.01)


def test_metrics_slices_and_intervals_are_those_of_the_rows(raw):
    model = trenches.Model(variants={"a": {}, "b": {"without": "topic"}}, negative_rate=0.5)
    model.learn(raw[0])
    by_rows = model.evaluate(raw[1], slice=["device"])
    by_counts = model.evaluate(
        grouped(raw[1], COLUMNS), slice=["device"], impressions="impressions"
    )
    for ours, theirs in zip(
        by_counts.metrics().to_pylist(), by_rows.metrics().to_pylist(), strict=True
    ):
        for name, value in theirs.items():
            # A slice's area comes from a histogram, which is accurate to about 0.1%.
            near = {"abs": 0.3 if "change" in name else 1e-3} if "auc" in name else {"rel": 1e-6}
            assert ours[name] == (pytest.approx(value, **near) if type(value) is float else value)
    area = roc_auc_score(raw[1]["click"], model.predict(raw[1]))
    assert by_counts.variants["a"].auc_loss == pytest.approx(1 - area, rel=1e-9)


def test_calibration_is_that_of_the_rows(raw):
    found = []
    for data, options in (raw[1], {}), (grouped(raw[1], COLUMNS), {"impressions": "impressions"}):
        model = trenches.Model(alpha=0.01)
        model.learn(raw[0][:3000])
        model.calibrate(data, by="device", **options)
        found.append(model.predict(raw[1][:100]))
    assert found[0] == pytest.approx(found[1], rel=1e-6)


@may_warn("learned too little")
def test_an_untrained_models_scores_are_not_calibrated_on(raw):
    model = trenches.Model(impressions="impressions", calibrate="isotonic")
    assert any("too little" in each for each in model.learn(grouped(raw[0], COLUMNS)).warnings)
    assert any(
        "isotonic calibration" in each for each in model.learn(grouped(raw[1], COLUMNS)).notes
    )


@may_warn("already learned", "new to the model")
def test_no_format_or_file_edge_changes_the_model(raw, monkeypatch):
    monkeypatch.setattr(training, "ROWS_IN_BUFFER", 700)
    counts, found = grouped(raw[0], COLUMNS), []
    for data in counts, [write("a.csv", counts[:300]), write("b.parquet", counts[300:])]:
        model = trenches.Model(impressions="impressions", half_life=5000)
        assert model.learn(data).rows == len(counts) > 1400
        found.append(weights_of(model))
    assert found[0] == found[1] and None not in found[0]
    assert model.learn(data).rows == 0


def test_the_order_of_counts_is_no_age():
    table = pa.table({"n": [100] * 2000, "clicks": [5] * 1000 + [45] * 1000, "site": ["s"] * 2000})
    model = trenches.Model(impressions="n", half_life=200)
    model.learn(table)
    assert model.predict_one({"site": "s"}) == pytest.approx(0.25, abs=0.02)


def test_older_counts_weigh_less_under_a_half_life():
    days = ["2024-03-01", "2024-03-20"]
    table = pa.table({"day": days, "ad": ["a", "a"], "clicks": [5000, 1000], "n": [10_000] * 2})
    model = trenches.Model(impressions="n", time="day", half_life="2d", alpha=0.5)
    model.learn(table, allow=["time-jump"])
    assert model.predict_one({"ad": "a"}) == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize(
    ("row", "said"),
    [
        ("a,5,6", "line 3, column 'clicks': there are more clicks than impressions"),
        ("a,-5,0", "line 3, column 'impressions': '-5' is not a count"),
        ("a,5,-1", "line 3, column 'clicks': '-1' is not a count"),
        ("a,,1", "line 3, column 'impressions': an empty cell is not a count"),
    ],
)
def test_a_bad_count_is_placed(cli, row, said):
    write("counts.csv", f"ad,impressions,clicks\nb,10,3\n{row}\nc,0,0\n")
    assert (
        f"counts.csv, {said}"
        in cli("train", "counts.csv", "--impressions=impressions", status=1).err
    )
    summary = cli(
        "train", "counts.csv", "--impressions=impressions", "--skip-bad-rows", "--json"
    ).json
    assert (summary["rows"], summary["skipped_rows"], summary["click_rate"]) == (2, 1, 0.3)


def test_the_advice_for_counts_works(cli):
    write("counts.csv", "ad,Impressions,Clicks\na,200,7\nb,300,0\n")
    advice = "--label Clicks --impressions Impressions"
    assert advice in cli("train", "counts.csv", status=1).err
    assert "--impressions" in cli("train", "counts.csv", "--label=clicks", status=1).err
    assert "2 rows of 500 impressions" in cli("train", "counts.csv", *advice.split()).out
