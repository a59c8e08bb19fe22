"""Predictions against a slow version of the methods, and against other programs."""

import json
import weakref

import numpy as np
import pyarrow as pa
import pytest
import reference
from conftest import simulated
from helpers import flags, learned, may_warn, read_probabilities, weights_of, write
from requirements import peer

import trenches
from trenches.features.resolver import SchemaResolver
from trenches.notices import Notices
from trenches.readers.sources.frames import Frame
from trenches.settings import Settings

KINDS = {
    "country": "categorical",
    "ad": "categorical",
    "bid": "bucket",
    "age": "numeric",
    "query": "text",
}


@pytest.fixture
def mixed(ads):
    """Every kind of column, with gaps, repeated words and row weights."""
    random, rows = np.random.default_rng(1), 3000
    log = ads.select(["country", "ad", "bid"]).slice(0, rows).to_pydict()
    log["age"] = [None if x < -1 else 0.0 if x > 1.5 else x for x in random.normal(size=rows)]
    log["query"] = [
        " ".join(random.choice(list("abcdefgh"), random.integers(1, 5))) for _ in range(rows)
    ]
    log["click"] = [int(random.random() < 0.15 + 0.4 * ("a" in words)) for words in log["query"]]
    log["w"] = random.choice([0, 0.5, 1, 3], rows)
    return pa.table(log)


@pytest.mark.parametrize("rule", [{}, {"alpha": 0.5, "beta": 0, "l1": 0, "l2": 0.3}])
@pytest.mark.parametrize(
    "crosses",
    [
        [],
        ["country:ad", "age:query"],
        ["query:query", "age:bid:country", "query:query:query"],
        ["age:query:query"],
    ],
)
def test_progressive_predictions_match_the_slow_version(cli, mixed, rule, crosses):
    settings = {"numeric": "age", "text": "query", "weight": "w", "cross": crosses} | rule
    settings["buckets_per_octave"] = 2  # As the slow version has them.
    settings |= {"prior": False, "buckets_per_octave": 2}
    cli("train", write("log.csv", mixed), *flags(settings), "--predictions", "p.csv", "-o", "m")
    slow, parts = reference.Learner(**rule), [cross.split(":") for cross in crosses]
    rows = [(reference.features(r, KINDS, parts), r["click"], r["w"]) for r in mixed.to_pylist()]
    expected = [slow.learn(*row) for row in rows]
    np.testing.assert_allclose(read_probabilities("p.csv"), expected, rtol=0, atol=1e-9)
    final = [slow.predict(x) for x, _, _ in rows]
    np.testing.assert_allclose(trenches.load("m").predict("log.csv"), final, rtol=0, atol=1e-9)
    assert len(weights_of("m")) == sum(slow.weight(i) != 0 for i in list(slow.z))
    assert None not in weights_of("m")


def test_passes_and_no_intercept(mixed):
    model = trenches.Model(
        numeric="age", text="query", ignore="w", buckets_per_octave=2, intercept=False, passes=3
    )
    summary = model.learn(mixed)
    slow = reference.Learner()
    rows = [(reference.features(r, KINDS, intercept=False), r["click"]) for r in mixed.to_pylist()]
    first = [slow.learn(*row) for row in rows * 3][: len(rows)]
    np.testing.assert_allclose(model.predict(mixed), [slow.predict(x) for x, _ in rows], atol=1e-9)
    losses = [-np.log(p if y else 1 - p) for p, (_, y) in zip(first, rows, strict=True)]
    assert summary.rows == len(rows)
    assert summary.variants["default"].log_loss == pytest.approx(np.mean(losses))
    assert summary.variants["default"].nonzero == model.weights().num_rows


def test_agrees_with_vowpal_wabbit(cli, mixed):
    vw = peer("vowpalwabbit").Workspace(
        "--ftrl --ftrl_alpha 0.1 --ftrl_beta 0.1 --l1 1 --l2 1 --loss_function logistic "
        "--link logistic -b 24 --quiet"
    )
    expected = []
    for row in mixed.to_pylist():
        line = f"{2 * row['click'] - 1} {row['w']} "
        line += f"|c {row['country']} |a {row['ad']} |n age:{row['age'] or 0}"
        example = vw.parse(line)
        vw.learn(example)
        expected.append(example.get_simplelabel_prediction())
        vw.finish_example(example)
    cli(
        "train",
        write("log.csv", mixed),
        "--no-prior",
        "--numeric=age",
        "--weight=w",
        "--ignore=bid,query",
        "--predictions=p.csv",
    )
    np.testing.assert_allclose(read_probabilities("p.csv"), expected, rtol=0, atol=1e-6)


def test_agrees_with_datatable(ads):
    dt, models = peer("datatable"), peer("datatable.models")
    log = ads.select(["click", "country", "device", "topic"])
    frame = dt.Frame(log.drop_columns("click").to_pydict() | {"one": ["1"] * log.num_rows})
    theirs = models.Ftrl(
        alpha=0.1, beta=0.1, lambda1=1, lambda2=1, nbins=2**22, double_precision=True
    )
    with dt.options.context(nthreads=1):
        theirs.fit(frame, dt.Frame([bool(y) for y in log["click"].to_pylist()]))
    ours = trenches.Model(prior=False)
    ours.learn(log)
    np.testing.assert_allclose(
        ours.predict(log), theirs.predict(frame)["True"].to_list()[0], atol=1e-12
    )


