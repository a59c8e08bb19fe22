"""Amounts, lists, booleans and spaces give one model, however they are spelled."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import may_warn

import trenches
from trenches import DataError, Model

ROWS = 300
RANDOM = np.random.default_rng(0)
CLICKS = RANDOM.integers(0, 2, ROWS)
PRICES = RANDOM.integers(1, 500_000, ROWS) / 100
IDS = [RANDOM.integers(1, 30, RANDOM.integers(0, 6)) for _ in range(ROWS)]
WORDS = [np.array([["new york", "it's", "a,b", "é"][n % 4] for n in each], str) for each in IDS]


def log(cells, **others):
    return pd.DataFrame({"click": CLICKS, "x": list(cells), **others})


def learned(source, **settings):
    model = Model(**settings)
    model.learn(source)
    return model


def assert_alike(plain, spelled, folder, **settings):
    """Either log gives the same model, which scores the other's rows alike in every form."""
    path = folder / "spelled.csv"
    spelled.to_csv(path, index=False)
    model = learned(plain, **settings)
    expected = model.predict(plain)
    assert np.ptp(expected) > 0
    rows = spelled.drop(columns="click").to_dict("records")
    for other in model, learned(path, **settings), learned(spelled, **settings):
        for source in plain, path, spelled:
            assert other.predict(source) == pytest.approx(expected, abs=1e-9)
        assert list(map(other.predict_one, rows[:8])) == pytest.approx(expected[:8], abs=1e-9)


def german(price):
    return f"{price:,.2f}".translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize(
    "spell",
    [
        "${:,.2f}".format,
        "{:,.2f}".format,
        "USD {}".format,
        lambda price: f"€{price:.3f}",
        "{}\u00a0".format,
        lambda price: f"{german(price)}\u00a0€",
        lambda price: f"{price * 100:.0f}%",
    ],
)
@may_warn("is missing in|have shifted too")
def test_amounts_are_numbers(spell, tmp_path):
    prices = np.where(np.arange(ROWS) % 7, PRICES, np.nan)
    texts = [spell(price) if price > 0 else " --" for price in prices]
    assert_alike(log(prices), log(texts), tmp_path)


def test_three_decimals_are_no_thousands(tmp_path):
    rates = np.arange(1000, 1000 + ROWS)
    assert_alike(log(rates / 1e5), log(f"{each / 1000:.3f}%" for each in rates), tmp_path)


def test_a_stored_model_reads_cells_as_it_did():
    model = trenches.load(Path(__file__).parent / "stored" / "level-2.model")
    name = next(each.name for each in model._state.schema.columns if each.kind == "bucket")
    with pytest.raises(DataError, match="is not a number"):
        model.predict_one({name: "$1.50"})


@may_warn("Row weights reach")
def test_counts_and_weights_may_be_amounts(tmp_path):
    plain = log(np.arange(ROWS) % 5, shown=RANDOM.integers(500, 5000, ROWS), cost=PRICES.round())
    spelled = plain.assign(
        click=plain.click.map({0: "--", 1: "1"}),
        shown=plain.shown.map("{:,}".format),
        cost=plain.cost.map("${:,.0f}".format),
    )
    assert_alike(plain, spelled, tmp_path, impressions="shown", weight="cost")


@pytest.mark.parametrize("lists", [IDS, WORDS, [RANDOM.random(3).round(3) for _ in IDS]])
@pytest.mark.parametrize(
    "spell",
    [str, lambda a: str(a.tolist()), lambda a: str(list(a)), lambda a: json.dumps(a.tolist())],
)
@may_warn("is missing in|have shifted too")
def test_a_list_in_a_cell_is_that_list(lists, spell, tmp_path):
    assert_alike(log(each.tolist() for each in lists), log(map(spell, lists)), tmp_path)


def test_a_list_that_was_cut_short_is_refused():
    with pytest.raises(DataError, match="cut short"):
        learned(log([str(np.arange(2000))] * ROWS))


