"""`estimate`: what a policy would have earned."""

import subprocess

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import COMMAND, write
from requirements import peer

import trenches

ESTIMATORS = "ips", "snips", "doubly_robust"
RATES = np.array([[0.02, 0.05, 0.12, 0.03], [0.15, 0.04, 0.02, 0.06]])
"""By site and ad."""
LOGGING = np.array([[0.5, 0.3, 0.1, 0.1], [0.05, 0.45, 0.3, 0.2]])
COLUMNS = {"action": "ad", "propensity": "propensity"}


def logged(rows, seed):
    chance = np.random.default_rng(seed)
    site = chance.integers(0, 2, rows)
    ad = (chance.random(rows)[:, None] > LOGGING[site].cumsum(axis=1)[:, :-1]).sum(axis=1)
    columns = {
        "site": site,
        "ad": np.char.add("a", ad.astype(str)),
        "propensity": LOGGING[site, ad],
    }
    return pd.DataFrame(columns | {"click": chance.random(rows) < RATES[site, ad]})


@pytest.fixture(scope="module")
def model():
    model = trenches.Model(cross=["site:ad"])
    model.learn(logged(8000, 0))
    return model


@pytest.mark.long
@pytest.mark.parametrize("explore", [0, 3])
def test_intervals_hold_the_truth(model, explore):
    rows = pd.DataFrame({"site": [0] * 4 + [1] * 4, "ad": ["a0", "a1", "a2", "a3"] * 2})
    auctions = pd.DataFrame({"n": range(3000)}).merge(rows, how="cross").eval("n = 2 * n + site")
    chosen = model.choose(auctions, group="n", explore=explore, seed=0).to_pandas()
    chances = chosen.groupby(chosen.row % 8).propensity.first()
    truth = (chances * RATES.ravel()[chances.index]).sum() / 2
    runs = [
        model.estimate(logged(2000, seed), explore=explore, **COLUMNS).to_dict()
        for seed in range(1, 201)
    ]
    for name in ESTIMATORS:
        assert np.mean([run[f"{name}_low"] <= truth <= run[f"{name}_high"] for run in runs]) >= 0.9
        assert np.mean([run[name] for run in runs]) == pytest.approx(truth, rel=0.05)
        assert np.mean([run[f"{name}_high"] - run[f"{name}_low"] for run in runs]) < 1.2 * truth


def test_the_verdict(cli, model):
    model.save("m")
    log = logged(30_000, 1)
    flags = "--action=ad", "--propensity=propensity"
    assert "Verdict: better." in cli("estimate", "m", write("a.csv", pa.table(log)), *flags).out
    contrary = trenches.Model(cross=["site:ad"])
    contrary.learn(logged(8000, 0).eval("click = ~click"))
    assert contrary.estimate(log, **COLUMNS).verdict == "worse"
    few = model.estimate(log[:400], **COLUMNS)
    assert (few.verdict, few.effective_rows < 100) == ("cannot tell", True)
    unseen = cli(
        "estimate", "m", "a.csv", *flags, "--candidates", write("c.csv", "ad\na9\n"), "--json"
    ).json
    assert (unseen["unseen_share"], unseen["snips"], unseen["verdict"]) == (1, None, "cannot tell")
    assert "weights average" in model.estimate(log.assign(propensity=1.0), **COLUMNS).reason


def test_columns_that_the_action_decides_change_with_it():
    def with_brand(log):
        return log.assign(brand=log.ad.str.upper())

    model = trenches.Model(ignore=["ad"], cross=["site:brand"])
    model.learn(with_brand(logged(8000, 0)))
    later = with_brand(logged(5000, 1))
    by_ad, by_brand = (
        model.estimate(later, action=a, propensity="propensity") for a in ("ad", "brand")
    )
    assert by_ad == by_brand and by_ad.ips > 2 * by_ad.logged
    with pytest.raises(trenches.SettingsError, match="uses no column of the action"):
        model.estimate(later[:9], **COLUMNS)


