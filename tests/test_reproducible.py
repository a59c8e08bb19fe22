"""The same rows give the same model, however they arrive."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import ADS, flags, read_probabilities, weights_of, write

import trenches


@pytest.fixture
def digest(cli):
    def train(*arguments):
        cli("train", *arguments, "-o", "m")
        return cli("inspect", "m", "--json").json["digest"]

    return train


def test_format_column_order_and_threads_change_nothing(digest, ads):
    pq.write_table(
        ads, "groups.parquet", row_group_size=7001, use_dictionary=False, compression="zstd"
    )
    digests = {
        digest(write("a.csv", ads), *flags(ADS)),
        digest(write("a.tsv", ads), *flags(ADS), "--threads=1"),
        digest(write("a.parquet", ads), *flags(ADS), "--threads=5"),
        digest("groups.parquet", *flags(ADS)),
        digest(write("turned.csv", ads.select(ads.column_names[::-1])), *flags(ADS)),
        digest("a.csv", *flags(ADS), "--checkpoint-every=7000"),
    }
    assert len(digests) == 1
    assert digest("a.csv", *flags(ADS), "--l1=1.001") not in digests


def test_resuming_equals_one_run(cli, digest, ads):
    first, second = write("a.csv", ads.slice(0, 12_345)), write("b.parquet", ads.slice(12_345))
    at_once = digest(first, second, *flags(ADS), "--l1=0.3", "--predictions=all.csv")
    names = weights_of("m")
    cli("train", first, *flags(ADS), "--l1=0.3", "-o", "half")
    assert digest(second, "--resume=half", "--predictions=rest.csv") == at_once
    assert weights_of("m") == names
    assert (
        read_probabilities("rest.csv").tolist() == read_probabilities("all.csv")[12_345:].tolist()
    )


def test_memory_file_and_serving_model_predict_alike(cli, ads):
    model = trenches.Model(**ADS)
    summary = model.learn(ads)
    model.save("full")
    cli("export", "full", "-o", "serving", "--names")
    expected = model.predict(ads).tolist()
    assert trenches.load("full").predict(ads).tolist() == expected
    assert trenches.load("serving").predict(ads).tolist() == expected
    cli("predict", "serving", write("a.csv", ads), "-o", "p.parquet")
    assert pq.read_table("p.parquet")["probability"].to_pylist() == expected
    assert (
        cli("inspect", "serving", "--json").json["features"] == summary.variants["default"].nonzero
    )
    assert weights_of("serving") == weights_of(model)
    assert Path("serving").stat().st_size < Path("full").stat().st_size / 4
    assert "cannot learn" in cli("train", "a.csv", "--resume=serving", status=1).err


def test_a_long_job_predicts_as_a_short_one_does(ads):
    variants = {
        "plain": {},
        "bare": {"intercept": False, "normalize": "l2", "without": ["country"]},
        "hashed": {"hash_bits": 10},
        "bagged": {"bags": 2, "dropout": 0.1},
    }
    model = trenches.Model(**ADS, variants=variants)
    model.learn(ads)
    many = write("many.parquet", pa.concat_tables([ads] * 5))
    for name in variants:
        for score in model.predict, model.uncertainty:
            once = score(ads, variant=name)
            assert np.array_equal(score(many, variant=name), np.tile(once, 5))


def test_scoring_by_hand_from_exported_weights(cli, ads):
    log = ads.select(["click", "country", "ad"])
    cli("train", write("a.csv", log), "--cross=country:ad", "-o", "m")
    cli("export", "m", "--as=weights", "-o", "w.parquet")
    weights = {row["name"]: row["weight"] for row in pq.read_table("w.parquet").to_pylist()}
    log_odds = [
        sum(
            weights.get(name, 0)
            for name in ["(prior)", "(intercept)", ad, country, f"{ad} & {country}"]
        )
        for ad, country in ((f"ad={r['ad']}", f"country={r['country']}") for r in log.to_pylist())
    ]
    np.testing.assert_allclose(
        trenches.load("m").predict(log), 1 / (1 + np.exp(-np.array(log_odds))), atol=1e-12
    )
