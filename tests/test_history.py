"""History: counts of the past, and the trees that correct the blend by them."""

import collections
import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import xgboost
from helpers import may_warn, write
from test_onnx import run, with_gaps

import trenches
from trenches.engine.blend import auto
from trenches.engine.history import boosting
from trenches.engine.history.counts import keys_of
from trenches.keys.feature_keys import text_key


def planted(rows, seed=0, strength=2.0):
    """A simulated log in which only `user`, `ad` and `site` together matter, and `price` by a step."""
    chance = np.random.default_rng(seed)
    user, ad, site, other = chance.integers(0, 6, (4, rows))
    price = chance.lognormal(2, 1, rows).round(2)
    log_odds = strength * (2 * ((user + ad + site) % 2) - 1) * np.where(price > 8, 1, 0.3) - 1
    columns = {"user": user, "ad": ad, "site": site, "other": other}
    texts = {name: np.char.add(name[0], values.astype(str)) for name, values in columns.items()}
    rare = np.char.add("r", chance.zipf(1.3, rows).astype(str))
    click = chance.random(rows) < 1 / (1 + np.exp(-log_odds))
    return pa.table({"click": click, **texts, "price": price, "rare": rare})


LOG, LATER = planted(20_000), planted(3000, 1)


def trained(data=LOG, **settings):
    model = trenches.Model(**{"history": True} | settings)
    model.learn(data)
    return model


def loss(model, data=LATER):
    return next(iter(model.evaluate(data).variants.values())).log_loss


def trees_of(model):
    return model._state.engine.trees


@pytest.fixture(scope="module")
def model():
    return trained(auto=True)


def test_a_planted_interaction_of_three_columns_is_found_and_named(cli, model):
    assert loss(model) < 0.52 < 0.6 < loss(trained(auto=True, history=False))
    model.save("m")
    assert cli("inspect", "m", "--json").json["history"][0]["columns"] == ["ad", "site", "user"]
    assert "ad * site * user" in cli("inspect", "m").out
    terms = model.explain(LATER[:200])
    assert "(history of ad * site * user)" in terms["feature"].to_pylist()
    assert "(clipping)" not in terms["feature"].to_pylist()
    sums = np.bincount(terms["row"].to_numpy() - 1, terms["log_odds"].to_numpy())
    assert 1 / (1 + np.exp(-sums)) == pytest.approx(model.predict(LATER[:200]))


def test_importance_sees_what_only_the_trees_use(model):
    table = model.importance(LATER)
    worth = dict(
        zip(table["column"].to_pylist(), table["log_loss_change"].to_pylist(), strict=True)
    )
    assert min(worth["user"], worth["ad"], worth["site"]) > 20
    assert worth["price"] > 2 > abs(worth["other"])


@pytest.mark.long
@pytest.mark.parametrize("seed", range(4))
def test_trees_add_nothing_where_the_labels_are_noise(seed):
    model = trained(planted(20_000, seed, strength=0), auto=True)
    assert trees_of(model).forest.size == 0


def test_no_row_sees_its_own_label_in_rows_of_counts():
    chance = np.random.default_rng(0)
    cells = {"click": chance.binomial(8, 0.3, 6000), "shown": [8] * 6000}
    log = pa.table(cells | {"ad": [f"a{n}" for n in range(6000)], "site": ["s", "t"] * 3000})
    assert trees_of(trained(log, impressions="shown")).forest.size == 0


@pytest.mark.parametrize("half_life", [None, 1000, 20])
def test_the_counts_are_those_of_a_plain_version(half_life):
    weights = np.random.default_rng(0).choice([0, 0.5, 2], 6000)
    log = LOG[:6000].drop_columns("rare").append_column("w", [weights])
    model = trained(log, weight="w", half_life=half_life)
    learned = [row for row in log.to_pylist() if row["w"]]
    expected = collections.defaultdict(lambda: np.zeros(2))
    # Counting starts after the first stretch, of 256 rows.
    for age, row in enumerate(reversed(learned[256:])):
        weight = row["w"] * (0.5 ** (age / half_life) if half_life else 1)
        expected[row["user"]] += weight, weight * row["click"]
    counts, column = trees_of(model).counts, model._state.schema.column("user")
    for user, sums in expected.items():
        found = counts.table.find(np.array([text_key(column.seed, user)]))
        stored = np.append(found.read("rows"), found.read("clicks")) / counts.totals.scale
        assert stored == pytest.approx(sums, rel=1e-6)


