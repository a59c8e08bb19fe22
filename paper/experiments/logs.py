"""The logs themselves, and the control that most changes are measured against."""

from paper.experiment import Experiment
from paper.log import Log
from paper.tuning import control


def run(log: Log) -> dict[str, str]:
    settings, score = control(log)
    summary = log.learn(**settings)
    return {
        "Rows": f"{summary.rows:,}",
        "Clicked": f"{summary.click_rate:.1%}",
        "Features": f"{summary.features:,}",
        "Control's alpha": f"{settings['alpha']:.2g}",
        "Control's non-zero weights": f"{score.nonzero:,}",
        "Control's AucLoss": f"{score.auc_loss:.4f}",
        "Control's LogLoss": f"{score.log_loss:.4f}",
    }


EXPERIMENT = Experiment("The logs", "The control is FTRL with l1 = 1 and its best alpha.", {}, run)