@may_warn("is missing in|have shifted too")
def test_a_keyword_in_brackets_is_one_value():
    model = learned(log(np.where(CLICKS, "[red shoes]", "[blue shoes]")))
    assert model.predict_one({"x": "[red hat]"}) == model.predict_one({})


@pytest.mark.parametrize(("pad", "is_first"), [(0, False), (-1, True)])
def test_a_pad_is_no_item(pad, is_first):
    widths = [(8 - len(each), 0) if is_first else (0, 8 - len(each)) for each in IDS]
    padded = log(np.pad(a, w, constant_values=pad) for a, w in zip(IDS, widths, strict=True))
    model = learned(padded)
    assert model.predict(padded) == pytest.approx(learned(log(IDS)).predict(log(IDS)))
    assert model.predict_one({"x": [3, pad, pad]}) == model.predict_one({"x": [3]})


@pytest.mark.parametrize(("digits", "settings"), [(2, {}), (None, {"numeric": "x"})])
def test_weighted_items_are_as_in_sparse_text(digits, settings, tmp_path):
    cells = [" ".join(f"t{n}:{round(3 * RANDOM.random(), digits)}" for n in each) for each in IDS]
    sparse = tmp_path / "log.vw"
    sparse.write_text("".join(map("{} |x {}\n".format, CLICKS, cells)))
    table = log(cell.replace(" ", "|") for cell in cells)
    model, expected = learned(table, **settings), learned(sparse).predict(sparse)
    assert model.predict(table) == pytest.approx(expected)
    assert model.predict_one({"x": cells[1].split()}) == pytest.approx(expected[1])


def test_items_between_spaces_bring_a_note(cli):
    log(" ".join(map(str, [*each, 40, 41])) for each in IDS).to_csv("a.csv", index=False)
    assert "say --text 'x'." in cli("train", "a.csv", "-o", "m").err


@pytest.mark.parametrize("trained", [(False, True), (0, 1), ("No", "Yes"), ("f", "t")])
@pytest.mark.parametrize("given", [("FALSE", "TRUE"), (0.0, 1.0), ("N", "Y")])
def test_every_spelling_of_a_boolean_is_one_value(trained, given, tmp_path):
    flags = CLICKS ^ (np.arange(ROWS) % 3 == 0)
    assert_alike(log(trained[n] for n in flags), log(given[n] for n in flags), tmp_path)


def test_a_graph_knows_the_spellings_of_booleans(tmp_path, cli):
    runtime = pytest.importorskip("onnxruntime")
    log(np.where(CLICKS ^ (np.arange(ROWS) % 3 == 0), "Yes", "No")).to_csv("a.csv", index=False)
    cli("train", "a.csv", "-o", "m")
    cli("export", "m", "-o", "m.onnx")
    texts = ["1", "0.0", "True", "no", "--"]
    (found,) = runtime.InferenceSession("m.onnx").run(None, {"x": np.array(texts)})
    assert found == pytest.approx(trenches.load("m").predict(pa.table({"x": texts})), abs=1e-5)


@pytest.mark.parametrize("space", ["\u00a0", "\u202f", " \u200b"])
def test_every_space_is_a_space(space, tmp_path):
    cities = [["New York", "Le Mans", "Rome"][n % 3] for n in range(ROWS)]
    spelled = [city.replace(" ", space) + space for city in cities]
    assert_alike(log(cities), log(spelled), tmp_path)
    assert_alike(log([each] for each in cities), log([each] for each in spelled), tmp_path)


@pytest.mark.parametrize(
    "spell", ["{:.5E}".format, lambda n: float(f"{n:.5E}"), lambda n: f"{n // 10}0000"]
)
@may_warn("new to the model")
def test_rounded_ids_are_refused(spell):
    ids = RANDOM.integers(10**15, 2 * 10**15, 20)[np.arange(ROWS) % 20]
    rounded = log(map(spell, ids))
    with pytest.raises(DataError, match=r"column 'x'.*a spreadsheet has rounded"):
        learned(rounded)
    learned(rounded, categorical="x")
    with pytest.warns(trenches.TrenchesWarning, match="a spreadsheet has rounded"):
        learned(log(ids)).predict(rounded)
