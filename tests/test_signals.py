import itertools
import os
import shutil
import socket
import subprocess
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import sqlalchemy as sa
from helpers import write
from requirements import unavailable

from trenches.signals.database import CONSUMERS, VERSIONS, Database
from trenches.signals.index import Consumer, Version
from trenches.signals.registry import opened

NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def postgres():
    found = shutil.which("initdb") or next(Path("/usr/lib/postgresql").glob("*/bin/initdb"), None)
    if not found:
        unavailable("PostgreSQL is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [Path(found).with_name(program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        password = write(Path(folder, "password"), "s3cret")
        run(
            "initdb",
            "-U",
            "team",
            "-E",
            "UTF8",
            "--auth=scram-sha-256",
            f"--pwfile={password}",
            "--no-sync",
        )
        run("pg_ctl", "start", "-w", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -F")
        yield f"postgresql://team:s3cret@127.0.0.1:{port}"
        run("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, monkeypatch):
    address = "signals.db"
    if request.param == "postgres":
        server, name = request.getfixturevalue("postgres"), f"registry{next(NUMBERS)}"
        with pytest.importorskip("psycopg").connect(f"{server}/postgres", autocommit=True) as admin:
            admin.execute(f"CREATE DATABASE {name}")
        address = f"{server}/{name}"
    monkeypatch.setenv("TRENCHES_REGISTRY", address)
    return address


@pytest.fixture
def signals(cli, url):
    return lambda *arguments, status=0: cli("signals", *arguments, "--json", status=status).json


def simulated_log(rows=60_000):
    rng = np.random.default_rng(0)
    geo, ad, noise = rng.integers(0, 10, (3, rows))
    price = rng.lognormal(size=rows)
    click = rng.random(rows) < 1 / (1 + np.exp(3 - geo / 6 - ad / 8 - 0.3 * np.log(price)))
    columns = {"geo": geo, "ad": ad, "price": price, "noise": noise, "geo2": geo + 100}
    return pa.table({"click": click, **columns, "landed": click * 1})


def test_a_signals_whole_life(cli, signals, url):
    write("log.csv", simulated_log().drop_columns(["landed", "noise"]))
    scanned = {
        line["signal"]: line for line in signals("scan", "log.csv", "--ignore=geo2")["signals"]
    }
    assert (scanned["geo@1"]["cardinality"], scanned["price@1"]["kind"]) == (10, "bucket")

    def train(name, ignored, *more, status=0):
        flags = f"--name={name}", f"--ignore={ignored}", "--production", "-o", name
        return cli("train", "log.csv", *flags, *more, status=status)

    assert "geo@1 is not approved" in train("search", "geo2", status=1).err
    assert not Path("search").exists()
    assert signals("vet", "geo", "log.csv", "--ignore=geo2", "--approve")["status"] == "approved"
    signals("approve", "ad")
    signals("approve", "price@1")
    assert "'geo2' is no known signal" in train("search", "ad", status=1).err
    train("search", "geo2")
    signals("report", "feed", "--uses=geo,ad@1", "--system=vw")
    assert [each["name"] for each in signals("consumers", "geo")["consumers"]] == ["feed", "search"]
    assert signals("alerts")["alerts"] == []

    signals("add", "geo", "--column=geo2", "--platform=web,app")
    signals("approve", "geo")
    signals("deprecate", "geo@1", "--reason=Coarse.", "--who=the geo team")
    alerts = signals("alerts", status=1)["alerts"]
    assert [(each["model"], each["successor"]) for each in alerts] == [
        ("feed", "geo@2"),
        ("search", "geo@2"),
    ]
    assert "move to geo@2" in train("search", "geo2").err
    assert "in use" in cli("signals", "retire", "geo@1", status=1).err
    assert "not available in platform 'tv'" in train("search", "geo", "--platform=tv", status=1).err
    train("search", "geo", "--platform=web")
    assert cli("inspect", "search", "--json").json["signals"] == ["ad@1", "geo@2", "price@1"]
    signals("report", "feed", "--retired")
    signals("alerts")
    assert [each["signal"] for each in signals("unused")["signals"]] == ["geo@1"]
    signals("retire", "geo@1")
    assert signals("check", write("c.toml", 'cross = ["geo:ad"]'), status=1)["errors"] == [
        "geo@1 is retired."
    ]
    history = signals("show", "geo@1")["history"]
    assert [each["status"] for each in history] == ["proposed", "approved", "deprecated", "retired"]
    assert (history[2]["who"], history[2]["why"]) == ("the geo team", "Coarse.")
    assert b"s3cret" not in Path("search").read_bytes()


def test_vet_and_select_tell_useful_from_noise_and_leaks(cli, signals):
    write("log.csv", simulated_log())
    for line in signals("scan", "log.csv")["signals"]:
        signals("approve", line["signal"])
    for name, verdict in ("ad", "gain"), ("noise", "no clear gain"):
        assert signals("vet", name, "log.csv", "--ignore=landed")["verdict"] == verdict
    assert signals("vet", "landed", "log.csv", "--approve", status=1)["verdict"] == "leak"
    found = signals("select", "log.csv", "-o", "c.toml", "--l1=2")
    assert found["signals"] in (["ad@1", "geo@1", "price@1"], ["ad@1", "geo2@1", "price@1"])
    assert found["passes"] == 4
    assert tomllib.loads(Path("c.toml").read_text())["l1"] == 2
    assert (
        signals("check", "c.toml", "--data", "log.csv", "--production")["signals"]
        == found["signals"]
    )


def test_a_scan_flags_what_has_changed(signals):
    signals(
        "scan", write("a.csv", "click,a,b,c,d\n" + "".join(f"1,{n},x,1,x\n" for n in range(9000)))
    )
    later = write(
        "b.csv", "click,A,b,c\n" + "".join(f"1,{n % 9},{'x' * (n % 2)},0.5\n" for n in range(9000))
    )
    changes = {line["column"]: line["changes"] for line in signals("scan", later)["signals"]}
    assert int(changes.pop("a")[0].split()[-1].replace(",", "")) == pytest.approx(9000, rel=0.05)
    assert changes == {
        "b": ["coverage was 100%"],
        "c": ["kind was categorical"],
        "d": ["not in this log"],
    }


def test_apply_is_whole_and_repeatable_and_names_stay_text(cli, signals):
    name = "o'; DROP TABLE x; -- 点击"
    text = (
        f'[signals."{name}"]\nowner = "ads"\n[[signals."{name}".versions]]\nstatus = "Approved"\n'
    )
    assert len(signals("apply", write("s.toml", text))["changes"]) == 2
    assert signals("apply", "s.toml")["changes"] == []
    assert signals("show", name)["owner"] == "ads"
    write("s.toml", "[signals.new]\n" + text + 'kind = "text"\n')
    assert "a new version" in cli("signals", "apply", "s.toml", status=1).err
    assert [each["name"] for each in signals("list")["signals"]] == [name]
    assert (
        "Did you mean 'owner'"
        in cli("signals", "apply", write("t.toml", "signals.a.ownr = 1"), status=2).err
    )


def test_twenty_writers_lose_nothing(signals, url):
    def add(number):
        with opened(Database(url, may_create=True), writes=True) as registry:
            registry.add("shared", owner=str(number))

    with ThreadPoolExecutor(20) as pool:
        list(pool.map(add, range(20)))
    found = signals("list")["signals"]
    assert [each["version"] for each in found] == list(range(1, 21))
    assert len({each["owner"] for each in found}) == 20


def test_queries_do_not_grow_with_the_registry(signals, url):
    def queries(models):
        statements = []

        def count(*arguments):
            statements.append(arguments[2])

        sa.event.listen(sa.Engine, "before_cursor_execute", count)
        assert len(signals("alerts", status=int(models > 0))["alerts"]) == models
        assert len(signals("check", write("c.toml", 'text = ["s*"]'))["signals"]) == 10 * models
        sa.event.remove(sa.Engine, "before_cursor_execute", count)
        return len(statements)

    signals("add", "first")
    few = queries(0)
    with Database(url, False).transaction(writes=True) as connection:
        versions = [Version(f"s{n}", 1, f"s{n}", "text", "deprecated") for n in range(5000)]
        connection.execute(VERSIONS.insert(), list(map(vars, versions)))
        connection.execute(
            CONSUMERS.insert(), [vars(Consumer(f"m{n}", signals=[f"s{n}@1"])) for n in range(500)]
        )
    assert queries(500) == few


def test_a_password_is_never_printed(cli, postgres):
    wrong = postgres.replace("s3cret", "hunter2")
    for address in (
        f"{wrong}/postgres",
        wrong.replace("2@", "2@hunter2@") + "/x",
        wrong.replace("://", ":/"),
    ):
        status = 1 if address.endswith("postgres") else 2
        assert "hunter2" not in "".join(
            cli("signals", "list", "--registry", address, status=status)[1:]
        )
    assert "no registry" in cli("signals", "alerts", "--registry=absent.db", status=1).err


def test_a_kind_given_by_pattern_beats_the_registered_one(signals):
    write("log.csv", simulated_log())
    signals("add", "price", "--kind=categorical")
    by_name, by_pattern, registered = (
        signals("vet", "price", "log.csv", "--ignore=landed", *flag)["log_loss_change"]
        for flag in (["--numeric=price"], ["--numeric=pri*"], [])
    )
    assert by_name == by_pattern != registered
