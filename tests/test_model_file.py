import io
import os
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pyarrow as pa
import pytest
from conftest import simulated
from helpers import COMMAND, weights_of, write

import trenches
from trenches.state.file import container, model_file

LOG = "click,country,secret\n" + "1,FR,hunter2\n0,US,x\n" * 10


@pytest.fixture
def saved(cli):
    cli("train", write("a.csv", LOG), "--cross=country:secret", "--l1=0.5", "-o", "m")
    return Path("m")


@pytest.mark.long
def test_any_flipped_byte_cut_or_addition_is_refused(saved):
    whole = saved.read_bytes()
    flipped = [whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :] for i in range(len(whole))]
    added = [whole[:i] + b"\0" + whole[i:] for i in range(0, len(whole) + 1)]
    for damaged in [*flipped, *added, *(whole[:size] for size in range(len(whole)))]:
        with pytest.raises(trenches.ModelFileError, match="damaged"):
            model_file.read(io.BytesIO(damaged), "m")


def test_a_newer_format_asks_for_an_upgrade(monkeypatch):
    monkeypatch.setattr(container, "VERSION", 99)
    trenches.Model().save("future")
    monkeypatch.setattr(container, "VERSION", 1)
    with pytest.raises(trenches.ModelFileError, match=r"version 99.*Upgrade"):
        trenches.load("future")


def test_a_full_disk_leaves_the_previous_model(saved):
    before = saved.read_bytes()
    write("big.csv", "click,country,secret\n" + "".join(f"1,{i % 5000},x\n" for i in range(9000)))

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    command = [*COMMAND, "train", "big.csv", "--resume", "m"]
    subprocess.run(
        [*command, "-o", os.devnull], check=True, capture_output=True
    )  # Fills the cache.
    ended = subprocess.run(command, preexec_fn=limit_file_size, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr.splitlines()[-1]) == (1, "error: m: File too large.")
    assert saved.read_bytes() == before
    assert sorted(path.name for path in Path().iterdir()) == ["a.csv", "big.csv", "m"]


@pytest.mark.long
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_resumes_to_the_same_model(cli, number):
    write("a.csv", simulated("criteo", 40_000))
    cli("train", "a.csv", "-o", "whole")
    command = [*COMMAND, "train", "a.csv", "-o", "m", "--checkpoint-every=100"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        while not Path("m").exists() and run.poll() is None:
            time.sleep(0.01)
        time.sleep(0.1)
        run.send_signal(number)
    assert run.returncode == (-number if number == signal.SIGKILL else 128 + number)
    done = cli("inspect", "m", "--json").json["rows"]
    assert 0 < done < 40_000
    assert f"skipping the first {done:,} rows" in cli("train", "a.csv", "--resume=m").err
    assert (
        cli("inspect", "m", "--json").json["digest"]
        == cli("inspect", "whole", "--json").json["digest"]
    )


def test_resuming_skips_what_was_learned(cli, saved):
    def resume(*arguments):
        outcome = cli("train", *arguments, "--resume=m", "--json")
        return outcome.json["rows"], "already learned" in outcome.err

    assert resume("a.csv") == (0, True)
    assert resume(shutil.copy("a.csv", "moved.csv")) == (0, True)
    assert resume("a.csv", "--relearn") == (20, False)
    assert resume(write("a.csv", LOG + "1,DE,y\n")) == (1, True)
    assert resume(write("a.csv", LOG.replace("FR", "IT")), "moved.csv") == (20, True)


def test_resuming_with_flags(cli, saved):
    write("b.csv", LOG + "1,DE,y\n")
    refused = cli("train", "b.csv", "--resume=m", "--l1=2", status=2).err
    assert "trained with l1 = 0.5" in refused
    assert "ignore" in cli("train", "b.csv", "--resume=m", "--ignore=secret", status=2).err
    assert "numeric" in cli("train", "b.csv", "--resume=m", "--numeric=secret", status=2).err
    cli(
        "train",
        "b.csv",
        "--resume=m",
        "--l1=0.5",
        "--label=CLICK",
        "--cross=secret:country",
        "--categorical=secret",
    )
    assert "country=FR & secret=hunter2" in weights_of("m")


def test_without_names_no_value_is_in_the_file(cli, saved):
    assert b"hunter2" in saved.read_bytes()
    cli("train", "a.csv", "--no-names", "-o", "m")
    assert b"hunter2" not in saved.read_bytes()
    assert "key " in cli("inspect", "m").out


def test_a_large_model_is_saved_in_several_ranges():
    log = pa.table({"click": [1, 0] * 300_000, "id": range(600_000)})
    model = trenches.Model(l1=0)
    model.learn(log)
    model.save("m")
    assert len(model_file.load(Path("m"))[1]["tables"][0]["state"]) > 1
    assert trenches.load("m").weights().equals(model.weights())
    assert model.weights()["name"].null_count == 0
