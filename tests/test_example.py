import re
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parent.parent / "examples" / "feedback_loop.py"


def test_the_feedback_loop_follows_the_change_of_taste(tmp_path):
    plot = tmp_path / "loop.png"
    said = subprocess.check_output([sys.executable, EXAMPLE, "--rounds=40", "-o", plot], text=True)
    boots, sandals, _ = ([*map(float, re.findall(r"0\.\d+", line))] for line in said.splitlines())
    assert boots[0] > 0.2 > boots[1]
    assert sandals[0] < sandals[1]
    assert plot.read_bytes().startswith(b"\x89PNG")
