import os
import subprocess
import sys
from pathlib import Path

SCORE = """
import sys, numpy as np
from trenches.engine.families.linear.loop import score_rows
log_odds, values = np.zeros(1), np.full(1, 3.0) if sys.argv[1] == "valued" else None
score_rows(np.array([0, 1]), np.full(1, 2.0), values, log_odds)
print(log_odds[0], len(score_rows.stats.cache_hits))
"""


def score(how, before=""):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(Path("cache").resolve())}
    command = [sys.executable, "-B", "-c", before + SCORE, how]
    return subprocess.check_output(command, env=environment).split()


def test_two_processes_that_compile_at_once_keep_their_code_apart():
    """Neither sees the other's index, and the first one's is written last."""
    assert score("valued") == [b"6.0", b"0"]
    (index,) = Path("cache").rglob("*.nbi")
    index.rename("aside")
    assert score("plain") == [b"2.0", b"0"]
    Path("aside").replace(index)
    assert score("valued") == [b"6.0", b"1"]


def test_a_kernel_runs_when_the_disk_has_no_room_to_cache_it():
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1, -1))"
    assert score("valued", full) == [b"6.0", b"0"]
    assert [score("valued") for _ in range(2)] == [[b"6.0", b"0"], [b"6.0", b"1"]]
