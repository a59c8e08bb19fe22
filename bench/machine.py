"""What the figures were measured on."""

import os
import platform
import re
from collections.abc import Sequence
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from bench.launch import CORES

LIBRARIES = ("trenches", "numba", "numpy", "pyarrow")
PEERS = ("vowpalwabbit", "datatable", "xlearn")


def description(peers: Sequence[str] = PEERS) -> str:
    return f"{hardware()}. " + ", ".join(map(" ".join, versions(peers).items()))


def hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = min(CORES, len(os.sched_getaffinity(0)))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9
    processor = model[1] if model else "Unknown processor"
    return f"{processor} ({platform.machine()}), {cores} cores used, {memory:.0f} GB, Linux"


def versions(peers: Sequence[str] = PEERS) -> dict[str, str]:
    names = (*LIBRARIES, *peers)
    return {"Python": platform.python_version()} | {name: _version(name) for name in names}


def _version(library: str) -> str:
    try:
        return version(library)
    except PackageNotFoundError:
        return "not installed"
