import subprocess
from pathlib import Path

import pytest
from helpers import COMMAND, write

from trenches.output.progress import fitted

PARTS = ["1.23M rows", "1.05M rows/s", "45% 00:12 left", "window LogLoss 0.4712"]
SHORT = ["1.23M rows", "1.05M/s", "45% 00:12 left", "LogLoss 0.4712"]


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1"])
def test_standard_output_by_name_is_added_to(cli, name):
    cli("train", write("a.csv", "click,ad\n1,a\n0,b\n"), "-o", "m")
    with write("out", "before\n").open("ab") as out:
        subprocess.run([*COMMAND, "predict", "m", "a.csv", "-o", name], stdout=out, check=True)
        out.write(b"after\n")
    assert Path("out").read_text() == f"before\n{cli('predict', 'm', 'a.csv').out}after\n"


def test_the_bar_gives_way_to_the_figures():
    assert fitted(PARTS, 99) == ("  ".join(PARTS), 35)
    assert fitted(PARTS, 79) == ("  ".join(SHORT), 27)
    assert fitted(PARTS, 44) == ("  ".join(SHORT[1:]), 0)
