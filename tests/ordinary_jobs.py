"""The jobs that `trenches warm` compiles for. Run it in an empty folder, with an empty cache.

With `--list`, it writes what they compiled to `signatures.jsonl`.
"""

import gzip
import json
import pickle
import shlex
import sys
from pathlib import Path

import pandas as pd
from helpers import write
from servers import Server

import trenches
from trenches.cli import run
from trenches.jit import cache
from trenches.jit.kernels import Kernel
from trenches.warming.signatures import LISTING, Signature

ROLES = "--time time --query query_id"
RICH = f"{ROLES} --text query --cross country:ad,query:device --slice country,bid"


def command(line):
    assert run(shlex.split(line)) == 0, line


def train():
    # Not a simulated log, since simulating would compile kernels that training does not need.
    log = pd.read_csv(Path(__file__).parent / "stored/first-release/ads.csv.gz").drop(
        columns="query"
    )
    copies = (log.assign(user=log.user.astype(str) + str(n)) for n in range(12))
    pd.concat(copies).to_csv("plain.csv", index=False)
    command("train plain.csv -o plain --threads 1")


def auto():
    command("train plain.csv -o auto --auto --threads 1")


def commands():
    command("simulate -o a.csv --rows 70000")
    command("simulate -o b.parquet --rows 3000 --seed 1")
    command("simulate -o criteo.parquet --rows 3000 --shape criteo")
    later = pd.read_parquet("b.parquet")
    later.assign(ad=later.ad + "é").to_json(
        "c.jsonl", orient="records", lines=True, date_format="iso"
    )
    later.assign(time=later.index + 1_800_000_000).to_json("d.jsonl", orient="records", lines=True)
    write("e.csv.gz", gzip.compress(later.to_csv(index=False, sep=";", decimal=",").encode()))
    write("a.vw", "1 |u a b:2 |v x\n-1 |u b |v y y\n" * 300)
    counts = later.assign(shown=3, site=later.index).drop(columns="time")
    counts.astype({"user": str}).assign(ad=r"\N").to_csv("f.csv", index=False)
    command("train f.csv --impressions shown --auto --slice site --missing ?")
    command("train a.csv --slice user,query_id --grid l1=1,2,3,4,5,6,7,8")
    command("train criteo.parquet --bucket 'I*'")
    command("train a.vw --cross u:v --slice u -o sparse")
    command("predict sparse a.vw -o p.csv")
    command(f"train b.parquet {ROLES} --numeric bid --tune --validate e.csv.gz --passes 2")
    command(f"train b.parquet {ROLES} --prior --half-life 7d --max-features 1000 --calendar hour")
    command(f"train b.parquet {ROLES} --subsample 0.5 --inclusion bloom:1 --grid without=ad,user")
    command(f"train a.csv {RICH} --group user --report r.html --predictions p.csv -o linear")
    command(f"train a.csv {RICH} --auto --calibrate isotonic --metrics m.csv -o blend")
    for model in "linear", "blend":
        command(f"train c.jsonl d.jsonl --resume {model} --amend --ignore user --cross ad:device")
        command(f"calibrate {model} b.parquet --by country -o calibrated")
        command(f"export calibrated -o {model}-serving")
        command(f"inspect {model}")
        for own in model, f"{model}-serving":
            command(f"evaluate {own} a.csv --against plain --group query_id --slice device")
            command(f"importance {own} b.parquet")
            command(f"predict {own} a.csv --keep ad -o p.csv")
            command(f"explain {own} b.parquet -o e.csv")
    command("export linear --uncertainty -o uncertain")
    command("predict uncertain b.parquet --uncertainty -o p.parquet")


def python():
    frame = pd.read_parquet("b.parquet").astype({"country": "category"})
    rows = json.loads(frame[:300].to_json(orient="records", date_format="iso"))
    for settings in {}, {"auto": True, "text": ["query"], "cross": ["country:ad"]}:
        model = trenches.Model(time="time", **settings)
        model.learn(frame)
        for row in rows:
            model.predict_one(row)
            model.learn_one({name: row[name] for name in row if name != "click"}, row["click"])
        shared = {name: rows[0][name] for name in frame if name not in ("ad", "bid")}
        for _ in range(2):
            model.predict(frame[["ad", "bid"]][:50], context=shared)


def serve():
    row, ads = {"country": "FR", "query": "red shoes"}, [{"ad": "é", "bid": 0.5}, {"ad": "b"}]
    for model in "plain", "linear-serving", "blend-serving", "blend":
        learns = model in ("plain", "blend")
        flags = ["--learn", f"--state=state-{model}", "--wait=0", "--publish=published"] * learns
        server = Server([model, *flags], {}, 0)
        try:
            for _ in range(2):
                server.post("predict", context=row, rows=ads)
                server.post("predict", rows=[row])
            if learns:
                server.show("a", "b", **row)
                server.click("a")
                server.drained()
            server.gauges()
        finally:
            server.stop()


def kernel_name(file):
    """A file is named by its function, which may be known to its module by another name."""
    module, _, function = file.name.partition("-")[0].rpartition(".")
    members = vars(__import__(module, fromlist=["_"])).items()
    name = next(
        n for n, each in members if isinstance(each, Kernel) and each.__qualname__ == function
    )
    return f"{module}.{name}"


if __name__ == "__main__":
    found = {}
    for job in train, auto, commands, python, serve:
        job()
        for file in sorted(cache.folders()[0].glob("*.kernel"), key=lambda f: f.stat().st_mtime_ns):
            found.setdefault(file, job.__name__)
    if "--list" in sys.argv:
        with LISTING.open("w") as listing:
            for file, job in found.items():
                types = pickle.loads(file.read_bytes()[32:])[1].argtypes
                listing.write(Signature.of(job, kernel_name(file), types).line)
