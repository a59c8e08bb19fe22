"""The runs whose results are stored in `stored/first-release/`, as the first release gave them."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from helpers import read_rows, write

STORED = Path(__file__).parent / "stored" / "first-release"
LEARNED_ROWS, EVERY = 2700, 30
ROLES = ["--time=time", "--query=query_id", "--buckets-per-octave=2"]
ADS = [*ROLES, "--text=query", "--cross=country:ad"]
CASES = {
    "defaults": ("csv", ROLES),
    "csv": ("csv", ADS),
    "parquet": ("parquet", ADS),
    "jsonl": ("jsonl", ADS),
    "numeric": ("csv", [*ADS, "--numeric=position", "--cross=position:device,query:query"]),
    "triples": ("parquet", [*ADS, "--cross=query:query:device", "--ignore=device", "--l1=0"]),
    "weights": ("csv", [*ADS, "--weight=position", "--no-intercept", "--passes=2"]),
    "rda": ("csv", [*ADS, "--rule=rda", "--rate-power=0.4"]),
    "ogd": ("csv", [*ADS, "--rule=ogd", "--rate=global"]),
    "ogd-count": ("csv", [*ADS, "--rule=ogd-count", "--min-count=3"]),
    "fobos": ("csv", [*ADS, "--rule=fobos"]),
    "counts": ("csv", [*ROLES, "--rate=counts", "--beta=1"]),
    "q2.13": ("csv", [*ADS, "--precision=q2.13"]),
    "q2.13 counts": ("csv", [*ROLES, "--precision=q2.13", "--rate=counts", "--beta=1"]),
    "bloom": ("csv", [*ADS, "--inclusion=bloom:2", "--l1=0.1"]),
    "poisson": ("csv", [*ADS, "--inclusion=poisson:0.3", "--l1=0.1"]),
    "subsample": ("csv", [*ADS, "--subsample=0.4", "--negative-rate=0.5"]),
    "hash_bits": ("csv", [*ADS, "--hash-bits=8"]),
    "dropout": ("csv", [*ADS, "--dropout=0.2", "--bags=3"]),
    "normalize": ("csv", [*ADS, "--normalize=l2", "--l1=0.1"]),
    "without": ("csv", [*ADS, "--grid=without=ad,device"]),
    "rules": ("csv", [*ROLES, "--grid=rule=ftrl,ogd-count", "--grid=rate=gradients,counts"]),
    "calibrated": ("csv", [*ADS, "--calibrate=isotonic", "--calibrate-by=device"]),
    "vw": ("vw", ["--cross=u:q", "--l1=0.1"]),
    "libsvm": ("libsvm", ["--l1=0.1"]),
    "libffm": ("libffm", ["--l1=0.1"]),
}


def log():
    """3,000 simulated rows."""
    return pyarrow.csv.read_csv(STORED / "ads.csv.gz")


def line(row, form):
    numbers = [sum(str(row[name]).encode()) for name in ("country", "device", "ad")]
    if form == "jsonl":
        return json.dumps(row, default=str)
    if form == "libsvm":
        return " ".join([str(row["click"]), *(f"{n}:{row['position'] / 4}" for n in numbers)])
    if form == "libffm":
        return " ".join([str(row["click"]), *(f"{f}:{n}:1" for f, n in enumerate(numbers))])
    return "{click} 1.5 |u {country} {device} |q {query} |a:2 {ad} rank:{position}".format(**row)


def saved(name, table: pa.Table, form):
    if form in ("csv", "parquet"):
        return write(f"{name}.{form}", table)
    return write(f"{name}.{form}", "".join(line(row, form) + "\n" for row in table.to_pylist()))


def results(cli, case):
    """Some progressive and held-out predictions of a case, and its strongest features."""
    (form, flags), rows = CASES[case], log()
    first, later = saved("a", rows[:LEARNED_ROWS], form), saved("b", rows[LEARNED_ROWS:], form)
    cli(
        "train",
        first,
        *flags,
        "--no-prior",
        "--buckets-per-octave=2",
        "-o",
        "m",
        "--predictions=progressive.csv",
    )
    cli("predict", "m", later, "-o", "later.csv")
    cli("export", "m", "--as=weights", "--uncalibrated", "-o", "weights.parquet")
    predicted = [*read_rows("progressive.csv")[::EVERY], *read_rows("later.csv")[::EVERY]]
    names = pq.read_table("weights.parquet")["name"].to_pylist()
    return {
        "probabilities": [float(p or 0) for row in predicted for p in row.values()],
        "nonzero": len(names),
        "strongest": names[:5],
    }
