from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute
import pytest
from helpers import may_warn, read_probabilities, weights_of, write
from reference import features
from reference_long_life import Bounded, Forgetting

import trenches
from trenches.state.file import model_file

KINDS = {"ad": "categorical", "user": "categorical", "bid": "numeric"}


def log(rows, users=30, seed=0, turn=None):
    """Simulated rows and their true rates. From row `turn` on, the ads' appeal is reversed."""
    random = np.random.default_rng(seed)
    ads, appeal = random.integers(20, size=rows), np.linspace(-1.5, 1.5, 20)
    sign = np.where(np.arange(rows) < (turn or rows), 1, -1)
    truth = 1 / (1 + np.exp(1 - sign * appeal[ads]))
    columns = {"click": (random.random(rows) < truth).astype(int), "ad": ads}
    columns |= {"user": random.integers(users, size=rows), "bid": random.random(rows).round(2)}
    times = 1_700_000_000 + np.arange(rows) * 10 + random.integers(-30, 30, rows)
    return pa.table(columns | {"t": times}), truth


@pytest.mark.parametrize(
    ("half_life", "settings"),
    [(300, {}), (3, {"l1": 0.01}), ("50m", {"rule": "rda"}), ("20s", {"l1": 0, "rate_power": 0.4})],
)
def test_forgetting_agrees_with_the_slow_version(cli, half_life, settings):
    table, _ = log(3000)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    common = "--time=t", "--numeric=bid", f"--half-life={half_life}", "--predictions=p.csv"
    cli("train", write("log.csv", table), "-o", "m", *common, *flags, "--no-prior")
    slow = Forgetting({"50m": 3000, "20s": 20}.get(half_life, half_life), **settings)
    rows = [(features(row, KINDS), row) for row in table.to_pylist()]
    expected = [
        slow.learn_at(row["t"] if isinstance(half_life, str) else number, x, row["click"])
        for number, (x, row) in enumerate(rows)
    ]
    assert read_probabilities("p.csv") == pytest.approx(expected, rel=1e-7)
    later = [slow.predict_now(x) for x, _ in rows[:50]]
    assert trenches.load("m").predict(table[:50]) == pytest.approx(later, rel=1e-7)


def test_the_bound_agrees_with_the_slow_version(cli):
    table, _ = log(4000, users=1500)
    every = trenches.Model(ignore="t", numeric="bid", l1=0, prior=False)
    every.learn(table)
    spelled = {row["name"]: int(row["key"], 16) for row in every.weights().to_pylist()}
    rows = [(features(row, KINDS), row["click"]) for row in table.to_pylist()]
    keys = {i: spelled.get("=".join(map(str, i))) for x, _ in rows for i in x}
    flags = "--ignore=t", "--numeric=bid", "--l1=0.3", "--max-features=200", "--predictions=p.csv"
    summary = cli("train", write("log.csv", table), *flags, "--no-prior", "--json").json
    slow = Bounded(200, keys, l1=0.3)
    assert read_probabilities("p.csv") == pytest.approx(
        [slow.learn(*row) for row in rows], rel=1e-9
    )
    assert (summary["features"], summary["evicted_features"]) == (len(slow.seen), slow.evicted)
    assert slow.evictions > 20


def test_a_half_life_follows_a_change_of_taste(cli):
    table, truth = log(120_000, turn=100_000)
    flags = "--ignore=t,bid", "--grid=half_life=none,3000", "--predictions=p.csv"
    cli("train", write("log.parquet", table), *flags)

    def excess(column):
        p, q = read_probabilities("p.csv", column)[100_000:], truth[100_000:]
        return np.mean(q * np.log(q / p) + (1 - q) * np.log((1 - q) / (1 - p)))

    assert excess("probability:half_life=3000") < 0.5 * excess("probability")


