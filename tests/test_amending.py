import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from helpers import may_warn, weights_of, write
from reference import Learner, features

import trenches
from trenches.state.file import model_file

STORED = Path(__file__).with_name("stored")
COLUMNS = ["click", "country", "device", "topic", "ad"]


@pytest.fixture
def log(ads):
    return ads[:6000].select(COLUMNS)


def saved(data, **settings):
    model = trenches.Model(**settings)
    model.learn(data)
    model.save("m")
    return model


def digest(name="m"):
    return model_file.digest_of(Path(name))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"alpha": 0.02, "beta": 1, "l2": 30}),
        ({}, {"l1": 0.1, "rate_power": 0.4}),
        ({}, {"rule": "ogd"}),
        ({"rule": "fobos"}, {"rule": "ftrl"}),
        ({"half_life": 900}, {"half_life": None, "alpha": 0.3}),
        ({"bags": 2}, {"half_life": 50, "max_features": 10**6}),
        ({"rate": "counts", "beta": 1, "hash_bits": 9}, {"alpha": 0.5}),
        ({"interactions": "ffm", "calibrate": "power"}, {"alpha": 0.5, "factor_alpha": 0.01}),
        ({"auto": True}, {"beta": 1, "half_life": 5000}),
        ({}, {"variants": {"more": {"alpha": 0.3}}, "blend": True}),
    ],
    ids=str,
)
def test_no_prediction_moves(log, before, after):
    expected = saved(log, **before).predict(log)
    trenches.load("m", amend=True, **after).save("m")
    model = trenches.load("m")
    assert model.predict(log) == pytest.approx(expected, rel=1e-9)
    assert model.learn(log).rows == len(log)


@may_warn("row is a click")
def test_a_blend_keeps_its_evidence_when_a_variant_is_added(ads):
    variants = {"good": {}, "blind": {"l1": 1e6}}
    rows = ads.select(["click", "country", "position", "ad"])
    model = saved(rows[:20_000], variants=variants, blend=True, prior=True)
    end = model._state.engine.blend.end
    model.learn(rows[20_000 : end - 5])
    model.save("m")
    amended = trenches.load("m", amend=True, variants={"added": {"l2": 2}})
    before, after = (each.learn(rows[end - 5 : end + 5]).variants for each in (model, amended))
    assert after["blind"].blend_weight < before["blind"].blend_weight < 0.25


def test_16_bit_coefficients_are_only_rounded_again(log):
    expected = saved(log, precision="q2.13").predict(log)
    assert trenches.load("m", amend=True, alpha=0.05).predict(log) == pytest.approx(
        expected, rel=1e-3
    )


def test_learning_goes_on_as_the_slow_version_does(log):
    saved(log[:3000].drop_columns("ad"), l1=0.2, prior=False)
    model = trenches.load("m", amend=True, ignore="topic", cross="country:ad", alpha=0.3)
    model.learn(log[3000:].drop_columns("topic"))
    slow, rows = Learner(l1=0.2), log.to_pylist()
    for row in rows[:3000]:
        slow.learn(features(row, dict.fromkeys(COLUMNS[1:4], "categorical")), row["click"])
    for i, w in [(i, slow.weight(i)) for i in slow.z if slow.weight(i)]:
        slow.z[i] = -w * ((0.1 + slow.n[i] ** 0.5) / 0.3 + 1) - np.sign(w) * 0.2
    slow.alpha, kinds = 0.3, dict.fromkeys(["country", "device", "ad"], "categorical")
    later = [features(row, kinds, [("country", "ad")]) for row in rows]
    for x, row in zip(later[3000:], rows[3000:], strict=True):
        slow.learn(x, row["click"])
    assert model.predict(log) == pytest.approx(list(map(slow.predict, later)), rel=1e-9)


def test_an_amended_model_beats_a_new_one_on_a_real_log(cli, real):
    header, *lines = (real / "avazu" / "train.csv").read_text().splitlines()
    write("first.csv", "\n".join([header, *lines[:21_000]]))
    write("second.csv", "\n".join([header, *lines[21_000:]]))
    cli("train", "first.csv", "-o", "m", "--ignore=id,device_model")
    change = "--cross=banner_pos:site_id", "--categorical=device_model", "--json"
    amended = cli("train", "second.csv", "--resume=m", "--amend", "--ignore=C1", *change).json
    new = cli("train", "second.csv", "--ignore=id,C1", *change).json
    assert amended["columns"] == new["columns"]
    assert amended["variants"]["default"]["log_loss"] < new["variants"]["default"]["log_loss"]


