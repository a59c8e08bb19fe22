"""Factorisation machines, the blend and `auto`, wherever a model goes."""

import pickle

import numpy as np
import pyarrow as pa
import pytest
from helpers import ADS, flags, may_warn, write
from scipy.optimize import minimize

import trenches
from trenches.engine.blend import auto
from trenches.engine.blend.fitting import fit
from trenches.engine.factors import vectors

KINDS = "fm", "fwfm", "ffm"


def planted(rows, seed=0, strength=3.0):
    """A simulated log in which only the pair of `user` and `ad` matters."""
    chance, tastes = np.random.default_rng(seed), np.tile([-1, 1], 20)
    user, ad, other = chance.integers(0, 40, (3, rows))
    click = chance.random(rows) < 1 / (1 + np.exp(-strength * tastes[user] * tastes[ad]))
    return pa.table({"click": click, "user": user, "ad": ad, "other": other})


def loss(model, data, name=None):
    variants = model.evaluate(data).variants
    return variants[name or next(iter(variants))].log_loss


def trained(data, **settings):
    model = trenches.Model(**settings)
    model.learn(data)
    return model


@pytest.mark.parametrize("kind", KINDS)
def test_planted_interactions_are_found_and_named(cli, kind):
    log, later = write("a.csv", planted(30_000)), planted(3000, 1)
    cli("train", log, f"--interactions={kind}", "--factor-alpha=0.1", "-o", "m")
    model = trenches.load("m")
    assert loss(model, later) < 0.25 < 0.68 < loss(trained(log), later)
    assert cli("inspect", "m", "--json").json["interactions"][0]["columns"] == ["ad", "user"]
    row = later.to_pylist()[0]
    assert model.explain([row])["feature"][0].as_py() == f"ad={row['ad']} * user={row['user']}"
    assert loss(trained(log, interactions=kind, fields="user,other"), later) > 0.68


@pytest.mark.parametrize("form", ["{y} |u {user} |a {ad}", "{y} 0:{user}:1 1:{ad}:1"])
def test_namespaces_and_libffm_fields_interact(form):
    def saved(name, log):
        lines = (form.format(y=int(row["click"]), **row) for row in log.to_pylist())
        return write(name + (".vw" if "|" in form else ".libffm"), "\n".join(lines))

    model = trained(saved("a", planted(30_000)), interactions="ffm", factor_alpha=0.1)
    assert loss(model, saved("b", planted(3000, 1))) < 0.25


@may_warn("Interactions need two")
def test_a_model_without_two_fields_says_that_nothing_interacts():
    summary = trenches.Model(interactions="fm").learn(write("a.libsvm", "1 1:1 2:1\n0 2:1 3:1\n"))
    assert any("two fields" in text for text in summary.warnings)


@pytest.mark.long
def test_auto_is_the_same_however_the_rows_arrive(cli, ads, monkeypatch):
    log = ads[:4000]

    def digest(*arguments):
        cli("train", *arguments, "--auto", *flags(ADS), "--buckets-per-octave=2", "-o", "m")
        return cli("inspect", "m", "--json").json["digest"]

    whole = digest(write("a.csv", log))
    expected = trenches.load("m").predict(ads[4000:4200])
    assert digest(write("b.parquet", log.select(log.column_names[::-1])), "--threads=1") == whole
    assert digest("a.csv", "--checkpoint-every=97") == whole
    for cut in 100, 256, 1700:
        digest(write("first.csv", log[:cut]))
        assert digest(write("rest.csv", log[cut:]), "--resume=m") == whole

    single = trained(log[:300], auto=True, buckets_per_octave=2, **ADS)
    for number, row in enumerate(log[300:].to_pylist()):
        if number % 7 == 0:
            single.predict_one(row)
        single.learn_one(row, row["click"])
    assert pickle.loads(pickle.dumps(single)).predict(ads[4000:4200]).tolist() == expected.tolist()


