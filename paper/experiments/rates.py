"""§3.1: a learning rate for each feature, against one for all."""

from paper.experiment import Experiment, change
from paper.log import Log
from paper.tuning import OGD, control

ROW = "Per-feature rates"


def run(log: Log) -> dict[str, str]:
    own, shared = control(log, OGD), control(log, {**OGD, "rate": "global"})
    return {ROW: change(own.score.auc_loss, shared.score.auc_loss, 1)}


EXPERIMENT = Experiment(
    "Per-feature learning rates (§3.1)",
    "Change in AucLoss against a global rate, both under `ogd` with their best alpha.",
    {ROW: "-11.2%"},
    run,
)
