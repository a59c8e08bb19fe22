"""Many variants in one pass, and every combination of settings."""

import numpy as np
import pytest
from helpers import ADS, flags, learned, may_warn, read_probabilities, weights_of, write

import trenches

VARIANTS = {
    "control": {},
    "sparser": {"l1": 4},
    "no_country": {"without": ["COUNTRY"], "intercept": False},
    "no_cross": {"without": ["ad:country", "u*"], "normalize": "l2"},
    "folded": {"hash_bits": 8, "without": ["user"]},
    "counted": {"rate": "counts"},
    "fobos": {"rule": "fobos"},
    "patient": {"rule": "ogd-count", "min_count": 2},
    "noisy": {"dropout": 0.2, "bags": 2},
}
TABLES = [
    {},
    {"inclusion": "bloom:2", "subsample": 0.5},
    {"inclusion": "poisson:0.3", "precision": "q2.13", "seed": 7},
]


def digest(cli, model):
    return cli("inspect", model, "--json").json["digest"]


@pytest.mark.long
@pytest.mark.parametrize("table", TABLES, ids=str)
@may_warn("With rate = counts", "new to the model")
def test_each_variant_is_as_it_would_be_alone(ads, table):
    bundle = trenches.Model(**ADS, **table, variants=VARIANTS, threads=2)
    together = bundle.learn(ads).variants
    for name, own in VARIANTS.items():
        alone = trenches.Model(**ADS, **table, **own)
        summary = alone.learn(ads).variants["default"]
        assert summary.log_loss == pytest.approx(together[name].log_loss, abs=1e-12), name
        assert (
            summary.nonzero == together[name].nonzero == len(alone.weights()["key"].drop_null())
        ), name
        bundle.export("serving", variant=name)
        for predicted in bundle.predict(ads, variant=name), trenches.load("serving").predict(ads):
            np.testing.assert_allclose(
                predicted, alone.predict(ads), rtol=0, atol=1e-12, err_msg=name
            )


@pytest.mark.parametrize(
    "settings",
    [
        *({"variants": VARIANTS} | table for table in TABLES),
        {"rule": "ogd", "rate": "global", "alpha": 2},
        {"rule": "ogd", "shared_value": True, "variants": {"a": {}, "b": {"without": "ad"}}},
    ],
    ids=lambda settings: str({name: v for name, v in settings.items() if name != "variants"}),
)
@may_warn("With rate = counts")
def test_resuming_is_exact(cli, ads, settings):
    middle = ads["position"].to_pylist().index(1, 12_345)
    at_once, first = trenches.Model(**ADS, **settings), trenches.Model(**ADS, **settings, threads=1)
    at_once.learn(write("a.csv", ads))
    at_once.save("whole")
    first.learn(ads.slice(0, middle))
    first.save("parts")
    cli(
        "train",
        write("rest.parquet", ads.slice(middle)),
        "--resume=parts",
        "--checkpoint-every=4001",
    )
    assert digest(cli, "parts") == digest(cli, "whole")
    facts = [cli("inspect", model, "--json").json for model in ("parts", "whole")]
    assert [(each["variants"], each["best"]) for each in facts[:1]] == [
        (facts[1]["variants"], facts[1]["best"])
    ]


def test_without_takes_crosses_along_and_needs_no_such_column(ads):
    dropped = trenches.Model(**ADS, without="country", l1=0)
    summary = dropped.learn(ads)
    ignored = learned(ads, **ADS | {"cross": [], "ignore": "country"})
    assert weights_of(dropped) == pytest.approx(ignored)
    assert summary.features == len(ignored)
    np.testing.assert_allclose(dropped.predict(ads.drop_columns("country")), dropped.predict(ads))


@may_warn("row is a click")
def test_without_takes_a_namespace():
    lines = write("a.vw", "1 |user a |url b |ad c")
    assert set(learned(lines, without="user", cross=["user:ad"])) == {
        "(intercept)",
        "url^b",
        "ad^c",
    }


