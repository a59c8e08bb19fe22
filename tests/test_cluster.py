import contextlib
import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from conftest import simulated
from helpers import ADS, COMMAND, flags, read_rows, write
from requirements import peer, unavailable
from servers import until

import trenches
from trenches.cluster import parts
from trenches.cluster.ranges import Ranges
from trenches.errors import DataError
from trenches.notices import Notices
from trenches.readers.request import Request
from trenches.readers.sources.files import File
from trenches.settings import Settings

ROWS = 600_000


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """A log as CSV and Parquet, later rows, and one process's loss on those."""
    folder, log = tmp_path_factory.mktemp("logs"), simulated("ads", ROWS + 100_000)
    log = log.take(np.random.default_rng(0).permutation(len(log))).drop_columns(
        ["time", "query_id"]
    )
    write(folder / "log.csv", log[:ROWS])
    pq.write_table(log[:ROWS], folder / "log.parquet", row_group_size=50_000)
    model = trenches.Model()
    model.learn(log[:ROWS])
    return folder, log[ROWS:], model.evaluate(log[ROWS:]).variants["default"].log_loss


def start(*arguments, within=()):
    command = [*within, *COMMAND, "train", *map(str, arguments), "--json"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(process, status=0):
    out, err = process.communicate(timeout=400)
    assert process.returncode == status, err
    return json.loads(out)


def assert_as_good(logs, path="m"):
    _, fresh, alone = logs
    control = next(iter(trenches.load(path).evaluate(fresh).variants.values()))
    assert control.log_loss == pytest.approx(alone, rel=0.003)


@pytest.mark.parametrize("count", [1, 2, 3, 8])
def test_a_shard_spreads_its_keys_and_gets_them_back(count):
    keys = np.random.default_rng(0).integers(1, 2**64 - 99, 5000, np.uint64)
    keys[:2] = 1, 2**63
    keys.sort()
    ranges = Ranges(count)
    for shard, places in enumerate(ranges.split(keys)):
        own = ranges.stretched(keys[places], shard)
        assert (own[1:] > own[:-1]).all()
        assert 0 < own[0] < 2**58 < 2**64 - 2**58 < own[-1]
        assert (ranges.restored(own, shard) == keys[places]).all()


REQUEST = Request(Settings(), Notices(), frozenset(["click"]))


def rows_in_parts(text):
    found = parts.parts_of(File(write("a.csv", text)), REQUEST, 0, 0)
    blocks = (block for part in found for block in part.blocks(REQUEST))
    return found, [cell for block in blocks for cell in block.array(1).to_pylist()]


def test_parts_hold_each_row_once(monkeypatch):
    monkeypatch.setattr(parts, "_PART_BYTES", 50_001)
    lines = "".join(f"1;{n}\r\n" for n in range(60_000))
    found, cells = rows_in_parts("\ufeffA title\r\n\r\nclick;n\r\n" + lines)
    assert len(found) > 5
    assert cells == list(map(str, range(60_000)))
    line = Path("a.csv").read_bytes()[: found[3].start].count(b"\n") + 1
    assert next(found[3].blocks(REQUEST)).where(0).line == line
    with pytest.raises(DataError, match="not UTF-8") as raised:
        rows_in_parts(("click;n\n" + lines).encode() + b"1;\xff\n")
    assert (raised.value.file, raised.value.line) == ("a.csv", 60_002)
    assert len(rows_in_parts('click;n\n1;"a\nb"\n' + lines)[0]) == 1
    with pytest.raises(DataError, match="next part"):
        rows_in_parts("click;n\n" + lines + '1;"' + "long\n" * 20_000 + '"\n')


@pytest.mark.parametrize(
    "more", ["--precision=q2.13", "--rate=counts", "--predictions=p", "--hash-bits=9"]
)
def test_what_cannot_be_sharded_is_refused(cli, more):
    error = cli("train", write("a.csv", "click,a\n1,x\n"), "--workers=2", more, status=2).err
    assert "orkers" in error


@pytest.mark.long
def test_every_feature_of_training_works_on_workers(cli, ads):
    write("log/a.csv", ads[:20_000])
    write("log/b.parquet", ads[20_000:])
    given = ADS | {
        "slice": "country",
        "inclusion": "bloom:1",
        "subsample": 0.5,
        "calibrate": "power",
    }
    given |= {"grid": "l1=1,0.1"}
    found = finish(
        start("log", *flags(given), "--workers=3", "-o", "m", "--metrics=m.csv", "--report=r.html")
    )
    alone = cli("train", "log", *flags(given), "--json").json
    assert found["rows"] == len(ads)
    assert found["features"] == pytest.approx(alone["features"], rel=0.1)
    assert found["dropped_rows"] == pytest.approx(alone["dropped_rows"], rel=0.05)
    by_country = [row for row in read_rows("m.csv") if row["slicing"] == "country"]
    assert sum(int(row["clicks"]) for row in by_country) == 2 * np.sum(ads["click"])
    for name, variant in found["variants"].items():
        assert variant["log_loss"] == pytest.approx(alone["variants"][name]["log_loss"], rel=0.03)
        weights = trenches.load("m").weights(variant=name)
        assert (len(weights["key"].drop_null()), weights["name"].null_count) == (
            variant["nonzero"],
            0,
        )
    assert "already learned" in cli("train", "log", "--resume=m").err


def actors(process, kind):
    family = peer("psutil").Process(process.pid).children(recursive=True)
    return [each for each in family if each.name().startswith(f"ray::{kind}")]


@pytest.mark.parametrize(("kind", "form"), [("Worker", "csv"), ("Shard", "parquet")])
@pytest.mark.long
def test_a_killed_actor_loses_and_repeats_no_row(cli, logs, kind, form):
    process = start(logs[0] / f"log.{form}", "--workers=2", "-o", "m", "--checkpoint-every=100000")
    until(Path("m").exists)
    actors(process, kind)[0].kill()
    found = finish(process)
    assert any("Going back" in text for text in found["warnings"])
    stored = cli("inspect", "m", "--json").json
    assert found["rows"] == stored["rows"] == stored["files"][0]["rows"] == ROWS
    assert_as_good(logs)


@pytest.mark.long
def test_a_stopped_run_resumes_on_other_workers_or_on_none(cli, logs):
    log = logs[0] / "log.csv"
    process = start(log, "--workers=2", "-o", "m", "--checkpoint-every=50000")
    until(Path("m").exists)
    process.send_signal(signal.SIGTERM)
    first = finish(process, 143)["rows"]
    assert 0 < first < ROWS
    header, *rows = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(b"".join([header, *rows[::-1]]))
    refusal = cli("train", log, "--resume=m", "-o", "other", status=1).err
    log.write_bytes(b"".join([header, *rows]))
    assert "line 2 differs" in refusal
    assert cli("train", log, "--resume=m", "-o", "alone", "--json").json["rows"] == ROWS - first
    assert finish(start(log, "--resume=m", "--workers=3"))["rows"] == ROWS - first
    assert_as_good(logs, "alone")
    assert_as_good(logs)


@pytest.fixture
def two_nodes():
    """Commands that enter two network namespaces, which reach each other and nothing else."""
    names = [f"trenches-{os.getpid()}-{n}" for n in (1, 2)]
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", names[0]]).returncode:
        unavailable("network namespaces need root and iproute2")
    script = [
        f"netns add {names[1]}",
        f"link add v1 netns {names[0]} type veth peer v2 netns {names[1]}",
    ]
    for n, name in enumerate(names, 1):
        script += [f"-n {name} addr add 10.77.0.{n}/24 dev v{n}"]
        script += [f"-n {name} link set {link} up" for link in ("lo", f"v{n}")]
    try:
        for line in script:
            subprocess.run(["ip", *line.split()], check=True)
        yield [["ip", "netns", "exec", name] for name in names]
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name])


