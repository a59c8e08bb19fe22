"""The models that are served. Each is trained once; delete it to have it trained again."""

import subprocess
import sys
from pathlib import Path

from bench import ours
from bench.data import Log
from bench.peers import vw

SMALL, LARGE = Log(1_000_000), Log(10_000_000)


def small() -> Path:
    return _ours(SMALL, "served.model")


def large() -> Path:
    """The cross brings it past 10 million features."""
    return _ours(LARGE, "served-crossed.model", "--cross", "C3:C12:C9")


def calibrated() -> Path:
    return _ours(SMALL, "served-calibrated.model", "--calibrate=isotonic", "--calibrate-by=C17")


def dense() -> Path:
    """Without l1, it has about a million weights."""
    return _ours(SMALL, "served-dense.model", "--l1=0")


def of_peer() -> Path:
    path = SMALL.output("served-vw.model")
    if not path.exists():
        subprocess.run([*vw.VW, "-d", SMALL.vw, "-f", path, *vw.SETTINGS, "--quiet"], check=True)
    return path


def _ours(log: Log, name: str, *flags: str) -> Path:
    path = log.output(name)
    if not path.exists():
        command = [str(ours.TRENCHES), "train", str(log.csv), "-o", str(path)]
        subprocess.run(
            [*command, *ours.SETTINGS, ours.CATEGORIES, *flags], check=True, stdout=sys.stderr
        )
    return path