@pytest.mark.parametrize(
    "settings",
    [
        {"half_life": 500},
        {"half_life": "1h", "max_features": 900, "interactions": "fwfm"},
        {"max_features": 700, "inclusion": "bloom:1", "precision": "q2.13"},
        {"max_features": 3},
        {"variants": {"a": {"half_life": 7}, "b": {}}, "blend": True, "max_features": 2000},
    ],
    ids=str,
)
@may_warn("Times are out of order", "row is a click")
def test_stopping_and_resuming_changes_nothing(settings):
    table, _ = log(600 if settings.get("max_features") == 3 else 14_000, users=5000)
    settings = settings | {"buckets_per_octave": 2}  # The first part is too short to fit them.
    whole = trenches.Model(time="t", l1=0.2, **settings)
    summary = whole.learn(table)
    whole.save("whole")
    trenches.Model(time="t", l1=0.2, **settings).save("parts")
    for start, stop in [(0, 500), (500, 4096), (4096, 4097), (4097, 9000), (9000, None)]:
        if len(part := table[start:stop]):
            model = trenches.load("parts")
            assert model.learn(part).features <= settings.get("max_features", 10**9)
            model.save("parts")
    assert summary.evicted_features + summary.faded_features > 0
    assert model_file.digest_of(Path("parts")) == model_file.digest_of(Path("whole"))
    assert {n: v.nonzero for n, v in summary.variants.items()}.popitem()[1] == len(
        whole.weights(variant=list(summary.variants)[-1]).filter(pa.compute.field("key").is_valid())
    )


@may_warn("new to the model", "row is a click")
def test_faded_features_leave_with_their_names_and_vectors():
    model = trenches.Model(half_life=300, l1=0.1, interactions="fm")
    model.learn(pa.table({"click": [1] * 50, "user": ["departed"] * 50, "ad": ["a"] * 50}))
    assert "user=departed" in weights_of(model)
    summary = model.learn(log(40_000, users=10**9)[0].select(["click", "user", "ad"]))
    assert summary.features < 8000 and summary.faded_features > 30_000
    model.save("m")
    assert b"departed" not in Path("m").read_bytes()
    assert model._state.engine.members.machines[0].vectors.count <= summary.features


@may_warn("Times are out of order", "row is a click")
def test_one_row_at_a_time_forgets_by_each_rows_time():
    table, _ = log(300)
    whole, single = (trenches.Model(time="t", half_life="5m", ignore="bid", l1=0.1) for _ in "ab")
    whole.learn(table)
    single.learn(table[:1])
    for row in table[1:].to_pylist():
        single.learn_one(row, row["click"])
    assert weights_of(single) == weights_of(whole)
    with pytest.warns(trenches.TrenchesWarning, match="lies in the future"):
        single.learn_one({"t": "2600-01-01"}, 0)
    assert weights_of(single).keys() == weights_of(whole).keys()


def test_a_jump_in_time_is_named(cli):
    write("log.csv", "click,ad,t\n1,a,2024-01-01\n0,a,2024-01-02\n1,a,2024-02-03\n")
    said = cli("train", "log.csv", "--time=t", "--half-life=7d", status=1).err
    assert "log.csv, line 4, column 't': the time 2024-02-03 00:00:00 lies far beyond" in said


def test_a_time_in_the_future_leaves_the_model_as_it_was(cli):
    first = write("a.csv", "click,ad,t\n1,a,2024-01-01\n0,a,2024-01-02\n")
    cli("train", first, "--time=t", "--half-life=7d", "-o", "m")
    before = Path("m").read_bytes()
    write("b.csv", "click,ad,t\n1,a,2204-01-03\n0,a,2024-01-03\n")
    said = cli("train", "b.csv", "--resume=m", status=1).err
    assert "b.csv, line 2, column 't': the time 2204-01-03 00:00:00 lies far beyond" in said
    assert Path("m").read_bytes() == before


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--half-life=7d", "give --time"),
        ("--half-life=soon", "such as 12h or 7d"),
        ("--half-life=100 --rule=ogd", "ftrl or rda"),
        ("--half-life=100 --precision=q2.13", "precision = float64"),
        ("--half-life=1d --time=t --passes=2", "goes back in time"),
        ("--max-features=100 --hash-bits=8", "bounds the table already"),
    ],
)
def test_refusals(cli, flags, said):
    assert said in cli("train", write("log.csv", log(10)[0]), *flags.split(), status=2).err


def test_the_servers_learner_keeps_to_the_bound(serve):
    model = trenches.Model(ignore="t,bid", max_features=100)
    model.learn(log(100)[0])
    model.save("m")
    server = serve("m", "--learn", "--state=state", "--wait=0")
    server.post(
        "impressions", impressions=[{"id": n, "row": {"user": f"u{n}"}} for n in range(500)]
    )
    status = server.drained()
    assert status["features"] <= 100 and status["evicted_features"] >= 400
    counted = f"trenches_evicted_features_total {status['evicted_features']}.0"
    assert counted in server.client.get("/metrics").text
