import csv
import sys
from pathlib import Path

import numpy as np
import pyarrow.csv
import pyarrow.parquet
import pytest

import trenches

COMMAND = [sys.executable, "-m", "trenches"]
ADS = {"time": "time", "query": "query_id", "text": ["query"], "cross": ["country:ad"]}


def flags(settings):
    spelled = {k: ",".join(v) if isinstance(v, list) else v for k, v in settings.items()}
    switched = {True: "--{name}", False: "--no-{name}"}
    return [
        (switched[v] if isinstance(v, bool) else "--{name}={v}").format(
            name=k.replace("_", "-"), v=v
        )
        for k, v in spelled.items()
    ]


def write(name, content):
    """Text, bytes, or a table in the format of the name."""
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str | bytes):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    elif path.suffix == ".parquet":
        pyarrow.parquet.write_table(content, path)
    else:
        delimiter = "\t" if path.suffix == ".tsv" else ","
        pyarrow.csv.write_csv(content, path, pyarrow.csv.WriteOptions(delimiter=delimiter))
    return path


def read_rows(name):
    with Path(name).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_probabilities(name, column="probability"):
    return np.array([float(row[column] or "nan") for row in read_rows(name)])


def weights_of(model):
    model = model if isinstance(model, trenches.Model) else trenches.load(model)
    rows = model.weights().to_pylist()
    return {row["name"]: row["weight"] for row in rows if row["name"] != "(prior)"}


def learned(data, **settings):
    """The named weights from some data, with every feature given one."""
    model = trenches.Model(**{"l1": 0} | settings)
    model.learn(data)
    return weights_of(model)


def may_warn(*patterns):
    """Lets a test cause these warnings. Any other `TrenchesWarning` fails it."""
    filters = (f"ignore:.*({pattern}):trenches.TrenchesWarning" for pattern in patterns)
    return pytest.mark.filterwarnings(*filters)