@pytest.mark.parametrize(
    ("name", "options", "their_defaults", "their_same_settings"),
    [
        ("avazu/train.csv", "--ignore id", 0.4304, 0.4146),
        ("open-bandit/men.csv", "--time timestamp --ignore propensity_score", 0.0472, 0.0428),
        ("open-bandit/women.csv", "--time timestamp --ignore propensity_score", 0.0346, 0.0302),
    ],
)
def test_real_logs_against_vowpal_wabbits_losses(
    cli, real, name, options, their_defaults, their_same_settings
):
    summary = cli("train", real / name, *options.split(), "--no-prior", "--json", "-o", "m").json
    assert summary["variants"]["default"]["log_loss"] < their_defaults
    assert summary["variants"]["default"]["log_loss"] == pytest.approx(
        their_same_settings, abs=2e-4
    )
    assert cli("predict", "m", real / name).out.count("\n") == summary["rows"] + 1


def test_the_table_is_exact_as_it_grows():
    log = simulated("criteo", 60_000)
    model = trenches.Model(
        categorical="I*",
    )
    summary = model.learn(log)
    distinct = sum(len(column.unique().drop_null()) for column in log.drop_columns("click").columns)
    assert summary.features == distinct + 1
    assert summary.table_bytes < 43 * summary.features


def test_predicting_does_not_grow_the_model_and_unseen_values_add_nothing():
    model = trenches.Model(l1=0)
    before = model.learn(pa.table({"click": [1, 0, 1], "id": [1, 2, 1]})).features
    unseen, missing, one = model.predict(pa.table({"id": ["abc", None, "1"]}))
    assert unseen == missing != one == model.predict(pa.table({"id": [1.0]}))[0]
    assert model.evaluate(pa.table({"click": [1, 0], "id": [7, 8]})).features == before


@may_warn("row is a click")
def test_weight_zero_is_predicted_and_not_learned():
    weighted = pa.table({"click": [1, 0, 1], "ad": ["a", "b", "a"], "w": [1, 0, 1]})
    assert learned(weighted, weight="w") == learned(weighted.take([0, 2]), ignore="w")
    assert trenches.Model(weight="w").learn(weighted).features == 2


@may_warn("row is a click")
def test_an_ignored_column_can_still_be_crossed():
    log = pa.table({"click": [1], "a": ["x"], "b": ["y"]})
    assert set(learned(log, ignore="a", cross=["b:a", "A:B"])) == {
        "(intercept)",
        "b=y",
        "a=x & b=y",
    }


def test_a_column_that_starts_empty_is_settled_when_it_has_values():
    late = [None] * 70_000 + [0.5, 0.25]
    log = pa.table({"click": [1, 0] * 35_001, "late": pa.array(late, pa.float64())})
    assert "late=[0.5, 0.75)" in learned(write("log.csv", log))


@pytest.mark.parametrize("form", ["csv", "parquet", "jsonl", "dicts", "stream"])
def test_every_late_value_is_learned_at_any_block_size(form, monkeypatch):
    monkeypatch.setattr("trenches.features.schema.sample.SAMPLE_ROWS", 100)
    monkeypatch.setattr("trenches.features.resolver.SAMPLE_ROWS", 100)
    rows = [{"click": n % 2, "a": f"a{n % 7}"} for n in range(3000)]
    for n in range(1234, 3000, 45):
        rows[n]["late"] = f"v{n}"
    rows[2500]["price"], rows[2590]["price"] = 1, 1 if form == "stream" else 0.5
    log = pa.table({key: [row.get(key) for row in rows] for key in ("click", "a", "late", "price")})
    expected = learned(log, categorical="late", bucket=[] if form == "stream" else "price")
    assert sum(name.startswith("late=") for name in expected) == 40
    for size in 37, 700, 5000:
        monkeypatch.setattr("trenches.readers.tables._ROWS_IN_BLOCK", size)
        monkeypatch.setattr("trenches.readers.formats.json_lines._ROWS_IN_BLOCK", size)
        if form == "jsonl":
            data = write("log.jsonl", "\n".join(map(json.dumps, rows)))
        elif form == "dicts":
            data = rows
        else:
            data = log.to_reader() if form == "stream" else write(f"log.{form}", log)
        assert learned(data) == expected


def test_the_sampled_blocks_are_not_kept_to_the_end_of_the_input():
    resolver = SchemaResolver(None, Settings(), Notices(), labelled=True, learns=True)
    log = pa.table({"click": [0, 1] * 100_000, "a": ["x"] * 200_000})
    resolved = resolver.resolve(Frame(log).blocks(resolver.request))
    first = weakref.ref(next(resolved)[1].places)
    next(resolved)
    assert first() is None


def test_wide_crosses_are_cut_into_batches_that_change_nothing():
    words = " ".join(map(str, range(60)))
    log = pa.table({"click": [1, 0, 0] * 500, "q": [f"{words} w{i % 7}" for i in range(1500)]})
    in_parts = trenches.Model(text="q", cross="q:q", l1=0)
    for start in range(0, 1500, 100):
        in_parts.learn(log.slice(start, 100))
    assert learned(log, text="q", cross="q:q") == weights_of(in_parts)