def test_the_blend_is_what_predicts_serves_and_is_explained(cli, ads):
    model, rows = trained(ads[:20_000], auto=True, **ADS, calibrate="power"), ads[20_000:20_200]
    model.save("m")
    weights = {
        n: v["blend_weight"] for n, v in cli("inspect", "m", "--json").json["variants"].items()
    }
    assert weights.pop("blend") is None
    assert min(weights.values()) >= 0
    assert sum(weights.values()) == pytest.approx(1)

    def log_odds(name):
        p = model.predict(rows, variant=name, uncalibrated=True)
        return np.log(p / (1 - p))

    mean = sum(weight * log_odds(name) for name, weight in weights.items())
    own, *others = model._state.engine.shifts  # Each has a level of its own.
    terms = model.explain(rows)
    of_trees = (
        np.char.startswith(terms["feature"].to_pylist(), "(history") * terms["log_odds"].to_numpy()
    )
    mean += np.bincount(terms["row"].to_numpy() - 1, of_trees)
    assert log_odds(None) - own == pytest.approx(mean - np.dot(others, list(weights.values())))

    model.export("serving")
    serving, predicted = trenches.load("serving"), model.predict(rows)
    assert serving.predict(rows).tolist() == predicted.tolist()
    assert [serving.predict_one(row) for row in rows.to_pylist()[:9]] == predicted[:9].tolist()
    held = set(cli("inspect", "serving", "--json").json["variants"])
    assert held == {"blend", *(name for name in weights if weights[name])} != {"blend", *weights}
    terms = serving.explain(rows)
    sums = np.bincount(terms["row"].to_numpy() - 1, terms["log_odds"].to_numpy())
    assert 1 / (1 + np.exp(-sums)) == pytest.approx(predicted)
    assert "(prior)" in terms["feature"].to_pylist()
    model.export("one", variant="ffm-fast")
    assert (
        trenches.load("one").predict(rows).tolist()
        == model.predict(rows, variant="ffm-fast").tolist()
    )


def test_any_variants_can_be_blended(ads):
    variants = {"a": {"hash_bits": 8}, "b": {"rule": "ogd", "bags": 2}, "c": {"without": "ad"}}
    model = trained(ads[:8000], blend=True, variants=variants, subsample=0.5, **ADS)
    model.export("serving")
    assert trenches.load("serving").predict(ads[:50]).tolist() == model.predict(ads[:50]).tolist()
    alone = trained(ads[:8000], **variants["b"], subsample=0.5, **ADS)
    assert model.predict(ads[:50], variant="b").tolist() == alone.predict(ads[:50]).tolist()


def test_the_weights_are_those_that_scipy_finds():
    chance = np.random.default_rng(0)
    truth = chance.normal(-1, 1.5, 50_000)
    labels, weights = chance.random(50_000) < 1 / (1 + np.exp(-truth)), chance.random(50_000)
    log_odds = (
        truth + chance.normal(0, [[0.5], [1], [0.7], [0.1]], (4, 50_000)) + [[0], [0], [0], [3]]
    )

    def log_loss(mix):
        return np.average(
            np.logaddexp(0, mix @ log_odds) - labels * (mix @ log_odds), weights=weights
        )

    limits = {"bounds": [(0, 1)] * 4, "constraints": {"type": "eq", "fun": lambda w: w.sum() - 1}}
    best = minimize(log_loss, np.full(4, 0.25), tol=1e-12, **limits).x
    found = fit(log_odds, labels.astype(float), weights, np.full(4, 0.25))
    assert found.weights == pytest.approx(best, abs=0.02)


@pytest.mark.long
def test_auto_retires_factors_that_earn_nothing_and_keeps_those_that_do(cli):
    def retired(log):
        cli("train", write("a.parquet", log), "--auto", "-o", "m")
        variants = cli("inspect", "m", "--json").json["variants"]
        return {name for name, each in variants.items() if each["retired"]}

    assert len(retired(planted(200_000, strength=0))) == 4
    assert len(retired(planted(200_000))) < 4
    assert loss(trenches.load("m"), planted(3000, 1)) < 0.22


def test_auto_leaves_out_what_a_wide_log_cannot_afford(cli):
    cells = np.random.default_rng(0).integers(0, 2, (auto._MOST_FIELDS["ffm"] + 2, 600))
    cli(
        "train",
        write("a.csv", pa.table({f"c{n}": c for n, c in enumerate(cells)})),
        "--label=c0",
        "--auto",
        "-o",
        "m",
    )
    variants = cli("inspect", "m", "--json").json["variants"]
    assert {name for name in variants if variants[name]["retired"]} == {"ffm-slow", "ffm-fast"}