@pytest.mark.long
def test_it_trains_on_two_nodes(logs, two_nodes, monkeypatch):
    monkeypatch.delenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", raising=False)
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
    ray, psutil, nodes = Path(sys.executable).with_name("ray"), peer("psutil"), []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        # With this file, Ray does not ask the clouds' metadata addresses where it is running.
        write(Path(home, "ray_bootstrap_config.yaml"), "{}")
        environment = os.environ | {
            "HOME": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "PYTHONUNBUFFERED": "1",
        }
        roles = (
            ["--head", "--include-dashboard=false", f"--temp-dir={home}"],
            ["--address=10.77.0.1:6379"],
        )
        try:
            for n, (within, role) in enumerate(zip(two_nodes, roles, strict=True), 1):
                sizes = "--num-cpus=1", "--object-store-memory=200000000"
                command = [
                    *within,
                    ray,
                    "start",
                    "--block",
                    f"--node-ip-address=10.77.0.{n}",
                    *sizes,
                    *role,
                ]
                with (said := Path(f"node{n}.txt")).open("w") as file:
                    nodes.append(
                        subprocess.Popen(command, env=environment, stdout=file, stderr=file)
                    )
                until(lambda said=said: "block forever" in said.read_text() or nodes[-1].poll())
                assert nodes[-1].poll() is None, said.read_text()
            found = finish(
                start(
                    logs[0] / "log.csv",
                    "--workers=2",
                    "--ray=10.77.0.1:6379",
                    "-o",
                    "m",
                    within=two_nodes[0],
                )
            )
        finally:
            for node in (each for each in nodes if each.poll() is None):
                for each in psutil.Process(node.pid).children(recursive=True):
                    with contextlib.suppress(psutil.NoSuchProcess):
                        each.kill()
                node.kill()
                node.wait()
    for kind in "workers", "shards":
        assert {each["node"] for each in found["cluster"][kind]} == {"10.77.0.1", "10.77.0.2"}
    assert found["rows"] == ROWS
    assert_as_good(logs)
