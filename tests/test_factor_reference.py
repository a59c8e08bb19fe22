"""The prior and the factorisation machines against their slow versions."""

import key_spec
import numpy as np
import pyarrow as pa
import pytest
import reference
from helpers import flags, read_probabilities, write
from reference_factors import Interactions, Machine, Prior

import trenches
from trenches.engine.factors.vectors import initial_values

KINDS = {
    "ad": "categorical",
    "site": "categorical",
    "bid": "bucket",
    "age": "numeric",
    "query": "text",
}
ROLES = {"numeric": "age", "text": "query", "weight": "w"}
FAMILIES = ["fm", "fwfm", "ffm"]


def log(rows=800):
    """Every kind of column, with gaps, rare values, repeated words, row weights and an interaction."""
    random = np.random.default_rng(2)
    ads, sites = random.zipf(1.6, rows) % 90, random.integers(4, size=rows)
    return pa.table(
        {
            "click": (random.random(rows) < 0.1 + 0.6 * ((ads + sites) % 2)).astype(int),
            "ad": [f"a{n}" for n in ads],
            "site": [f"s{n}" if random.random() < 0.9 else None for n in sites],
            "bid": random.lognormal(size=rows),
            "age": [None if x < -1 else 0.0 if x > 1.5 else x for x in random.normal(size=rows)],
            "query": [
                " ".join(random.choice(list("abcdefgh"), random.integers(1, 5))) for _ in ads
            ],
            "w": random.choice([0, 0.5, 1, 3], rows),
        }
    )


def rows_of(table, crosses=()):
    return [(reference.features(r, KINDS, crosses), r["click"], r["w"]) for r in table.to_pylist()]


def start_as_the_product_does(table, seed, factors):
    keys = {("age",): key_spec.numeric("age")}
    keys |= {
        ("bid", reference.bucket(x)): key_spec.bucket("bid", x) for x in table["bid"].to_pylist()
    }

    def start(feature, field):
        key = keys.get(feature) or key_spec.category(*feature)
        return initial_values(seed, key, key_spec.seed(field) if field else 0, factors)

    return start


def assert_agree(cli, table, settings, slow, tolerance):
    rows = rows_of(table, [cross.split(":") for cross in settings.get("cross", [])])
    given = ["--prior" if slow.prior else "--no-prior", "--buckets-per-octave=2"]
    given += flags(ROLES | settings)
    cli("train", write("log.csv", table), *given, "--predictions", "p.csv", "-o", "m")
    progressive = [slow.learn(*row) for row in rows]
    np.testing.assert_allclose(read_probabilities("p.csv"), progressive, rtol=0, atol=tolerance)
    final = [slow.predict(x) for x, _, _ in rows]
    model = trenches.load("m")
    model._state.engine.shifts[:] = 0  # The slow version has no level.
    np.testing.assert_allclose(model.predict(table), final, rtol=0, atol=tolerance)


@pytest.mark.parametrize("kind", FAMILIES)
def test_the_slow_gradients_match_finite_differences(kind):
    random, rows, step = np.random.default_rng(0), rows_of(log(40), [["ad", "site"]]), 1e-6
    slow = Interactions(kind, list(KINDS), lambda *_: random.normal(size=3), 0.1, 0.1)
    for x, y, _ in rows:
        slow.see(x)
        slow.learn(x, 0.5 - y)  # So that the pairs' weights are not all 1.
    for x, _, _ in rows[:5]:
        gradients = slow.gradients(x)
        assert gradients
        for name, numbers in slow.numbers.items():
            differences = []
            for place, number in enumerate(numbers.copy()):
                ends = []
                for numbers[place] in number + step, number - step, number:
                    ends.append(slow.log_odds(x))
                differences.append((ends[0] - ends[1]) / (2 * step))
            np.testing.assert_allclose(differences, gradients[name], atol=1e-6)


@pytest.mark.parametrize("linear", [{}, {"rule": "ogd"}])
def test_the_prior_matches_the_slow_version(cli, linear):
    assert_agree(cli, log(), linear, Machine(Prior(), None, **linear), 1e-9)


@pytest.mark.parametrize("kind", FAMILIES)
@pytest.mark.parametrize(
    ("has_prior", "own"),
    [
        (False, {}),
        (True, {"factors": 3, "seed": 7, "cross": ["ad:site"]}),
        (True, {"factors": 11, "factor_min_count": 3}),
        (False, {"fields": ["site", "query", "ad"]}),
    ],
)
def test_interactions_match_the_slow_version(cli, kind, has_prior, own):
    table, settings = log(), {"factors": 4, "factor_alpha": 0.1, "factor_beta": 0.1} | own
    start = start_as_the_product_does(table, own.get("seed", 0), settings["factors"])
    pairs = Interactions(
        kind, own.get("fields", list(KINDS)), start, 0.1, 0.1, own.get("factor_min_count", 1)
    )
    slow = Machine(Prior() if has_prior else None, pairs)
    assert_agree(cli, table, settings | {"interactions": kind}, slow, 1e-4)
    assert np.std([pairs.log_odds(x) for x, _, _ in rows_of(table)]) > 0.1
