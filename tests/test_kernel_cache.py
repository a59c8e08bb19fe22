"""Compiling: the cache, `trenches warm`, and what the user is told meanwhile."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import COMMAND

from trenches.jit import cache
from trenches.jit.kernels import Compiling
from trenches.output.progress import Progress
from trenches.warming.signatures import listed

SCORE = """
import sys, numpy as np
from trenches.metrics.logarithms import _fill_logits as kernel
out = np.zeros(1, sys.argv[1])
kernel(np.array([0.75]), out)
print(round(float(np.exp(out[0])), 3), len(kernel.stats.cache_hits))
"""


def with_own_cache(command, **variables):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(Path("cache").resolve())} | variables
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done


def score(dtype="float64", before="", **variables):
    done = with_own_cache([sys.executable, "-B", "-c", before + SCORE, dtype], **variables)
    odds, hits = done.stdout.split()
    assert odds == "3.0" and ("Compiling" in done.stderr) == (hits == "0")
    return "loaded" if hits == "1" else "compiled"


def stored():
    return sorted(Path("cache/trenches").glob("*.kernel"))


@pytest.fixture
def warmed(cli):
    """A cache of its own, with only what `trenches warm` compiles."""
    cli("warm")
    Path("cache/trenches").mkdir(parents=True)
    for each in listed():
        name = each.kernel.cache.file_name(each.types)
        shutil.copy(
            next(f / name for f in cache.folders() if (f / name).exists()), "cache/trenches"
        )
    return stored()


@pytest.mark.long
def test_a_kernel_is_kept_for_its_types_and_processor_and_a_damaged_one_is_replaced():
    assert [score(), score()] == ["compiled", "loaded"]
    (file,) = stored()
    assert [score("float32"), score(NUMBA_CPU_NAME="generic")] == ["compiled"] * 2
    file.write_bytes(file.read_bytes()[:-100])
    assert [score(), score()] == ["compiled", "loaded"]


def test_a_kernel_runs_when_the_disk_has_no_room_to_cache_it():
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1, -1))"
    assert score(before=full) == "compiled" and not list(Path("cache/trenches").iterdir())


@pytest.mark.long
def test_after_warm_ordinary_jobs_compile_nothing(warmed):
    with_own_cache([sys.executable, Path(__file__).with_name("ordinary_jobs.py")])
    assert stored() == warmed, "Run: make signatures"


def test_warm_compiles_what_is_missing_side_by_side(warmed):
    for file in sorted(warmed, key=lambda file: file.stat().st_size)[:12]:
        file.unlink()
    assert "Compiled 12 kernels" in with_own_cache([*COMMAND, "warm", "--threads=3"]).stdout
    assert stored() == warmed


def test_warm_fails_where_nothing_can_be_stored(cli, monkeypatch):
    Path("file").touch()
    monkeypatch.setattr(cache, "folders", lambda: [Path("file/kernels")])
    assert "NUMBA_CACHE_DIR" in cli("warm", status=1).err


def test_compiling_is_no_part_of_the_estimate(capsys, monkeypatch):
    progress, hour_later = Progress(10, 100, False), time.monotonic() + 3600 + 10
    monkeypatch.setattr(time, "monotonic", lambda: hour_later)
    monkeypatch.setattr(Compiling, "seconds", Compiling.seconds + 3600)
    progress.advance(100, 0.5)
    assert "50%, 0:00:10 left" in capsys.readouterr().err
