"""The checks for sorted rows, a shift and a jump in time: when they stop, and when they must not."""

import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from helpers import COMMAND, write
from servers import until
from steady import steady, with_clicks_lost

import trenches
from trenches import DataError, Model
from trenches.checks import shift
from trenches.checks.sorted_labels import LabelRuns
from trenches.checks.stopping import Guard
from trenches.features.batch import Targets
from trenches.jobs.dict_rows import DictRows
from trenches.jobs.learning import learn_batch
from trenches.notices import Notices
from trenches.sklearn import FTRLClassifier

DAY, START = 86_400, 1_700_000_000


@pytest.fixture(scope="module")
def log():
    return steady(60_000)[0]


def by_label(rows, order="ascending"):
    return rows.sort_by([("click", order)])


def timed(rows, start=START, **wrong):
    times = start + 10 * np.arange(len(rows))
    for row, days in wrong.items():
        times[int(row.removeprefix("row"))] += days * DAY
    return rows.append_column("time", [times])


def piped(text, *arguments):
    command = [*COMMAND, "train", "-", *arguments]
    return subprocess.run(command, input=text, capture_output=True, text=True)


@pytest.mark.parametrize(
    "arranged",
    [
        by_label,
        lambda log: by_label(log, "descending"),
        lambda log: pa.concat_tables([log[:20_000], by_label(log[20_000:30_000]), log[30_000:]]),
        lambda log: pa.concat_tables([by_label(log[n : n + 5000]) for n in range(0, 60_000, 5000)]),
        lambda log: pa.concat_tables([log, by_label(log, "descending")[:150]]),
        lambda log: by_label(log[:1000]),
    ],
)
def test_a_file_that_is_sorted_by_label_stops(log, cli, arranged):
    write("old.csv", log[:3000]), write("sorted.csv", arranged(log))
    cli("train", "old.csv", "-o", "ctr.model")
    before = Path("ctr.model").read_bytes()
    for more in [], ["--checkpoint-every", "500"]:
        said = cli("train", "sorted.csv", "-o", "ctr.model", *more, status=1).err
        assert "sorted.csv: the rows look sorted by label" in said and "--allow sorted" in said
        assert Path("ctr.model").read_bytes() == before and len(list(Path().glob("*model*"))) == 1
    cli("train", "sorted.csv", "--allow", "sorted")


def test_counts_that_are_too_many_to_shuffle_must_not_be_sorted_by_clicks(cli, monkeypatch):
    random = np.random.default_rng(0)
    shown = random.integers(1, 40, 9000)
    counts = pa.table({"click": random.binomial(shown, 0.03), "n": shown, "ad": shown % 7})
    write("sorted.csv", by_label(counts, "descending")), write("ads.csv", counts.sort_by("n"))
    cli("train", "sorted.csv", "--impressions=n")
    monkeypatch.setattr("trenches.limits.COUNTS_SHUFFLED", 4096)
    assert "--allow sorted" in cli("train", "sorted.csv", "--impressions=n", status=1).err
    cli("train", "ads.csv", "--impressions=n")


def test_a_model_that_a_check_stops_is_as_it_was(log):
    new, trained = Model(), Model()
    trained.learn(log[:20_000])
    before = trained.predict(log[:100])
    for model in new, trained:
        with pytest.raises(DataError, match="sorted by label"):
            model.learn(write("sorted.csv", by_label(log[20_000:])))
    assert np.array_equal(trained.predict(log[:100]), before)
    new.learn(log[:20_000])
    assert np.array_equal(new.predict(log[:100]), before)


@pytest.mark.long
@pytest.mark.parametrize(
    "form",
    [
        lambda rows: rows,
        lambda rows: rows.to_pandas(),
        lambda rows: rows.to_pylist(),
        lambda rows: [rows[:59_000], rows[59_000:]],
    ],
)
def test_a_frame_that_is_sorted_by_label_is_shuffled_by_the_seed(log, form):
    fresh, chances = steady(10_000, seed=1)
    predicted = []
    for seed in 0, 0, 1:
        model = Model(seed=seed)
        assert "shuffled" in " ".join(model.learn(form(by_label(log))).notes)
        predicted.append(model.predict(fresh))
    assert predicted[0].sum() / chances.sum() == pytest.approx(1, abs=0.08)
    assert np.array_equal(*predicted[:2]) and not np.array_equal(*predicted[1:])