@pytest.mark.parametrize("kind", KINDS)
@may_warn("Row weights reach")
def test_no_value_or_weight_puts_a_nan_into_a_vector(kind):
    chance = np.random.default_rng(0)
    x, y = chance.choice([1e30, -1e30, 1e-300, 0.5, 0], (2, 3000))
    log = planted(3000).append_column("x", [x]).append_column("y", [y])
    log = log.append_column("w", [chance.choice([1e12, 0, 1e-300, 1], 3000)])
    model = trained(
        log, interactions=kind, numeric="x,y", weight="w", factor_alpha=10, factor_beta=1e-6
    )
    own = model._state.engine.members.machines[0].vectors
    assert np.isfinite(own.values).all()
    assert np.isfinite(own.r).all()
    assert np.isfinite(model.predict(log)).all()


def test_factor_min_count_spares_rare_features_a_vector():
    log = pa.table({"click": [0, 1] * 50, "common": ["a"] * 100, "rare": np.arange(100) // 4})
    counts = [
        trained(log, interactions="fm", factor_min_count=n)
        ._state.engine.members.machines[0]
        .vectors.count
        for n in (4, 5)
    ]
    assert counts == [1 + 26, 1 + 1]
    assert np.abs(vectors.initial_values(0, 1, 0, 256)).max() == pytest.approx(0.05, abs=0.002)


@pytest.mark.long
def test_vectors_that_cannot_fit_are_refused_with_their_size():
    ids = np.arange(200)
    log = pa.table({"click": ids % 2} | {f"c{n}": ids for n in range(3000)})
    with pytest.raises(
        trenches.SettingsError, match=r"3,000 columns would take [\d,.]+ GB.*`fields`"
    ):
        trained(log, interactions="ffm", factors=256)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["--auto", "--workers=2"], "--workers"),
        (["--interactions=fm", "--workers=2"], "not sharded"),
        (["--auto", "--alpha=1"], "auto chooses alpha"),
        (["--auto", "--grid=l1=1,2"], "--blend"),
        (["--blend"], "needs variants"),
        (["--interactions=fm", "--bags=2"], "bags"),
        (["--interactions=fm", "--fields=uzer,ad"], "'user'"),
    ],
)
def test_what_cannot_work_is_refused(cli, given, message):
    assert message in cli("train", write("a.csv", planted(9)), *given, status=2).err


@pytest.mark.long
@may_warn("row is a click")
def test_a_server_learns_an_auto_model_as_training_would(serve):
    log = planted(330)
    trained(log[:300], auto=True).save("m")
    server = serve("m", "--learn", "--state=state", "--wait=0")
    rows = log[300:].drop_columns("click").to_pylist()
    for number, row in enumerate(rows):
        server.show(str(number), **row)
    assert server.drained()["rows_learned"] == len(rows)
    expected = trenches.load("m")
    expected.learn(log[300:].set_column(0, "click", [[0] * len(rows)]))
    answer = server.client.post("/v1/predict", json={"rows": rows}).json()
    assert answer["probabilities"] == pytest.approx(expected.predict(rows), rel=1e-12)


@may_warn("so it fits those rows")
def test_a_variant_that_only_follows_the_latest_rows_is_not_called_better():
    rng = np.random.default_rng(0)
    clicks = rng.random(30_000) < np.repeat(rng.choice([0.05, 0.6], 300), 100)
    log = pa.table({"click": clicks, "site": ["a"] * len(clicks)})
    variants = {"steady": {"l1": 1e9}, "fast": {"alpha": 10}}
    model = trenches.Model(blend=True, prior=True, variants=variants)
    summary = model.learn(log)
    assert summary.variants["fast"].log_loss < summary.variants["blend"].log_loss
    assert summary.best == "blend"
    assert "is better than" not in summary.text(parts=True)
    assert "follow the latest rows" in summary.text(parts=True)
    assert "follow the latest rows" not in model.evaluate(log).text(parts=True)
