import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parent.parent / "examples" / "feedback_loop.py"


@pytest.mark.long
def test_the_feedback_loop_finds_the_new_ad(tmp_path):
    plot = tmp_path / "loop.png"
    said = subprocess.check_output([sys.executable, EXAMPLE, "--rounds=60", "-o", plot], text=True)
    boots, _, new = ([*map(int, re.findall(r"\d+", line))] for line in said.splitlines())
    assert boots[0] > 80 and new[0] == 0 and new[1] > 80
    assert plot.read_bytes().startswith(b"\x89PNG")
