"""What the summary says of a blend, and when it suggests one."""

import re

import pytest
from helpers import may_warn, write

import trenches

ROLES = {"time": "time", "query": "query_id"}


@may_warn("so it fits those rows")
def test_it_shows_each_variants_weight_in_the_blend(ads):
    model = trenches.Model(
        blend=True, variants={"slow": {"alpha": 0.02}, "fast": {"alpha": 0.3}}, **ROLES
    )
    summary = model.learn(ads)
    weights = {name: each["blend_weight"] for name, each in summary.to_dict()["variants"].items()}
    assert weights.pop("blend") is None and sum(weights.values()) == pytest.approx(1)
    for name, weight in weights.items():
        assert re.search(rf"^{name} .* {weight:.3f}$", summary.text(parts=True), re.M)
        assert f"{name} {weight:.0%}" in summary._repr_html_()
        assert model.evaluate(ads[:100]).variants[name].blend_weight == weight
    assert "Blend" not in str(model.evaluate(ads[:100], against={"slow": model}))
    plain = trenches.Model(**ROLES).learn(ads[:100])
    assert plain.variants["default"].blend_weight is None and "Blend" not in str(plain)


def test_a_plain_run_that_loses_to_the_mean_suggests_auto(cli):
    noise = write("noise.csv", "click,ad\n" + ("1,a\n" + "0,a\n" * 19) * 10)
    assert "with --auto" in cli("train", noise).err
    assert "with --auto" not in cli("train", noise, "--auto").err
    assert (
        "with --auto" not in cli("train", write("log.csv", "click,ad\n" + "1,a\n0,b\n" * 100)).err
    )