def test_a_matrix_that_is_sorted_by_label_is_shuffled():
    random = np.random.default_rng(0)
    rows = random.normal(size=(20_000, 3))
    clicks = random.random(20_000) < 1 / (1 + np.exp(2 - rows[:, 0]))
    order = np.argsort(clicks, kind="stable")
    predicted = FTRLClassifier().fit(rows[order], clicks[order]).predict_proba(rows)[:, 1]
    assert predicted.mean() / clicks.mean() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("rate", [0.001, 0.03, 0.5, 0.94])
def test_ordinary_labels_never_look_sorted(rate):
    for seed in range(100):
        random, runs = np.random.default_rng(seed), LabelRuns()
        # The rows come by user, and users differ much.
        users = np.repeat(random.normal(0, 1.2, 1000), random.geometric(0.05, 1000))
        log_odds = np.log(rate / (1 - rate)) + users[: random.integers(1000, 20_000)]
        for part in np.array_split(random.random(len(log_odds)) < 1 / (1 + np.exp(-log_odds)), 3):
            runs.add(part)
        assert runs.sign_of_sorting() is None


@pytest.mark.parametrize("more", [[], ["--checkpoint-every", "5000"]])
def test_a_day_that_has_lost_clicks_stops_a_resume(log, cli, more):
    write("first.csv", log[:40_000]), write("outage.csv", with_clicks_lost(log[40_000:], 0.6))
    cli("train", "first.csv", "-o", "ctr.model")
    before = Path("ctr.model").read_bytes()
    said = cli("train", "outage.csv", "--resume", "ctr.model", *more, status=1).err
    assert "where the model expected" in said and "--allow shift" in said
    assert Path("ctr.model").read_bytes() == before
    cli("train", "outage.csv", "--resume", "ctr.model", "--allow", "shift", *more)
    assert Path("ctr.model").read_bytes() != before


def test_an_outage_at_the_end_of_several_days_stops_a_resume(log):
    model = Model()
    model.learn(log[:20_000])
    with pytest.raises(DataError, match="the last 25% of the new rows"):
        model.learn([log[20_000:50_000], with_clicks_lost(log[50_000:], 0.6)])


def test_values_that_leave_the_model_far_behind_the_mean_stop_the_run(cli):
    random = np.random.default_rng(0)
    values = random.uniform(0, 800, (3000, 4))
    lines = (
        "{} 1:{:.0f} 2:{:.0f} 3:{:.0f} 4:{:.0f}\n".format(int(n % 5 == 0), *row)
        for n, row in enumerate(values)
    )
    said = cli("train", write("a.svm", "".join(lines)), "-om", status=1).err
    assert "--allow huge-values" in said and not Path("m").exists()
    cli("train", "a.svm", "--alpha=0.001")


@pytest.mark.long
def test_a_shift_stops_python_and_a_pipe_but_not_a_stream_without_end(log):
    model, outage = Model(), with_clicks_lost(log[40_000:], 0.6)
    model.learn(log[:40_000])
    model.save("ctr.model")
    with pytest.raises(DataError, match="allow='shift'"):
        model.learn(outage)
    assert np.array_equal(model.predict(log[:99]), trenches.load("ctr.model").predict(log[:99]))
    assert model.learn(outage, allow=["shift"]).rows == 20_000
    text = write("outage.csv", outage).read_text()
    assert piped(text, "--resume", "ctr.model").returncode == 1
    endless = piped(text, "--resume", "ctr.model", "--checkpoint-every", "10000")
    assert endless.returncode == 0 and "where the model expected" in endless.stderr


@pytest.mark.long
@pytest.mark.parametrize("base", [-5.5, -3, 1])
def test_ordinary_days_never_shift(base):
    for seed in range(15):
        model, rows = Model(), steady(12_000, seed, base)[0]
        for start, stop in (0, 1000), (1000, 8000), (8000, 9000), (9000, 12_000):
            assert model.learn(rows[start:stop]).rows == stop - start