@pytest.mark.parametrize(
    "settings",
    [{}, {"auto": True}, {"calibrate": "power", "calibrate_by": "topic", "slice": "topic"}],
    ids=str,
)
def test_a_dropped_column_is_erased_from_the_file(cli, log, settings):
    secrets = pa.array([f"secret-{topic}" for topic in log["topic"].to_pylist()])
    log = log.set_column(3, "topic", secrets)
    saved(log, cross=["country:*"], **settings)
    every = trenches.Model(l1=0, cross=["country:*"], prior=False)
    every.learn(log)
    keys = {row["name"]: bytes.fromhex(row["key"])[::-1] for row in every.weights().to_pylist()}
    assert all(key in Path("m").read_bytes() for name, key in keys.items() if "secret" in name)
    said = cli("train", "--resume=m", "--amend", "--ignore=Topic").err
    assert "dropped column 'topic'; dropped cross 'country:topic'" in said and "remain" not in said
    stored = Path("m").read_bytes()
    assert b"secret" not in stored
    assert all((key in stored) == ("secret" not in name) for name, key in keys.items())
    model = trenches.load("m")
    assert (model.predict(log) == model.predict(log.drop_columns("topic"))).all()
    assert model.learn(log.drop_columns("topic")).rows == len(log)


@pytest.mark.parametrize("interactions", ["fm", "fwfm", "ffm"])
@may_warn("is missing in|have shifted too")
def test_dropping_a_field_leaves_the_other_pairs(log, interactions):
    emptied = log.set_column(2, "device", pa.nulls(len(log), pa.string()))
    expected = saved(log, interactions=interactions, prior=False).predict(emptied)
    assert trenches.load("m", amend=True, ignore="device").predict(log) == pytest.approx(
        expected, rel=1e-6
    )


def test_rows_learned_one_at_a_time_can_be_erased():
    model = trenches.Model(l1=0, prior=False)
    for number in range(20):
        model.learn_one({"user": f"u{number}", "ad": "a"}, number % 2)
        model.predict_one({"ad": "a"})
    model.save("m")
    assert set(weights_of(trenches.load("m", amend=True, ignore="user"))) == {"(intercept)", "ad=a"}


@pytest.mark.parametrize("flags", [[], ["--cross=ad:user"], ["--cross=ad:site"]], ids=str)
def test_a_namespace_is_erased(cli, flags):
    write(
        "log.vw", "".join(f"{n % 2} |user u{n} |ad a{n % 3} |site s | bare\n" for n in range(100))
    )
    before = cli("train", "log.vw", "-o", "m", "--json", *flags).json["features"]
    done = cli("train", "--resume=m", "--amend", "--ignore=user", "--json")
    assert done.json["features"] == before - 100 - 100 * ("--cross=ad:user" in flags)
    assert done.json["warnings"] == []
    again = cli("train", "log.vw", "--resume=m", "--relearn", "--json").json
    assert again["features"] == done.json["features"]


@may_warn("has not learned them all")
def test_a_model_without_tags_loses_its_named_features_and_says_so(cli, log):
    shutil.copy(STORED / "training-1.model", "m")
    before = weights_of("m")
    said = cli("train", "--resume=m", "--amend", "--ignore=country", "--alpha=0.2").err
    assert "unnamed keys remain" in said and b"country=" not in Path("m").read_bytes()
    kept = {name: w for name, w in before.items() if "country=" not in name}
    assert weights_of("m") == pytest.approx(kept) and len(kept) < len(before)
    saved(log, names=False)
    assert "unnamed keys remain" in cli("train", "--resume=m", "--amend", "--ignore=ad").err


def test_amendments_are_recorded_and_harmless_to_repeat(cli, log):
    saved(
        log[:4000].drop_columns("ad"), variants={"a": {}, "b": {"without": "topic"}, "c": {"l1": 3}}
    )
    write("day.csv", log[4000:])
    command = ["train", "day.csv", "--resume=m", "--amend", "--ignore=topic", "--drop-variant=c"]
    command += ["--cross=country:device", "--grid=l2=5", "--max-features=100000"]
    cli(*command)
    first, (amendment,) = digest(), cli("inspect", "m", "--json").json["amendments"]
    assert amendment["row"] == 4000
    assert {"added column 'ad'", "dropped variant 'c'", "added variant 'l2=5'"} < set(
        amendment["changes"]
    )
    cli(*command)
    assert digest() == first and cli("inspect", "m", "--json").json["amendments"] == [amendment]
    assert "at row 4,000" in cli("inspect", "m").out


def test_a_cross_is_dropped_and_a_column_comes_back(cli, log):
    saved(log, cross="country:ad,country:device", ignore="topic", l1=0)
    write("log.csv", log)
    flags = "--amend", "--ignore=ad:country", "--categorical=topic", "--json"
    columns = cli("train", "log.csv", "--resume=m", *flags).json["columns"]
    assert (columns["topic"], columns["country:device"]) == ("categorical", "cross")
    assert not any(name.startswith("ad=") and " & " in name for name in weights_of("m"))
    cli("train", "log.csv", "--resume=m", "--amend", "--ignore=device")
    cli("train", "log.csv", "--resume=m", "--relearn", "--ignore=device", "--categorical=topic")