def test_a_grid_is_ranked_and_the_best_predicts(cli, ads):
    data = write("a.csv", ads)
    printed = cli(
        "train", data, *flags(ADS), "--grid=l1=1000,1", "--grid=alpha=0.1,1e-4", "-o", "m"
    ).out
    lines = [line.split() for line in printed.splitlines() if line.startswith("l1=")][1:]
    losses, changes = lines[:4], lines[4:]
    assert [line[1] for line in losses] == sorted(line[1] for line in losses)
    assert (losses[0][0], changes[0][0], changes[0][1][0]) == (*["l1=1,alpha=0.1"] * 2, "-")
    cli("predict", "m", data, "--variant=best", "-o", "p.csv")
    alone = trenches.Model(**ADS)
    alone.learn(ads)
    assert read_probabilities("p.csv").tolist() == alone.predict(ads).tolist()
    assert (
        "'l1=1,alpha=0.1'?"
        in cli("export", "m", "--variant=l1=1,alpha=.1", "-o", "s", status=2).err
    )


def test_tune_saves_the_best_as_an_ordinary_model(cli, real):
    data = real / "avazu/train.csv", "--ignore=id"
    summary = cli("train", *data, "--tune", "--json", "-o", "tuned").json
    assert summary["variants"][summary["best"]]["log_loss"] <= 0.4138 * 1.001
    cli("train", *data, *(f"--{each}" for each in summary["best"].split(",")), "-o", "plain")
    assert digest(cli, "tuned") == digest(cli, "plain")


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"rate": "global"}, "only for rule = ogd"),
        ({"rate": "counts", "numeric": "bid"}, "ignores a feature's value"),
        ({"rate": "counts", "rule": "ogd", "beta": 0}, "beta above 0"),
        ({"precision": "q2.13", "beta": 0}, "infinite"),
        ({"shared_value": True}, "needs rule = ogd"),
        (
            {"shared_value": True, "rule": "ogd", "variants": {"a": {}, "b": {"alpha": 1}}},
            "differ only",
        ),
        (
            {"shared_value": True, "rule": "ogd", "variants": {str(n): {} for n in range(65)}},
            "up to 64",
        ),
        ({"variants": {"best": {}}}, "cannot be called"),
        ({"variants": {"a": {"inclusion": "bloom:1"}}}, "all variants share inclusion"),
        ({"variants": {"a": {"l11": 1}}}, "Variant 'a'.*Did you mean 'l1'"),
        ({"variants": {"a": {}, "b": {"without": "contry"}}}, "Did you mean 'country'"),
        ({"without": "country:ad"}, "none of the model's columns or crosses"),
        ({"inclusion": "bloom:0"}, "bloom:N"),
        ({"subsample": 0}, "subsample must be"),
    ],
)
def test_what_cannot_work_is_refused_with_a_reason(ads, settings, reason):
    with pytest.raises(trenches.SettingsError, match=reason):
        trenches.Model(**settings).learn(ads)


@may_warn("With rate = counts", "row is a click")
def test_counts_refuse_the_values_of_sparse_text():
    assert learned(write("a.vw", "1 | a b:1"), rate="counts")
    with pytest.raises(trenches.SettingsError, match="has features with values"):
        learned(write("a.vw", "1 | a b:2"), rate="counts")


@pytest.mark.parametrize("rule", ["ftrl", "fobos"])
@pytest.mark.parametrize("table", TABLES[:2], ids=str)
@may_warn("learns next to nothing")
def test_eight_side_by_side_are_exactly_as_they_would_be_alone(ads, table, rule):
    variants = {f"v{n}": {"alpha": 0.05 * (n + 1), "l1": n / 4} for n in range(9)}
    bundle = trenches.Model(**ADS, **table, rule=rule, variants=variants, threads=2)
    together = bundle.learn(ads).variants
    for name, own in variants.items():
        alone = trenches.Model(**ADS, **table, rule=rule, **own)
        summary = alone.learn(ads).variants["default"]
        assert summary.log_loss == pytest.approx(together[name].log_loss, abs=1e-12), name
        assert summary.nonzero == together[name].nonzero, name
        assert bundle.weights(variant=name).equals(alone.weights()), name
