import numpy as np
import pyarrow as pa
import pytest
from conftest import simulated
from helpers import ADS, flags, may_warn, read_probabilities, read_rows, write
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score

import trenches
from trenches import limits
from trenches.features.schema.schema import CATEGORICAL, TEXT, Column
from trenches.features.slices import Slices
from trenches.metrics import slice_ranking
from trenches.metrics.figures import AUC_LOSS, LOG_LOSS
from trenches.metrics.scoreboard import Outcomes, Scoreboard


def sliced(values):
    slices = Slices.of(values.astype(np.uint64) + 1, lambda rows: list(map(str, values[rows])))
    return slices._replace(column=Column("s", CATEGORICAL, TEXT))


def scored(predicted, labels, values, weights=None, queries=None, step=5000):
    board = Scoreboard(len(predicted))
    weights = np.ones(len(labels)) if weights is None else weights
    for start in range(0, len(labels), step):
        part = slice(start, start + step)
        own = None if queries is None else queries[part].astype(np.uint64) + 1
        board.add(
            predicted[:, part],
            Outcomes(labels[part], weights[part], {"s": sliced(values[part])}, own),
        )
    return board.finish().slicings


def test_each_slice_matches_scikit_learn(cli, ads):
    weights = np.random.default_rng(0).uniform(0, 3, len(ads))
    write("log.csv", ads.append_column("w", pa.array(weights)))
    given = flags(ADS | {"weight": "w", "slice": ["country", "bid"], "grid": "l1=1,0"})
    cli("train", "log.csv", *given, "--predictions", "p.csv", "--metrics", "m.csv")
    predicted = {"l1=1": read_probabilities("p.csv")}
    predicted["l1=0"] = read_probabilities("p.csv", "probability:l1=0")
    labels, bids = ads["click"].to_numpy(), ads["bid"].to_numpy()
    hours = np.array([time.strftime("%Y-%m-%d %H:00") for time in ads["time"].to_pylist()])
    names = {
        "overall": np.full(len(ads), "all"),
        "country": ads["country"].to_numpy(),
        "hour": hours,
    }
    table = read_rows("m.csv")
    assert {row["slicing"] for row in table} == {"bid", *names}
    for row in table:
        if row["slicing"] == "bid":
            low, high = map(float, row["slice"][1:-1].split(","))
            chosen = (low <= bids) & (bids < high)
        else:
            chosen = names[row["slicing"]] == row["slice"]
        y, p, w = labels[chosen], predicted[row["variant"]][chosen], weights[chosen]
        assert (int(row["rows"]), int(row["clicks"])) == (len(y), y.sum())
        assert float(row["log_loss"]) == pytest.approx(
            log_loss(y, p, sample_weight=w, labels=[0, 1])
        )
        assert float(row["squared_error"]) == pytest.approx(brier_score_loss(y, p, sample_weight=w))
        if 0 < y.sum() < len(y):
            assert float(row["auc_loss"]) == pytest.approx(1 - roc_auc_score(y, p, sample_weight=w))
            assert float(row["click_ratio"]) == pytest.approx((w * p).sum() / (w * y).sum())
        else:
            assert row["auc_loss"] == ""


@pytest.mark.parametrize("most", [2000, 20])
def test_large_slices_and_all_others_keep_their_auc(monkeypatch, most):
    monkeypatch.setattr(slice_ranking, "_BUFFERED_NUMBERS", 2**16)
    monkeypatch.setattr(limits, "SLICES", most)
    rng, rows = np.random.default_rng(1), 300_000
    values = rng.zipf(1.3, rows) % 300
    predicted = 1 / (1 + np.exp(2 - rng.normal(values % 3, 0.01 + values % 2, (2, rows))))
    labels = (rng.random(rows) < predicted[0]).astype(float)
    figures = scored(predicted, labels, values)[1]
    assert figures.counts[0].sum() == rows
    assert len(figures.names) == min(300, most + 1)
    assert figures.complete[:20].all()
    for place, name in enumerate(figures.names):
        is_others = name == "(all others)"
        chosen = ~np.isin(values.astype(str), figures.names) if is_others else values == int(name)
        assert figures.counts[0, place] == chosen.sum()
        for variant in range(2) if chosen.sum() > 2000 else ():
            expected = 1 - roc_auc_score(labels[chosen], predicted[variant, chosen])
            assert figures.metrics[AUC_LOSS, place, variant] == pytest.approx(expected, abs=1e-4)


def test_a_heavy_slice_that_comes_late_earns_a_place_and_is_marked(monkeypatch):
    monkeypatch.setattr(limits, "SLICES", 5)
    values = np.concatenate([np.arange(20_000) % 10, np.full(20_000, 77)])
    figures = scored(np.full((1, len(values)), 0.5), np.zeros(len(values)), values, step=100)[1]
    assert (figures.names[0], figures.complete[0]) == ("77", False)
    assert figures.counts[0].sum() == len(values)


