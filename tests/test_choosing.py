"""`choose`: Thompson sampling with exact propensities."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import ADS, may_warn, write
from scipy.stats import chisquare

import trenches
from trenches.jobs.policy import choosing, thompson

CANDIDATES = pd.DataFrame({"ad": ["known", "good", "bad", "new"], "bid": [1.0, 0.8, 2.0, 1.0]})


@pytest.fixture(scope="module")
def model():
    chance, model = np.random.default_rng(0), trenches.Model()
    ads = chance.choice(3, 3000, p=[0.9, 0.03, 0.07])
    clicks = chance.random(3000) < np.array([0.1, 0.2, 0.03])[ads]
    model.learn(
        pa.table({"click": clicks, "ad": CANDIDATES.ad.to_numpy()[ads], "site": ["s", "t"] * 1500})
    )
    return model


def auctions(count):
    return pd.DataFrame({"auction": range(count)}).merge(CANDIDATES, how="cross").assign(site="s")


@pytest.mark.parametrize(("value", "explore"), [(None, 0.5), ("bid", 0.5), ("bid", 3)])
@may_warn("is missing in|have shifted too")
def test_chances_are_those_of_plain_thompson_sampling(model, value, explore):
    rows, draws = CANDIDATES.assign(site="s"), np.random.default_rng(0).normal(size=(200_000, 4))
    p = model.predict(rows)
    # The uncertainty is the sum of alpha / (beta + sqrt(n)), and a row with no ad has the rest.
    rates = model.uncertainty(rows) - model.uncertainty(rows.assign(ad=None))
    log_odds = np.log(p / (1 - p)) + explore * draws / np.sqrt(1 + (0.1 / rates - 0.1) ** 2)
    scores = (rows.bid.to_numpy() if value else 1) / (1 + np.exp(-log_odds))
    expected = 0.99 * np.bincount(scores.argmax(axis=1), minlength=4) / len(draws) + 0.01 / 4
    chosen = model.choose(
        auctions(5000), group="auction", value=value, explore=explore, seed=0
    ).to_pandas()
    assert chosen.groupby(chosen.row % 4).propensity.first().tolist() == pytest.approx(
        expected, abs=0.015
    )


def test_each_ad_is_chosen_as_often_as_its_propensity_says(model):
    chosen = model.choose(auctions(40_000), group="auction", value="bid", top=2, seed=1).to_pandas()
    first, second = (chosen[chosen["rank"] == rank].reset_index() for rank in (1, 2))
    for rows in first, second[first.row % 4 == (first.row % 4).mode()[0]]:
        by_ad = rows.groupby(rows.row % 4).propensity
        assert (by_ad.nunique() == 1).all() and by_ad.first().sum() == pytest.approx(1)
        assert chisquare(by_ad.size(), by_ad.first() * len(rows)).pvalue > 0.001


def test_the_seed_decides_the_choices_whatever_the_input(cli, model, monkeypatch):
    def rows(data, **options):
        return model.choose(data, group="auction", top=2, explore=2, **options)["row"].to_pylist()

    many = auctions(20_000)
    expected = rows(many, seed=3)
    assert expected == rows(many, seed=3) != rows(many, seed=4)
    assert rows(many) != rows(many)
    mixed = many.sort_values(
        "ad", key=lambda ads: ads.map(CANDIDATES.ad.tolist().index), kind="stable"
    )
    assert mixed.index[rows(mixed, seed=3)].tolist() == expected
    model.save("m")
    monkeypatch.setattr(choosing, "_MOST_FEATURES_HELD", 1000)
    files = [write(f"{n}.csv", pa.table(many[n : n + 40_002])) for n in (0, 40_002)]
    cli(
        "choose",
        "m",
        *files,
        "--group=auction",
        "--top=2",
        "--explore=2",
        "--seed=3",
        "--keep=ad",
        "-o=c.csv",
    )
    written = pd.read_csv("c.csv")
    assert written.columns.tolist() == ["auction", "ad", "row", "rank", "probability", "propensity"]
    assert written.row.tolist() == expected and written.ad.tolist() == many.ad[expected].tolist()
    assert (
        "Sort the rows by 'auction'"
        in cli("choose", "m", *files[::-1], files[1], "--group=auction", status=1).err
    )


@pytest.mark.parametrize(
    "settings",
    [{}, {"auto": True}, {"interactions": "fm"}, {"rate": "counts"}, {"beta": 0}],
    ids=str,
)
@may_warn("With rate = counts")
def test_python_a_serving_model_and_the_server_choose_alike(ads, serve, settings):
    model = trenches.Model(**settings)
    model.learn(ads.select(["click", "country", "ad", "bid"])[:5000])
    model.export("serving", uncertainty=True)
    rows, context = ads.select(["ad", "bid"])[:40].to_pylist(), {"country": "FR"}
    rows = [row | {"worth": n % 7} for n, row in enumerate(rows)]
    server = serve("serving")
    for how in (
        {"top": 3},
        {"value": "bid", "top": 99},
        {"value": "Worth"},
        {"explore": 0, "top": 2},
    ):
        expected = model.choose([context | row for row in rows], seed=5, **how).to_pandas()
        found = [trenches.load("serving").choose(rows, context=context, seed=5, **how).to_pandas()]
        for _ in range(3):  # Later calls take a shorter way.
            found += [
                model.choose(each, context=context, seed=5, **how).to_pandas()
                for each in (rows, pd.DataFrame(rows))
            ]
            found.append(
                pd.DataFrame(
                    server.post("choose", 200, rows=rows, context=context, seed=5, **how)["choices"]
                )
            )
        for each in found:
            pd.testing.assert_frame_equal(each, expected, rtol=0.01)


@may_warn("is missing in|have shifted too")
def test_blends_and_factor_models_have_the_uncertainty_of_their_linear_part(ads):
    model, factors = trenches.Model(**ADS, auto=True), trenches.Model(**ADS, interactions="fm")
    for each in model, factors:
        each.learn(ads[:5000])
        each.export("serving", uncertainty=True)
        assert trenches.load("serving").uncertainty(ads[:99]) == pytest.approx(
            each.uncertainty(ads[:99]), rel=1e-3
        )
        assert each.uncertainty([{"ad": "new"}]) > each.uncertainty([{"ad": ads["ad"][0].as_py()}])
    first = next(name for name, weight in model._state.engine.blend_weights().items() if weight)
    assert (
        model.uncertainty(ads[:99]).tolist() == model.uncertainty(ads[:99], variant=first).tolist()
    )


def test_without_exploring_it_is_a_plain_top_k_for_any_model(model):
    model.export("bare")
    bare, rows = trenches.load("bare"), CANDIDATES.assign(site="s")
    chosen = bare.choose(rows, value="bid", top=9, explore=0).to_pandas()
    assert chosen.row.tolist() == np.argsort(-model.predict(rows) * rows.bid.to_numpy()).tolist()
    assert (chosen["rank"].tolist(), set(chosen.propensity)) == ([1, 2, 3, 4], {1})
    with pytest.raises(trenches.SettingsError, match=r"uncertainty=True.*explore to 0"):
        bare.choose(rows)


def test_odd_auctions_get_the_obvious_result(model, serve):
    rows = CANDIDATES.assign(site="s")
    assert model.choose(rows[:0]).num_rows == model.choose([], context={"site": "s"}).num_rows == 0
    assert model.choose(rows[:1], top=3)["propensity"].to_pylist() == pytest.approx([1])
    last = model.choose(rows.assign(bid=[0, 1, 0, 0]), value="bid", top=2).to_pandas()
    assert (last.row[0], last.propensity.tolist()) == (1, pytest.approx([1, 1 / 3]))
    twins = model.choose(rows.assign(ad="known"), explore=5)
    assert twins["propensity"].to_pylist() == pytest.approx([0.25])
    model.save("m")
    assert serve("m").post("choose", 200, rows=[])["choices"] == []


@pytest.mark.parametrize("flags", [["--value=bid"], ["--context=site=s"]])
def test_a_row_of_separators_is_no_candidate_and_keeps_its_number(cli, model, flags):
    model.save("m")
    header = "auction,ad,bid,other" if "--context=site=s" in flags else "auction,ad,bid,site"
    write("a.csv", f'{header}\n1,a,2,s\n,,,\n1,"known",1,s\n,,,\n')
    write("chosen.csv", cli("choose", "m", "a.csv", "--group=auction", "--top=4", *flags).out)
    assert sorted(pd.read_csv("chosen.csv")["row"]) == [0, 2]


def test_a_missing_column_of_values_is_named(cli, model):
    model.save("m")
    write("a.csv", "ad,site\na,s\n")
    said = cli("choose", "m", "a.csv", "--group=site", "--value=bid", status=1).err
    assert "there is no column 'bid', which is asked for" in said


def test_bad_values_are_refused_with_their_place(cli, model, serve, monkeypatch):
    model.save("m")
    server = serve("m")
    for cell in -1, None, "much":
        write("a.csv", f"auction,ad,site,bid\n1,a,s,2\n1,b,s,{cell or ''}\n")
        said = cli("choose", "m", "a.csv", "--group=auction", "--value=bid", status=1).err
        assert "a.csv, line 3, column 'bid'" in said and "not a value from 0" in said
        rows = [{"ad": "a", "bid": 2}, {"ad": "b", "bid": cell}]
        with pytest.raises(trenches.DataError, match="row 2, column 'bid'"):
            model.choose(rows, value="bid", context={})
        assert server.post("choose", 422, rows=rows, value="bid")["detail"][0]["loc"] == [
            "body",
            "rows",
            1,
            "bid",
        ]
    for wrong in {"top": 0}, {"explore": -1}, {"tops": 1}, {"uncertainty": True}, {"top": "2"}:
        server.post("choose", 422, rows=[{"ad": "a"}], **wrong)
    server.post("predict", 422, rows=[{"ad": "a"}], top=1)
    write("b.csv", "auction;ad;site;bid\n1;known;s;0,5 €\n1;known;s;1,5 €\n")
    assert (
        "\n1,1,1,"
        in cli("choose", "m", "b.csv", "--group=auction", "--value=bid", "--explore=0").out
    )
    monkeypatch.setattr(thompson.limits, "EXPLORED_RANKS", 9)
    with pytest.raises(trenches.SettingsError, match="times top"):
        model.choose(CANDIDATES, top=3, context={"site": "s"})


def test_an_impressions_propensity_is_kept_and_is_no_feature(cli, serve):
    trenches.Model().learn_one({"ad": "a"}, 0)
    cli("train", write("a.jsonl", '{"click": 1, "ad": "a"}\n{"click": 0, "ad": "b"}\n'), "-o=m")
    server = serve("m", "--learn", "--state=s", "--wait=0", "--joined=j.jsonl")
    for wrong in 0, 1.5, "0.5":
        server.post("impressions", 422, impressions=[{"id": "x", "row": {}, "propensity": wrong}])
    for wrong in {"propensity": 0}, {"Propensity": 1.5}, {"propensity": "likely"}:
        server.post("impressions", 422, impressions=[{"id": "x", "row": wrong}])
        server.post("impressions", 422, impressions=[{"id": "x", "row": {}}], context=wrong)
    server.post("impressions", impressions=[{"id": "a", "row": {"ad": "a"}, "propensity": 0.25}])
    server.drained()
    assert json.loads(Path("j.jsonl").read_text()) == {"click": 0, "ad": "a", "propensity": 0.25}
    assert "not in the model" not in server.said
    for flags in [], ["--resume=m"]:
        assert cli("train", "j.jsonl", *flags, "--json").json["columns"]["propensity"] == "ignored"


def test_a_group_cannot_have_the_name_of_a_result(model):
    with pytest.raises(trenches.SettingsError, match="group cannot be called 'row'"):
        model.choose(CANDIDATES.assign(site="s", row=1), group="row")
