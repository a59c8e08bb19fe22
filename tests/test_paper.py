import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from trenches import SettingsError, TrenchesWarning

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))  # The package is not installed.

from paper.__main__ import main  # noqa: E402
from paper.experiments import EXPERIMENTS, calibration, rules, uncertainty  # noqa: E402
from paper.experiments.shared_value import rank_correlation  # noqa: E402
from paper.flags import settings_of  # noqa: E402
from paper.log import Log, Score, simulated  # noqa: E402
from paper.rows import first_rows  # noqa: E402
from paper.tuning import OGD, control  # noqa: E402


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return simulated("ads", 3000, tmp_path_factory.mktemp("paper"))


@pytest.mark.long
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


@pytest.mark.parametrize("experiment", [rules, uncertainty])
def test_the_plot_is_drawn(experiment, log, tmp_path):
    pytest.importorskip("matplotlib", reason="it is in the bench extra")
    experiment.plot([log], tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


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


@pytest.mark.long
def test_median_error_rises_with_the_uncertainty_score_on_avazu(real):
    log = Log("Avazu", [real / "avazu" / "train.csv"], {"ignore": "id"})
    with pytest.warns(TrenchesWarning, match="new to the model"):  # The later rows' hours are.
        errors, scores, spreads, _ = uncertainty.measured(log)
    low, middle, high = uncertainty.quartiles(errors, scores, 3)[1]
    assert low < middle < high
    assert high > 1.5 * low
    assert rank_correlation(scores, errors) > 0.8 * rank_correlation(spreads, errors) > 0.1


def test_quartiles_are_of_groups_in_the_order_of_rank():
    found = uncertainty.quartiles(np.arange(10.0), -np.arange(10), groups=2)
    assert found.tolist() == [[6, 1], [7, 2], [8, 3]]


def test_calibration_errors_do_not_cancel():
    found = calibration.errors(np.array([15, 40, 45]), np.array([10, 40, 50]))
    assert found == "10.0%, +50.0%, -10.0%"


@pytest.mark.long
def test_both_methods_mend_a_model_that_is_too_sure(tmp_path):
    cells = calibration.run(simulated("criteo", 30_000, tmp_path))  # Isotonic needs many clicks.
    for method in "power", "isotonic":
        assert float(cells[f"8 times alpha: {method}"].partition("%")[0]) < -0.5


def test_first_rows_span_files_and_keep_their_spelling(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("click,ad\n1,007\n0,7\n")
    assert first_rows(Log("", [path, path], {}), 3)["ad"].to_pylist() == ["007", "7", "007"]
    with pytest.raises(SettingsError, match="needs Parquet"):
        first_rows(Log("", [path], {"header": False}), 3)
    path.write_text("click;ad\n1;7\n")
    with pytest.raises(SettingsError, match="needs Parquet"):
        first_rows(Log("", [path], {}), 3)
