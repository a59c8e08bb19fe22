from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from conftest import simulated
from helpers import write
from scipy.special import expit

import trenches
from trenches.checks.leak import Leak
from trenches.checks.stopping import Guard
from trenches.jobs.context import JobContext
from trenches.jobs.stream import BatchStream
from trenches.notices import Notices
from trenches.readers.sources.frames import Frame
from trenches.settings import Settings
from trenches.state.state import State

RANDOM = np.random.default_rng(0)
ROWS = 6000
AD = RANDOM.integers(0, 50, ROWS)
PLAYED = RANDOM.lognormal(8, 1.4, ROWS).astype(int)
CLICKS = (PLAYED > 7000).astype(int)


def check(*tables, **settings):
    """Runs the check alone, on one batch for each table."""
    state = State.new(Settings.new(settings))
    sources = [Frame(pa.table(each)) for each in tables]
    resolver = JobContext(state, sources, state.settings).resolver(True, learns=True)
    leak = Leak(Guard((), Notices()), state)
    with BatchStream(sources, resolver).batches() as items:
        for item in items:
            if item.batch:
                leak.see(item.batch)
    leak.finish()


def test_a_leak_stops_the_run_and_the_advice_works(cli):
    log = pa.table({"click": CLICKS, "ad": AD, "played": PLAYED})
    cli("train", write("old.csv", log.drop_columns("played")[:3000]), "-om")
    before = Path("m").read_bytes()
    for arguments in ["-om"], ["--resume", "m", "--amend"]:
        said = cli("train", write("a.csv", log), *arguments, status=1).err
        assert "column 'played' gives the label away" in said
        assert "--ignore 'played'" in said and "--allow leak" in said
        assert Path("m").read_bytes() == before
    cli("train", "a.csv", "--ignore", "played")
    cli("train", "a.csv", "--bucket", "played")
    cli("train", "a.csv", "--allow", "leak", "-o", "allowed")
    cli("train", write("b.csv", log[::-1]), "--resume", "allowed", status=1)
    cli("train", "b.csv", "--resume", "allowed", "--allow", "leak")


def test_a_column_that_begins_to_leak_stops_a_resume(cli):
    log = pa.table({"click": CLICKS, "ad": AD, "played": PLAYED})
    cli("train", write("a.csv", log.set_column(2, "played", [PLAYED[::-1]])), "-om")
    said = cli("train", write("b.csv", log[::-1]), "--resume", "m", status=1).err
    assert "column 'played' gives the label away" in said


def test_in_python_nothing_is_learned():
    model = trenches.Model()
    with pytest.raises(trenches.DataError, match="'played'"):
        model.learn({"click": CLICKS, "ad": AD, "played": PLAYED})
    assert model.predict_one({"ad": 1}) == 0.5


@pytest.mark.parametrize(
    "values",
    [
        np.where(CLICKS, "bought", "left"),
        np.where(CLICKS, AD % 7, 7 + AD % 9).astype(str),
        -PLAYED / 7,
        pa.array(PLAYED, mask=RANDOM.random(ROWS) < 0.4),
        pa.array(AD, mask=CLICKS == 1),
        [["shown", f"t{ad}", *["opened"] * click] for ad, click in zip(AD, CLICKS, strict=True)],
        [[ad + 0.5, played / 7] for ad, played in zip(AD, PLAYED, strict=True)],
    ],
    ids=["words", "many values", "falling", "often empty", "empty on clicks", "list", "vector"],
)
def test_kinds_of_leak(values):
    with pytest.raises(trenches.DataError, match="column 'x' gives"):
        check({"click": CLICKS, "ad": AD, "x": values})


@pytest.mark.parametrize(("name", "rate", "rows"), [("click", 0.3, 1500), ("opened", 0.05, 30_000)])
def test_an_earlier_step_of_the_funnel(name, rate, rows):
    random = np.random.default_rng(1)
    clicks = random.random(rows) < rate
    bought = clicks & (random.random(rows) < 0.1)
    with pytest.raises(trenches.DataError, match=f"column '{name}'"):
        check({"purchase": bought, name: clicks, "ad": np.arange(rows) % 9}, label="purchase")


@pytest.mark.parametrize("spelling", ["{:.2%}", "{:.4f}"])
def test_the_click_rate_beside_counts(spelling):
    random = np.random.default_rng(2)
    shown, true = random.integers(200, 400, 300), random.uniform(0.01, 0.05, 300)
    clicks = random.binomial(shown, true)
    log = {"clicks": clicks, "shown": shown, "ad": np.arange(300) % 9}
    check(log | {"ctr": list(map(spelling.format, true))}, impressions="shown")
    with pytest.raises(trenches.DataError, match="column 'ctr'"):
        check(log | {"ctr": list(map(spelling.format, clicks / shown))}, impressions="shown")


@pytest.mark.parametrize(
    ("name", "line", "said"),
    [
        ("a.vw", "{0} |ad {1} |after ms:{2}", "feature 'after^ms' of namespace 'after'"),
        ("a.libffm", "{0} 0:{1}:1 1:{0}:1", "namespace '1'"),
        ("a.libsvm", "{0} {1}:1 99:{0}", "feature '99'"),
    ],
)
def test_namespaces(cli, name, line, said):
    lines = [line.format(*row) + "\n" for row in zip(CLICKS, AD, PLAYED, strict=True)]
    assert said in cli("train", write(name, "".join(lines)), status=1).err
    cli("train", name, "--allow", "leak,huge-values", "-om")
    cli(
        "train",
        write("b" + name, "".join(lines[::-1])),
        "--resume",
        "m",
        "--allow",
        "leak,huge-values,shift",
    )


def test_rare_clicks_and_a_column_that_is_filled_late():
    random, days = np.random.default_rng(3), []
    for _ in range(12):
        played = random.random(5000)
        days.append({"click": played > 0.998, "ad": AD[:5000], "played": played})
    with pytest.raises(trenches.DataError, match="'played'"):
        check(*days)
    log = {"click": CLICKS, "ad": AD}
    with pytest.raises(trenches.DataError, match="'played'"):
        check(*[log | {"played": PLAYED * 0}] * 3, log | {"played": PLAYED})


@pytest.mark.parametrize("seed", range(20))
def test_ordinary_logs_and_strong_features_pass(seed):
    check(simulated("criteo" if seed % 2 else "ads", 1000 + 200 * seed, seed))
    random, rows = np.random.default_rng(seed), 1000 * (1 + seed)
    user, score = np.sort(random.integers(0, rows // 100, rows)), random.normal(size=rows)
    flag = random.random(rows) < 0.1
    effects = [2.5 * score, 4 * flag, 2.5 * random.normal(size=rows)[user]]
    clicks = random.random(rows) < expit(effects[seed % 3] - seed % 7)
    log = pa.table({"click": clicks, "user": user, "score": score, "flag": flag})
    check(log)
    check(log.sort_by("click").append_column("moves", [np.arange(rows) / 7]))