@pytest.mark.parametrize("rows_in_query", [1, 6])
def test_intervals_cover_the_truth(rows_in_query):
    """Each slice is one trial. Rows of a query share their luck, which widens the interval."""
    rng, trials, queries = np.random.default_rng(2), 1000, 600
    truth = rng.uniform(0.05, 0.4, trials * queries)
    labels = (rng.random(len(truth)) < truth).astype(float)
    predicted = np.array([np.full(len(truth), 0.2), truth, 0.5 * truth])
    losses = -truth * np.log(predicted) - (1 - truth) * np.log(1 - predicted)
    expected = np.array([losses.mean(1), (truth * (1 - truth) + (truth - predicted) ** 2).mean(1)])
    numbers = np.arange(len(truth)).repeat(rows_in_query)
    figures = scored(
        predicted[:, numbers], labels[numbers], numbers % trials, None, numbers, 50_001
    )[1]
    for control, variant in (0, 1), (2, 1):
        changes = figures.against(control)
        true = 100 * (expected[:, variant] / expected[:, control] - 1)[:, None]
        covered = (changes.low[..., variant] < true) & (true < changes.high[..., variant])
        assert covered.mean(axis=1) == pytest.approx(0.95, abs=0.02)


def test_equal_variants_are_within_noise_everywhere(ads):
    summary = trenches.Model(**ADS, slice="country", variants={"a": {}, "b": {}}).learn(ads)
    same = summary.variants["b"]
    assert (same.verdict, same.log_loss_change_low, same.worse_slices) == ("within noise", 0, [])
    assert summary._scores.slicings[0].against(0).high[LOG_LOSS, 0, 1] == 0


@pytest.fixture
def models():
    """The new model has learned more, but the clicks of one country were lost."""
    log = simulated("ads", 200_000)
    lost = log["click"].to_numpy() * (log["country"].to_numpy() != "JP")
    for name, rows in ("old", log[:3000]), ("new", log.set_column(0, "click", pa.array(lost))):
        model = trenches.Model(**ADS)
        model.learn(rows)
        model.save(f"{name}.model")
    write("fresh.csv", simulated("ads", 100_000, seed=1))


def test_a_model_that_is_better_overall_but_broken_in_one_country(cli, models):
    call = "evaluate", "new.model", "fresh.csv", "--against", "old.model", "--slice", "country"
    new = cli(*call, "--json", "--fail-if-worse").json["variants"]["new.model"]
    assert new["verdict"] == "better"
    assert [(s["slicing"], s["slice"]) for s in new["worse_slices"]] == [("country", "JP")]
    assert new["log_loss"] == cli(*call[:3], "--json").json["variants"]["default"]["log_loss"]
    assert "new.model is worse in 1 slice: country = JP" in cli(*call).out

    back = "evaluate", "old.model", "fresh.csv", "--fail-if-worse"
    assert "is worse than new.model" in cli(*back, "--against", "new.model", status=1).err
    cli(*back, "--against", "old.model")
    assert "--against" in cli(*back, status=2).err


def test_models_are_compared_on_the_rows_that_all_can_score(cli):
    write("log.csv", "click,a,b\n" + "1,x,1\n0,y,2\n" * 20)
    cli("train", "log.csv", "-o", "words.model")
    cli("train", "log.csv", "-o", "numbers.model", "--numeric", "b")
    write("odd.csv", "click,a,b\n1,x,1\n0,y,many\n0,y,2\n")
    call = "evaluate", "words.model", "odd.csv", "--against", "numbers.model", "--slice", "a"
    assert "For numbers.model: odd.csv, line 3" in cli(*call, status=1).err
    found = cli(*call, "--skip-bad-rows", "--json", "--metrics", "m.csv").json
    assert (found["rows"], found["skipped_rows"]) == (2, 1)
    assert [row["rows"] for row in read_rows("m.csv")] == list("221111")


def slices_of(cli, name, text, *arguments):
    cli("train", write(name, text), *arguments, "--metrics", "m.csv")
    return [(row["slicing"], row["slice"], row["rows"]) for row in read_rows("m.csv")[1:]]


def test_slices_of_ignored_and_messy_columns(cli):
    text = "click;Zip;price\n1;42;1,5\n0; 42.0;1,7\n0;;\n1;=1+1;2,5\n"
    assert slices_of(cli, "a.csv", text, "--ignore=zip,price", "--slice=ZIP,pri*") == [
        ("Zip", "42", "2"),
        ("Zip", "(missing)", "1"),
        ("Zip", "'=1+1", "1"),
        ("price", "[1.5, 2)", "2"),
        ("price", "(missing)", "1"),
        ("price", "[2, 3)", "1"),
    ]
    assert "Did you mean 'Zip'" in cli("train", "a.csv", "--slice=Zipp", status=1).err


def test_slices_of_namespaces_and_late_keys(cli):
    text = "1 |geo FR |ad a\n-1 |ad b |geo FR\n-1 |ad a\n1 |geo b a\n"
    expected = [("geo", "FR", "2"), ("geo", "(missing)", "1"), ("geo", "a b", "1")]
    assert slices_of(cli, "a.vw", text, "--slice=geo") == expected
    assert "no row has the namespace 'goe'" in cli("train", "a.vw", "--slice=goe", status=2).err
    lines = '{"click": 1}\n{"click": 0, "geo": "FR"}\n'
    assert len(slices_of(cli, "a.jsonl", lines, "--slice=geo")) == 2


@may_warn("so it fits those rows")
def test_the_summary_in_a_notebook(ads):
    model = trenches.Model(**ADS, variants={"<b>": {}, "sparser": {"l1": 9}})
    summary = model.learn(ads)
    assert "<td>&lt;b&gt;</td>" in summary._repr_html_()
    frame = model.evaluate(ads, slice=["device"]).metrics().to_pandas()
    assert frame.groupby(["slicing", "variant"]).rows.sum().unique().tolist() == [len(ads)]
    against = model.evaluate(ads, against={"same": model}, variant="sparser")
    assert list(against.variants) == ["same", "model"]
