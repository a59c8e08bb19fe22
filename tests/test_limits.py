"""What is past a limit is refused before it takes much memory."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import learned, may_warn, write

from trenches import limits
from trenches.errors import DataError

CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
from trenches.cli import run
sys.exit(run(sys.argv[1:]))
"""
WORDS = " ".join(f"w{i}" for i in range(50_000))


def endless_line(start):
    """Two GiB when it is unpacked."""
    return gzip.compress(start) + gzip.compress(b"x" * 2**24) * 128


def wide(form):
    names = [f"k{i}" for i in range(limits.COLUMNS + 1)]
    if form == "csv":
        return f"click,{','.join(names)}\n" + f"1{',' * len(names)}\n" * 100
    rows = [dict.fromkeys(["click", *names[first::2000]], 1) for first in range(2000)]
    return "\n".join(map(json.dumps, rows))


CASES = {
    "line.csv.gz": (lambda: endless_line(b"click,a\n1,"), [], "limit of 16 MiB"),
    "line.vw.gz": (lambda: endless_line(b"1 | "), [], "limit of 16 MiB"),
    "line.jsonl.gz": (lambda: endless_line(b'{"click": 1, "a": "'), [], "limit of 16 MiB"),
    "wide.csv": (lambda: wide("csv"), [], "20,000 columns"),
    "wide.jsonl": (lambda: wide("jsonl"), [], "20,000 columns"),
    "cross.vw": (lambda: f"1 |a {WORDS}\n", ["--cross=a:a:a"], "limit is 1,000,000"),
    "cross.csv": (
        lambda: f"click,a\n1,{WORDS}\n",
        ["--text=a", "--cross=a:a"],
        "limit is 1,000,000",
    ),
}


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
@pytest.mark.parametrize("name", CASES)
def test_refused_under_a_memory_cap(name):
    content, flags, message = CASES[name]
    command = [sys.executable, "-c", CAPPED, "train", write(name, content()), "--threads=1", *flags]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (ended.returncode, message in ended.stderr) == (1, True), ended.stderr
    assert "Traceback" not in ended.stderr


@may_warn("row is a click")
def test_a_long_name_is_not_repeated_in_every_feature():
    long = "a" + "é" * 50_000
    assert f"{long[:256]}^w7" in learned(write("a.vw", f"1 |{long} {WORDS}\n"))
    table = write("a.csv", f"click,b,{long}\n1,x,y\n")
    with pytest.raises(DataError, match="limit of 512 bytes"):
        learned(table)
    assert "b=x" in learned(table, ignore="a*")


def test_the_docs_state_the_limits():
    page = (Path(__file__).parents[1] / "docs" / "limits.md").read_text()
    for name in "COLUMNS", "CROSSES", "FEATURES_IN_ROW", "JSON_LEVELS", "NAME_BYTES":
        assert f"| {getattr(limits, name):,} " in page