def test_the_counts_of_a_triple_are_those_of_its_rows():
    model = trained(LOG[:10_000])
    trees, before = trees_of(model), pickle.loads(pickle.dumps(model))
    model.learn(LOG[10_000:10_300])
    seeds = [model._state.schema.column(name).seed for name in ("user", "ad", "site")]
    rows = LOG[10_000:10_300].to_pylist()
    values = [(row["user"], row["ad"], row["site"]) for row in rows]
    keys = keys_of(
        np.array([list(map(text_key, seeds, each)) for each in values]), [(0, 1, 2)]
    ).ravel()
    new, old = (each.counts.table.find(keys) for each in (trees, trees_of(before)))
    assert (new.read("rows") - old.read("rows")).tolist() == list(map(values.count, values))


def test_our_scores_are_xgboosts():
    chance = np.random.default_rng(0)
    inputs = chance.integers(-30_000, 30_000, (5000, 9)).astype(np.int16) // np.int16(
        9
    ) ** np.int16(2)
    allowed, labels = np.array([1, 4, 5, 8]), (inputs[:, 4] * chance.random(5000) > inputs[:, 8])
    rows = xgboost.DMatrix(inputs[:, allowed], labels, base_margin=np.zeros(5000))
    booster = xgboost.train(boosting._PARAMETERS, rows, 30)
    forest, expected = (
        boosting.forest_of(booster, allowed),
        booster.predict(rows, output_margin=True),
    )
    assert forest.score(inputs) == pytest.approx(expected, abs=1e-5)
    assert forest.shares(inputs).sum(axis=1) + forest.values[:, 1].sum() == pytest.approx(
        expected, abs=1e-5
    )


@pytest.mark.long
@pytest.mark.parametrize(
    "settings",
    [{}, {"half_life": 3000}, {"max_features": 900}, {"inclusion": "bloom:1", "threads": 1}],
    ids=str,
)
def test_learning_goes_the_same_way_wherever_it_stops(settings):
    settings = settings | {"buckets_per_octave": 2}
    whole, pieces = trained(LOG[:9000], **settings), trained(LOG[:200], **settings)
    for start, stop in (200, 1531), (1531, 5000), (5000, 8800):
        pieces.learn(LOG[start:stop])
        pieces = pickle.loads(pickle.dumps(pieces))
    for row in LOG[8800:9000].to_pylist():
        pieces.predict_one(row)
        pieces.learn_one(row, row["click"])
    assert trees_of(whole).forest.size
    assert pieces.predict(LATER).tolist() == whole.predict(LATER).tolist()
    progressive = [each.learn(LATER).variants["blend"].log_loss for each in (whole, pieces)]
    assert progressive[0] == progressive[1]
    assert trees_of(whole).counts.table.size <= settings.get("max_features", np.inf)


@may_warn("is missing in|have shifted too")
def test_a_serving_model_an_auction_and_the_server_predict_alike(model, serve):
    model.export("serving")
    assert trenches.load("serving").predict(LATER).tolist() == model.predict(LATER).tolist()
    context, ads = {"user": "u1", "price": 20.5}, LATER.select(["ad", "site"])[:50].to_pylist()
    expected = model.predict([context | ad for ad in ads])
    for _ in range(2):
        assert model.predict(ads, context=context) == pytest.approx(expected, rel=1e-9)
    answer = serve("serving").post("predict", context=context, rows=ads)
    assert answer["probabilities"] == pytest.approx(expected, rel=1e-9)