def test_it_stops_on_learned_rows_and_bad_propensities(cli):
    cli("train", write("a.csv", pa.table(logged(2000, 0))), "-o=m")
    flags = "--action=ad", "--propensity=propensity"
    assert "has learned a.csv" in cli("estimate", "m", "a.csv", *flags, status=1).err
    for cell in "0", "1.2", "-0.1", "", "likely":
        write("b.csv", f"click,site,ad,propensity\n0,1,a1,0.5\n1,1,a2,{cell}\n")
        assert (
            "b.csv, line 3, column 'propensity'"
            in cli("estimate", "m", "b.csv", *flags, status=1).err
        )
        found = cli("estimate", "m", "b.csv", *flags, "--skip-bad-rows", "--json").json
        assert (found["rows"], found["skipped_rows"], found["logged"]) == (1, 1, 0)


@pytest.mark.parametrize("name", ["men", "women"])
def test_on_open_bandit_it_agrees_with_vw_estimators(real, name):
    ips, snips = (peer(f"estimators.bandits.{each}").Estimator() for each in ("ips", "snips"))
    log = pd.read_csv(real / "open-bandit" / f"{name}.csv", index_col=0)
    model, later = trenches.Model(time="timestamp", ignore=["propensity_score"]), log[5000:]
    model.learn(log[:5000])
    items = later.item_id.unique()
    best = items[np.argmax([model.predict(later.assign(item_id=item)) for item in items], axis=0)]
    for click, q, is_chosen in zip(
        later.click, later.propensity_score, later.item_id == best, strict=True
    ):
        ips.add_example(q, click, is_chosen), snips.add_example(q, click, is_chosen)
    found = model.estimate(later, action="item_id", propensity="propensity_score")
    assert (found.ips, found.snips) == pytest.approx((ips.get(), snips.get()), abs=1e-9)
    assert found.verdict == "cannot tell"


def test_stray_cells_and_bare_candidates_do_not_cut_a_column_from_its_action(cli):
    def with_brand(log):
        return log.assign(brand=log.ad.str.upper())

    model = trenches.Model(cross=["site:brand"])
    model.learn(with_brand(logged(8000, 0)))
    model.save("m")
    later = with_brand(logged(5000, 1))
    flags = "--action=ad,ad", "--propensity=propensity", "--skip-bad-rows", "--json"

    def best(log, *more):
        found = cli("estimate", "m", write("a.csv", pa.table(log)), *flags, *more).json
        return found["candidates"], found["snips"]

    expected = best(later)
    assert expected[1] > 0.11
    for cell in None, "typo":
        assert best(later.assign(brand=[cell, *later.brand[1:]])) == expected
    assert best(later.assign(brand=later.brand.where(later.index % 3 > 0))) == expected
    bad = later[:2].assign(ad=["x", "y"], propensity=[0, 0.5], click=["1", "what"])
    assert best(pd.concat([later.astype({"click": str}), bad], ignore_index=True)) == expected
    assert best(later, "--candidates", write("c.csv", "ad\na3\na2\na1\na0\n")) == expected
    write("c.csv", "ad\na0\nnew\n")
    assert "'brand'" in cli("estimate", "m", "a.csv", *flags, "--candidates=c.csv", status=1).err
    piped = subprocess.run(
        [*COMMAND, "estimate", "m", "-", *flags, "--candidates=c.csv"],
        input=later.to_csv(index=False),
        capture_output=True,
        text=True,
    )
    assert piped.returncode == 1 and "Add them to the candidates" in piped.stderr


def test_each_estimate_lies_in_its_interval(model):
    for click in False, True:
        found = model.estimate(logged(200, 1).assign(click=click, propensity=0.01), **COLUMNS)
        for name in ESTIMATORS:
            low, value, high = (getattr(found, name + end) for end in ("_low", "", "_high"))
            assert 0 <= low <= value <= high <= 1
