import subprocess
import sys
from pathlib import Path

import pytest

from trenches import SettingsError

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))  # The package is not installed.

from paper.__main__ import main  # noqa: E402
from paper.experiments import EXPERIMENTS, rules  # noqa: E402
from paper.experiments.shared_value import rank_correlation  # noqa: E402
from paper.flags import settings_of  # noqa: E402
from paper.log import Score, simulated  # noqa: E402
from paper.tuning import OGD, control  # noqa: E402


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return simulated("ads", 3000, tmp_path_factory.mktemp("paper"))


def test_every_experiment_fills_its_table(tmp_path):
    main(["--simulated", "ads", "--rows", "3000", "--no-plots", "-o", str(tmp_path)])
    tables = (tmp_path / "tables.md").read_text(encoding="utf-8")
    assert "| Rows | 3,000 |" in tables
    assert tables.count(" simulated ads |\n") == len(EXPERIMENTS)
    assert "|  |\n" not in tables  # a published row that was not measured


def test_an_own_log_is_read_by_its_flags_and_told_what_it_lacks(log, tmp_path, capsys):
    flags = ["--name", "a|b", "--ignore", "time,query_id", "--numeric", "bid"]
    only = ["--only", "rates", "counts", "subsampling"]
    main(["--log", str(log.paths[0]), *flags, *only, "-o", str(tmp_path)])
    tables = capsys.readouterr().out
    assert r"| Published | a\|b |" in tables
    assert "cannot take numeric columns" in tables
    assert "from --held-out" in tables


def test_a_missing_log_is_an_error(tmp_path):
    command = [sys.executable, "-m", "paper", "--log", "absent.csv", "-o", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith("error: absent.csv")


def test_the_plot_is_drawn(log, tmp_path):
    pytest.importorskip("matplotlib", reason="it is in the bench extra")
    rules.plot([log], tmp_path / "rules.png")
    assert (tmp_path / "rules.png").read_bytes().startswith(b"\x89PNG")


def test_a_tuned_alpha_beats_its_neighbours(log):
    settings, best = control(log, {**OGD, "rate": "global"})
    near = [{**settings, "alpha": settings["alpha"] * 2**power} for power in (-0.5, 0.5)]
    assert settings["alpha"] != 0.1
    assert best.auc_loss < min(score.auc_loss for score in log.scores(near))


def test_curves_are_read_between_their_points_and_not_beyond():
    curve = rules.frontier([Score(0.2, 0, 10_000), Score(0.4, 0, 500), Score(0.3, 0, 100)])
    assert [score.nonzero for score in curve] == [100, 10_000]
    assert rules.size_at_equal_loss(curve, Score(0.25, 0, 500)) == "+100%"
    assert rules.loss_at_equal_size(curve, Score(0.2, 0, 1000)) == "+25.00%"
    assert rules.size_at_equal_loss(curve, Score(0.1, 0, 500)) == "never as good"
    assert rules.size_at_equal_loss(curve, Score(0.5, 0, 200)) == "under -50%"
    assert rules.loss_at_equal_size(curve, Score(0.2, 0, 50)) == "never as small"


def test_rank_correlation():
    assert rank_correlation([1, 2, 3, 4], [1, 30, 20, 400]) == pytest.approx(0.8)
    assert rank_correlation([1, 1, 2], [5, 3, 9]) == pytest.approx(0.75**0.5)


def test_flags_become_settings(tmp_path):
    config = tmp_path / "log.toml"
    config.write_text('label = "y"\ntime = "t"')
    flags = ["--ignore", "a", "--no-header", "--ignore=b", "--config", str(config), "--label", "z"]
    assert settings_of(flags) == {"ignore": "a,b", "header": False, "label": "z", "time": "t"}
    with pytest.raises(SettingsError, match="choose alpha"):
        settings_of(["--alpha", "1"])
