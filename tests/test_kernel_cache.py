import os
import subprocess
import sys
from pathlib import Path

SCORE = """
import sys, numpy as np
from trenches.jit.text import Grid
from trenches.cells.cell_kernels import parse_numbers
out = np.zeros(1, np.float32 if sys.argv[1] == "narrow" else np.float64)
text = np.frombuffer(b"6" if sys.argv[1] == "narrow" else b"2", np.uint8)
parse_numbers(Grid(text, np.array([0, 1]), np.zeros(1, int), 0), 0, out)
print(out[0], len(parse_numbers.stats.cache_hits))
"""


def score(how, before=""):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(Path("cache").resolve())}
    command = [sys.executable, "-B", "-c", before + SCORE, how]
    return subprocess.check_output(command, env=environment).split()


def test_two_processes_that_compile_at_once_keep_their_code_apart():
    """Neither sees the other's index, and the first one's is written last."""
    assert score("narrow") == [b"6.0", b"0"]
    (index,) = Path("cache").rglob("*.nbi")
    index.rename("aside")
    assert score("wide") == [b"2.0", b"0"]
    Path("aside").replace(index)
    assert score("narrow") == [b"6.0", b"1"]


def test_a_kernel_runs_when_the_disk_has_no_room_to_cache_it():
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1, -1))"
    assert score("narrow", full) == [b"6.0", b"0"]
    assert [score("narrow") for _ in range(2)] == [[b"6.0", b"0"], [b"6.0", b"1"]]
