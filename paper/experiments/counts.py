"""§4.5: learning rates from counts of clicks, in place of sums of gradients."""

from paper.experiment import Experiment, change
from paper.log import Log
from paper.tuning import FTRL, control

ROW = "Rates from counts"


def run(log: Log) -> dict[str, str]:
    counted = control(log, {**FTRL, "rate": "counts"})
    return {ROW: change(counted.score.auc_loss, control(log).score.auc_loss)}


EXPERIMENT = Experiment(
    "Learning rates from counts (§4.5)",
    "Change in AucLoss against the control, each with its best alpha.",
    {ROW: "as good"},
    run,
)
