"""Each rule, rate and option against a slow version."""

import math
import pkgutil

import numpy as np
import pyarrow as pa
import pytest
import reference
from helpers import flags, learned, may_warn, read_probabilities, weights_of, write

import trenches
from trenches.engine import rules
from trenches.settings import Settings
from trenches.settings.rules import RULES

KINDS = {"country": "categorical", "ad": "categorical", "query": "text"}
COLUMNS = {"text": "query", "weight": "w", "prior": False}


@pytest.fixture
def log(ads):
    weights = np.random.default_rng(0).choice([0, 0.5, 1, 3], 3000)
    return ads.select(["click", *KINDS]).slice(0, 3000).append_column("w", [weights])


def slow_rows(log):
    return [(reference.features(r, KINDS), r["click"], r["w"]) for r in log.to_pylist()]


def progressive(cli, log, settings):
    cli("train", write("a.csv", log), *flags(COLUMNS | settings), "--predictions=p.csv", "-o", "m")
    return read_probabilities("p.csv")


@pytest.mark.parametrize(
    "settings",
    [
        {"rule": "ogd", "beta": 0},
        {"rule": "ogd", "rate": "global", "alpha": 2},
        {"rule": "ogd", "rate": "counts"},
        {"rule": "ogd-count", "min_count": 3},
        {"rule": "fobos", "l1": 0.02},
        {"rule": "rda", "l1": 0.3},
        {"rate": "counts", "l1": 0.3},
        {"rate_power": 0.7, "l1": 0.3},
    ],
    ids=str,
)
@may_warn("so it fits those rows")
def test_rules_and_rates(cli, log, settings):
    slow, rows = reference.Learner(**settings), slow_rows(log)
    expected = [slow.learn(*row) for row in rows]
    np.testing.assert_allclose(progressive(cli, log, settings), expected, rtol=0, atol=1e-9)
    model = trenches.load("m")
    np.testing.assert_allclose(model.predict(log), [slow.predict(x) for x, _, _ in rows], atol=1e-9)
    nonzero = sum(slow.weight(i) != 0 for i in list(slow.z))
    assert model.evaluate(log).variants["default"].nonzero == len(weights_of(model)) == nonzero


def test_ftrl_without_regularisation_is_ogd(log):
    assert learned(log, **COLUMNS, l2=0) == pytest.approx(learned(log, **COLUMNS, rule="ogd"))


@pytest.mark.parametrize(("norm", "power"), [("l1", 1), ("l2", 2)])
def test_normalize(cli, log, norm, power):
    def normalised(x):
        size = sum(v**power for i, v in x.items() if i != "intercept") ** (1 / power)
        return {i: v / size for i, v in x.items()} | {"intercept": 1}

    slow = reference.Learner()
    expected = [slow.learn(normalised(x), y, w) for x, y, w in slow_rows(log)]
    np.testing.assert_allclose(progressive(cli, log, {"normalize": norm}), expected, atol=1e-9)


def test_hash_bits_sums_the_features_that_collide(cli, log):
    exact = trenches.Model(text="query", ignore="w", l1=0, prior=False)
    exact.learn(log)
    slot = {row["name"]: int(row["key"], 16) >> 59 for row in exact.weights().to_pylist()}
    slow, expected = reference.Learner(), []
    for x, y, w in slow_rows(log):
        folded = {}
        for i, value in x.items():
            key = slot["(intercept)" if i == "intercept" else "=".join(i)]
            folded[key] = folded.get(key, 0) + value
        expected.append(slow.learn(folded, y, w))
    np.testing.assert_allclose(progressive(cli, log, {"hash_bits": 5}), expected, atol=1e-9)
    assert cli("inspect", "m", "--json").json["features"] == 32


@may_warn("row is a click")
def test_dropout_drops_its_share_and_scales_the_rest():
    ids = pa.table({"click": [1] * 4000, "id": np.arange(4000)})
    plain, dropped = (learned(ids, intercept=False, dropout=share) for share in (0, 0.3))
    assert len(dropped) == pytest.approx(2800, abs=4 * math.sqrt(4000 * 0.3 * 0.7))
    assert dropped == pytest.approx({name: 0.7 * plain[name] for name in dropped})


@may_warn("row is a click")
def test_bags_overlap_and_are_averaged():
    ids = pa.table({"click": [1] * 4000, "id": np.arange(4000)})
    (whole,) = set(learned(ids, intercept=False).values())
    bags = np.array(list(learned(ids, intercept=False, bags=2).values())) / whole
    assert np.bincount((2 * bags).round().astype(int))[1:] == pytest.approx([1500, 2250], abs=130)


@pytest.mark.parametrize("settings", [{"dropout": 0.4}, {"bags": 3}])
def test_a_progressive_prediction_is_what_the_model_would_predict(cli, log, settings):
    last = progressive(cli, log, settings)[-1]
    before = trenches.Model(**COLUMNS, **settings)
    before.learn(log.slice(0, log.num_rows - 1))
    assert before.predict(log)[-1] == pytest.approx(last, abs=1e-12)


def test_shared_value(cli, log):
    variants = {"all": [], "no_ad": ["ad"], "bare": ["ad", "query"]}
    config = "".join(
        f"[variants.{name}]\nwithout = {without}\n" for name, without in variants.items()
    )
    progressive(
        cli, log, {"rule": "ogd", "config": write("c.toml", "shared_value = true\n" + config)}
    )
    slow, expected = reference.Learner(rule="ogd"), []
    for x, y, w in slow_rows(log):
        own = [{i: v for i, v in x.items() if i[0] not in without} for without in variants.values()]
        expected.append([slow.predict(each) for each in own])
        for i, value in x.items():
            gs = [
                w * (p - y) * value for p, each in zip(expected[-1], own, strict=True) if i in each
            ]
            slow.n[i] += np.mean(gs) ** 2
            slow.w[i] = np.mean([slow.w[i] - slow.eta(i) * g for g in gs])
    columns = ["probability", "probability:no_ad", "probability:bare"]
    found = np.transpose([read_probabilities("p.csv", column) for column in columns])
    np.testing.assert_allclose(found, expected, atol=1e-9)
    nonzero = {
        n: sum(w != 0 and i[0] not in v for i, w in slow.w.items()) for n, v in variants.items()
    }
    assert {
        n: v["nonzero"] for n, v in cli("inspect", "m", "--json").json["variants"].items()
    } == nonzero
    assert "serves none" in cli("predict", "m", "a.csv", status=2).err


def test_the_declared_rules_are_those_of_the_engine():
    files = {module.name for module in pkgutil.iter_modules(rules.__path__)}
    assert {name.replace("-", "_") for name in RULES} == files
    for name, declared in RULES.items():
        rule = rules.rule_of(Settings(rule=name))
        assert rule._fields == ("alpha", "beta", *declared.settings)
