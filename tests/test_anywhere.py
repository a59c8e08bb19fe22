"""Forks, terminals, tight limits, and other systems."""

import fcntl
import os
import pty
import resource
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pyarrow as pa
import pytest
from helpers import ADS, COMMAND, may_warn, read_rows, write

import trenches


def in_child(work):
    """Returns what a forked child's work returns or raises."""
    Path("said").unlink(missing_ok=True)
    if not (child := os.fork()):
        signal.alarm(60)
        try:
            write("said", repr(work()))
        except trenches.TrenchesError as error:
            write("said", str(error))
        finally:
            os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    return Path("said").read_text()


@pytest.mark.long
@may_warn("Times are out of order")
def test_a_child_forked_during_learning_is_refused_and_one_forked_later_works(ads):
    model, started, forked = trenches.Model(**ADS, auto=True), threading.Event(), threading.Event()

    def batches():
        yield from ads.to_batches()
        started.set()
        forked.wait(60)

    stream = pa.RecordBatchReader.from_batches(ads.schema, batches())
    learner = threading.Thread(target=model.learn, args=[stream])
    learner.start()
    started.wait(120)
    try:
        for use in model.predict, model.learn:
            assert "forked while another thread" in in_child(lambda use=use: use(ads[:10]))
    finally:
        forked.set()
        learner.join()
    assert in_child(lambda: model.learn(ads[-500:]).rows) == "500"


def test_a_child_forked_while_another_thread_predicts_works(ads):
    model, done = trenches.Model(**ADS), threading.Event()
    model.learn(ads)
    expected = repr(model.predict(ads[:3]))

    def predict():
        while not done.is_set():
            model.predict(ads)

    (predictor := threading.Thread(target=predict)).start()
    try:
        assert {in_child(lambda: model.predict(ads[:3])) for _ in range(10)} == {expected}
    finally:
        done.set()
        predictor.join()


@pytest.mark.parametrize("command", ["predict", "explain"])
def test_escape_codes_are_text_on_a_terminal_and_exact_in_a_file(cli, command):
    value = "\x1b]0;title\x07\x9b31m"
    write("a.csv", pa.table({"click": [1, 0] * 4, "\x1b[2Jad": [value, "b"] * 4}))
    cli("train", "a.csv", "-o=m", "--l1=0")
    arguments = [command, "m", "a.csv", "--keep=\x1b[2Jad"]
    cli(*arguments, "-o=p.csv")
    assert read_rows("p.csv")[0]["\x1b[2Jad"] == value
    ours, theirs = pty.openpty()
    subprocess.run([*COMMAND, *arguments], stdout=theirs, check=True)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:  # noqa: PTH123
        shown = terminal.read(2**16).decode()
    assert r"\x1b]0;title\x07\x9b31m" in shown
    assert "\x1b" not in shown.removesuffix("\x1b[0m")  # Numba's colorama, if any, ends so.


@pytest.mark.long
def test_a_tight_limit_on_address_space_gives_one_line_or_a_model(cli, ads):
    cli("train", write("a.parquet", ads), "-o=m")
    ends = []
    for megabytes in 100, 450, 550, 625, 675, 725, 1500:
        before, most = Path("m").read_bytes(), megabytes * 2**20
        done = subprocess.run(
            [*COMMAND, "train", "a.parquet", "--resume=m", "--relearn"],
            preexec_fn=lambda most=most: resource.setrlimit(resource.RLIMIT_AS, (most, most)),
            capture_output=True, text=True, timeout=120, check=False,
        )  # fmt: skip
        ends.append(done.returncode)
        if done.returncode:
            lines = [n for n in done.stderr.splitlines() if not n.startswith(("note", "warn"))]
            assert len(lines) == 1 and "Out of memory" in lines[0], done.stderr
            assert Path("m").read_bytes() == before
    assert set(ends) == {0, 1} and ends[-1] == 0


@may_warn("row is a click")
def test_a_save_asks_for_a_full_sync_where_the_system_has_one(monkeypatch):
    asked = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda _, command: asked.append(command))
    model = trenches.Model()
    model.learn([{"click": 1, "ad": "a"}])
    model.save("m")
    assert asked == [51, 51]  # The file, and its folder.


def test_windows_is_told_where_it_runs():
    code = "import sys; sys.platform = 'win32'; import trenches"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert "install it in WSL" in done.stderr


@pytest.mark.long
@pytest.mark.parametrize("command", ["simulate -o b.csv", "export m -o s", "inspect m"])
def test_threads_act(cli, command, monkeypatch):
    cli("simulate", "-o=a.parquet", "--shape=criteo", "--rows=150000")
    cli("train", "a.parquet", "-o=m", "--no-names")
    started, start = [], threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda self: started.append(start(self)))
    cli(*command.split(), "--threads=1")
    assert not started
    cli(*command.split(), "--threads=2")
    assert started