def test_a_feature_becomes_the_time_and_a_bound_evicts_at_once(cli, ads):
    saved(ads[:3000].select([*COLUMNS, "time"]))
    write("day.csv", ads[3000:6000].select([*COLUMNS, "time"]))
    flags = "--amend", "--time=time", "--half-life=1d", "--max-features=100", "--interactions=fm"
    summary = cli("train", "day.csv", "--resume=m", *flags, "--json").json
    assert summary["columns"]["time"] == "time" and summary["features"] <= 100


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--ignore=contry", "Did you mean 'country'?"),
        ("--ignore=click", "is the label"),
        ("--bucket=ad", "was learned as categorical"),
        ("--no-prior", "prior cannot change"),
        ("--seed=3", "seed cannot change"),
        ("--auto", "auto cannot change"),
        ("--drop-variant=default", "needs a variant"),
        ("--drop-variant=best-one", "no variant 'best-one'"),
        ("--cross=ad:contry", "cross names 'contry'"),
    ],
)
def test_a_refusal_gives_its_reason_and_changes_nothing(cli, log, flags, said):
    saved(log)
    before = Path("m").read_bytes()
    write("day.csv", log)
    assert said in cli("train", "day.csv", "--resume=m", "--amend", flags, status=2).err
    assert Path("m").read_bytes() == before


def test_the_advice_to_amend_works(cli, log):
    saved(log.drop_columns("ad"))
    write("day.csv", log.drop_columns("topic"))
    assert "--amend --ignore 'topic'" in cli("train", "day.csv", "--resume=m", status=1).err
    assert "--amend" in cli("train", "day.csv", "--resume=m", "--alpha=0.2", status=2).err
    cli("train", "day.csv", "--resume=m", "--amend", "--ignore", "topic", "--alpha=0.2")


def test_the_registry_checks_the_amended_model(cli, log):
    write("first.csv", log.select(["click", "country"]))
    write("second.csv", log.select(["click", "country", "device"]))
    cli("signals", "add", "country", "--kind=categorical", "--owner=ads")
    cli("train", "first.csv", "-o", "m", "--name=feed")
    before = digest()
    said = cli("train", "second.csv", "--resume=m", "--amend", "--name=feed", status=1).err
    assert "'device' is no known signal" in said and digest() == before
    assert "Give its --name" in cli("train", "second.csv", "--resume=m", "--amend").err


def test_a_kill_while_saving_leaves_the_old_model_and_the_next_save_cleans_up(cli, log):
    saved(log)
    before = Path("m").read_bytes()
    script = (
        "import os, trenches.cli; os.fsync = lambda _: os.kill(os.getpid(), 9); trenches.cli.main()"
    )
    command = "train", "--resume=m", "--amend", "--ignore=ad"
    assert subprocess.run([sys.executable, "-c", script, *command]).returncode == -9
    assert Path("m").read_bytes() == before and list(Path().glob(".m.*.part"))
    cli(*command)
    assert [path.name for path in Path().iterdir()] == ["m"]


def test_a_column_is_erased_before_the_names_go(cli, ads):
    cli("train", write("log.csv", ads[:3000].select(["click", "user", "ad"])), "-o", "m")
    said = cli("train", "--resume=m", "--amend", "--ignore=user", "--no-names").err
    assert "unnamed" not in said
    features = cli("inspect", "m", "--json").json["features"]
    assert features == 1 + len(set(ads[:3000]["ad"].to_pylist()))


def test_a_doubtful_cross_is_named(cli, ads):
    cli("train", write("log.csv", ads[:3000].select(["click", "country", "user", "ad"])), "-o", "m")
    amend = "train", "--resume=m", "-o", "n", "--amend"
    assert "Did you mean 'country'" in cli(*amend, "--cross=contry:ad", status=2).err
    assert "a cross still holds" in cli(*amend, "--ignore=user", "--cross=user:ad").err
    assert "warning" not in cli(*amend, "--ignore=user", "--cross=country:ad").err


@pytest.mark.parametrize("method", ["isotonic", "power"])
def test_a_variant_from_nothing_leaves_the_calibration_of_the_others(ads, method):
    log, model = ads.select(["click", "country", "ad"]), trenches.Model()
    model.learn(log[:5000])
    model.calibrate(log[5000:15_000], method)
    model.save("m")
    amended = trenches.load("m", amend=True, variants={"bagged": {"bags": 2}})
    assert amended.predict(log, variant="default").tolist() == model.predict(log).tolist()
    raw = amended.predict(log, variant="bagged", uncalibrated=True)
    assert amended.predict(log, variant="bagged") == pytest.approx(raw)
