"""What each column is worth, against shuffling the frame and predicting it."""

import numpy as np
import pandas as pd
import pytest
from helpers import ADS, may_warn, read_rows, write
from sklearn.metrics import log_loss

import trenches
from trenches import draws, limits


def simulated_log(rows, seed):
    """Sorted by its strongest column, so that shuffling only nearby rows would not do."""
    chance = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {n: chance.integers(0, 4, rows) for n in ("strong", "a", "b", "weak", "useless")}
    )
    log_odds = (
        0.9 * frame.strong + 0.5 * np.where((frame.a + frame.b) % 2, 1, -1) + 0.15 * frame.weak - 3
    )
    frame["click"] = chance.random(rows) < 1 / (1 + np.exp(-log_odds))
    return frame.sort_values("strong") if seed else frame


@pytest.mark.parametrize(
    "settings", [{"cross": ["a:b"]}, {"interactions": "fm"}, {"auto": True}], ids=str
)
def test_columns_come_in_their_true_order(settings):
    model = trenches.Model(**settings)
    model.learn(simulated_log(60_000, 0))
    strong, *pair, weak, useless = model.importance(simulated_log(80_000, 1)).to_pylist()
    assert [each["column"] for each in (strong, weak, useless)] == ["strong", "weak", "useless"]
    assert min(each["log_loss_change_low"] for each in pair) > weak["log_loss_change_high"]
    assert weak["log_loss_change_low"] > 0
    assert useless["log_loss_change_low"] <= 0 <= useless["log_loss_change_high"]


@pytest.mark.long
@pytest.mark.parametrize(
    "settings",
    [
        {
            "cross": ["country:ad", "query:position", "bid:bid"],
            "numeric": ["bid"],
            "ignore": ["position"],
        },
        {"interactions": "fm", "numeric": ["bid"], "without": ["device"], "prior": True},
        {"interactions": "fwfm", "negative_rate": 0.5},
        {"interactions": "ffm", "calibrate": "isotonic", "calibrate_by": "country"},
        {"calibrate": "power", "calibrate_by": "device", "ignore": ["device"], "hash_bits": 8},
        {"normalize": "l2"},
        {"auto": True},
    ],
    ids=str,
)
def test_it_is_the_change_from_shuffling_the_column(ads, settings):
    model, rows = trenches.Model(**ADS | settings), ads[20_000:23_000].to_pandas()
    rows.loc[::5, "country"] = None
    model.learn(ads[:20_000])
    order = np.argsort(draws.for_rows(draws.salt_of(0, "importance"), np.arange(len(rows))))
    donors = np.roll(order, 1)[np.argsort(order)]
    weights = np.where(rows.click, 1, 1 / settings.get("negative_rate", 1))

    def loss(frame):
        return log_loss(rows.click, model.predict(frame), sample_weight=weights)

    found = model.importance(rows).to_pydict()
    assert set(found["column"]) == set(rows) - {"click", "time", "query_id"}
    for name, change in zip(found["column"], found["log_loss_change"], strict=True):
        shuffled = rows.assign(**{name: rows[name].to_numpy()[donors]})
        assert change == pytest.approx(100 * (loss(shuffled) / loss(rows) - 1), abs=1e-5), name


def test_the_command_and_a_sample_of_the_rows(cli, monkeypatch):
    simulated_log(20_000, 0).to_csv("a.csv", index=False)
    (rows := simulated_log(20_000, 1)).to_csv("b.csv", index=False)
    cli("train", "a.csv", "-o=m")
    lines = cli("importance", "m", "b.csv", "-o=worth.csv").out.splitlines()
    assert lines[1].startswith("strong") and lines[1].endswith("#" * 30)
    found = cli("importance", "m", "b.csv", "--json").json["importance"]
    assert {k: str(v) for k, v in found[0].items()} == read_rows("worth.csv")[0]
    assert cli("evaluate", "m", "b.csv", "--importance", "--json").json["importance"] == found
    monkeypatch.setattr(limits, "IMPORTANCE_CELLS", 40_000)
    ran = cli("importance", "m", "b.csv", "--json")
    assert "a random 5," in ran.err or "a random 4," in ran.err
    in_pieces = trenches.load("m").importance([rows[:77], rows[77:9000], rows[9000:]]).to_pylist()
    assert in_pieces[0] == pytest.approx(ran.json["importance"][0])
    rows[~rows.click].to_csv("c.csv", index=False)
    assert "too few clicks" in cli("importance", "m", "c.csv").out


@may_warn("so it fits those rows")
def test_each_namespace_is_a_column():
    rows = simulated_log(8000, 0)
    lines = (
        f"{2 * r.click - 1} |s v{r.strong} |a v{r.a} |b v{r.b} | v{r.useless}\n"
        for r in rows.itertuples()
    )
    model, log = trenches.Model(cross=["a:b"]), write("a.vw", "".join(lines))
    model.learn(log)
    first, *pair, last = model.importance(log)["column"].to_pylist()
    assert (first, sorted(pair), last) == ("s", ["a", "b"], "(default)")


def test_explain_keeps_columns(cli):
    log = write("a.csv", "click,id,ad\n" + "1,x,a\n0,y,b\n" * 9)
    cli("train", log, "--ignore=id", "--l1=0", "-o=m")
    cli(
        "explain",
        "m",
        write("b.csv", "id,ad\np,a\nbad\nq,b\n"),
        "--keep=id",
        "--skip-bad-rows",
        "-o=e.csv",
    )
    assert {(row["id"], row["row"]) for row in read_rows("e.csv")} == {("p", "1"), ("q", "3")}