@pytest.mark.long
def test_the_learning_server_keeps_its_trees(model, serve):
    model.save("m")
    server = serve("m", "--learn", "--state=state", "--wait=0")
    rows = LATER[:20].drop_columns("click").to_pylist()
    server.show("a", **rows[0])
    server.drained()
    expected = trenches.load("m")
    expected.learn_one(rows[0], 0)
    assert server.post("predict", rows=rows)["probabilities"] == pytest.approx(
        expected.predict(rows)
    )


@pytest.mark.long
@pytest.mark.parametrize(
    "settings",
    [
        {"auto": True},
        {"numeric": ["price"], "l1": 30},
        {"max_features": 900, "buckets_per_octave": 20},
    ],
    ids=str,
)
def test_onnx_runtime_predicts_the_same(settings):
    model = trained(with_gaps(LOG.to_pandas(), ["rare", "other"]), **settings)
    assert "price" in [columns[0] for columns, _ in model._state.tree_gains()]
    model.export("m.onnx")
    rows = with_gaps(LATER.to_pandas(), ["user", "ad", "rare", "price"])
    assert run(rows) == pytest.approx(model.predict(rows), abs=1e-5)


def test_erasing_a_column_erases_its_counts_and_its_trees(cli, model):
    model.save("m")
    seed = int(model._state.schema.column("user").seed)
    cli("train", "--resume=m", "--amend", "--ignore=user")
    amended = trenches.load("m")
    assert seed not in trees_of(amended).seeds
    assert loss(amended) > 0.6
    key = text_key(np.uint64(seed), "u1")
    assert key.tobytes() not in Path("m").read_bytes()
    amended.learn(LATER)


@pytest.mark.long
def test_history_can_be_added_to_a_blend_and_taken_away():
    trained(LOG[:1000], auto=True, history=False).save("m")
    model = trenches.load("m", amend=True, history=True)
    model.learn(LOG[1000:])
    assert loss(model) < 0.55
    model.save("m")
    assert loss(trenches.load("m", amend=True, history=False)) > 0.6


@pytest.mark.long
def test_the_summary_gives_the_parts_one_line_unless_asked(cli):
    log = write("a.csv", LOG)
    short, long = cli("train", log, "--auto").out, cli("train", log, "--auto", "--parts").out
    assert "trees on counts of the past" in short
    assert "\nlinear-fast " in long
    assert "\nlinear-fast " not in short


@pytest.mark.long
@pytest.mark.parametrize("bound", [{}, {"max_features": 5000, "half_life": 50_000}], ids=str)
def test_auto_drops_all_that_earns_nothing(cli, monkeypatch, bound):
    monkeypatch.setattr(auto, "_FEWEST_ROWS_FOR_LINEAR", 50_000)
    log = planted(420_000, strength=0)
    model = trained(log[:400_000], auto=True, **bound)
    model.save("m")
    facts = cli("inspect", "m", "--json").json
    retired = [name for name, each in facts["variants"].items() if each["retired"]]
    assert (len(retired), facts["trees"]) == (7, None)
    assert len(model._state.engine.groups[0].coefficients) == 1
    with pytest.raises(trenches.SettingsError, match="has retired"):
        model.predict(LATER, variant=retired[0])
    resumed = trenches.load("m")
    amended = trenches.load("m", amend=True, variants={"new": {"l2": 5}})
    for each in model, resumed, amended:
        each.learn(log[400_000:])
    assert resumed.predict(LATER).tolist() == model.predict(LATER).tolist()
    assert loss(amended) == pytest.approx(loss(model), rel=0.01)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--history", "--workers=2"], "--workers"),
        (["--history", "--shared-value"], "shared_value"),
    ],
)
def test_what_cannot_work_is_refused(cli, arguments, message):
    assert message in cli("train", write("a.csv", LOG[:9]), *arguments, status=2).err


def test_the_weights_alone_are_not_passed_off_as_the_model(cli):
    trained().save("m")
    assert "trees" in cli("export", "m", "--as=weights", "-o", "w.csv", status=2).err