@pytest.mark.parametrize(
    ("wrong", "line"),
    [({"row2500": 365}, 2502), ({"row4999": 365}, 5001), ({"row0": 365}, 2), ({"row70": 3}, 72)],
)
def test_one_wrong_time_stops_a_model_with_a_half_life(log, cli, wrong, line):
    write("wrong.csv", timed(log[:5000], **wrong))
    train = "train", "wrong.csv", "-o", "ctr.model", "--time", "time"
    said = cli(*train, "--half-life", "1d", status=1).err
    assert f"wrong.csv, line {line}, column 'time'" in said and not Path("ctr.model").exists()
    cli(*train, "--half-life", "1d", "--allow", "time-jump")
    cli(*train)


def test_a_whole_day_with_the_wrong_year_stops_but_a_weekend_does_not(log):
    model = Model(time="time", half_life="6h")
    model.learn(timed(log[:5000]))
    before = model.predict(log[:100])
    with pytest.raises(DataError, match="row 1, column 'time'"):
        model.learn(timed(log[5000:10_000], START + 366 * DAY))
    assert np.array_equal(model.predict(log[:100]), before)
    assert model.learn(timed(log[5000:10_000], START + 3 * DAY)).rows == 5000


def test_a_stream_without_end_skips_a_wrong_time_and_gets_past_a_true_pause(log):
    rows = pa.concat_tables([timed(log[:5000], row2500=365), timed(log[:5000], START + 30 * DAY)])
    flags = "--time=time", "--half-life=1d", "--checkpoint-every=4000", "--allow=shift"
    ended = piped(write("log.csv", rows).read_text(), "-o", "ctr.model", *flags)
    assert ended.returncode == 0 and "Bad rows skipped: 1." in ended.stderr
    clock = trenches.load("ctr.model")._state.engine.groups[0].forgetting.progress.clock
    assert clock[1] == rows["time"][-1].as_py()


def test_learn_one_does_not_forget_for_one_wrong_time(log):
    model, rows = Model(time="time", half_life="1d"), timed(log[:5001], row5000=365)
    model.learn(rows[:5000])
    before = model.predict(log[:100])
    with pytest.warns(trenches.TrenchesWarning, match="lies far beyond"):
        model.learn_one(rows.drop_columns("click").to_pylist()[-1], 0)
    assert model.predict(log[:100]) == pytest.approx(before, rel=0.05)


def test_a_model_that_has_just_learned_an_outage_does_not_judge_the_rows_after_it(log):
    model, notices = Model(), Notices()
    model.learn(log)
    state, guard = model._state, Guard((), notices, can_stop=False)
    check = shift.Shift(guard, state, shift.frozen(guard, state))

    def has_problem_after(rows):
        features, labels = rows.drop_columns("click").to_pylist(), rows["click"].to_numpy()
        (batch,) = DictRows(state, notices).batches(features, None, learns=True)
        batch.targets = Targets(labels.astype(float), np.ones(len(rows)))
        check.see(batch)
        learn_batch(state, batch)
        check.finish()
        state.fit_level()
        return bool(notices.problems)

    outage = [with_clicks_lost(steady(4500, seed)[0], 0.9) for seed in range(1, 7)]
    assert all(map(has_problem_after, outage))
    assert not any(has_problem_after(steady(4500, seed)[0]) for seed in range(7, 13))


@pytest.mark.long
def test_the_server_reports_an_outage_as_a_problem_until_it_is_over(log, serve):
    model = Model()
    model.learn(log)
    model.save("ctr.model")
    server = serve("ctr.model", "--learn", "--state", "state", "--wait", "1s", "--save-every", "0")

    def send(rows, prefix):
        ids = [f"{prefix}{n}" for n in range(len(rows))]
        server.click(*np.array(ids)[rows["click"].to_numpy() == 1].tolist())
        features = rows.drop_columns("click").to_pylist()
        events = [{"id": id_, "row": row} for id_, row in zip(ids, features, strict=True)]
        server.post("impressions", impressions=events)

    send(with_clicks_lost(steady(9000, 1)[0], 0.8), "a")
    until(lambda: "where the model expected" in " ".join(server.status()["problems"]))
    assert server.gauges()["problems"] == 1
    server.drained()
    # The first healthy rows are judged together with the last of the outage.
    for seed in 2, 3, 4:
        send(steady(9000, seed)[0], f"{seed}-")
        server.drained()
    until(lambda: not server.status()["problems"])
