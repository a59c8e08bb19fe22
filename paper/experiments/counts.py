"""§4.5: learning rates from counts of clicks, in place of sums of gradients."""

from paper.experiment import Experiment, change
from paper.log import Log
from paper.tuning import FTRL, control, tuned

# Until a feature has had both labels, beta alone damps its steps.
BETAS = {"beta = 0.1, the default": 0.1, "beta = 1, the paper's": 1.0}


def run(log: Log) -> dict[str, str]:
    methods = {row: {**FTRL, "rate": "counts", "beta": beta} for row, beta in BETAS.items()}
    loss = control(log).score.auc_loss
    return {row: change(best.score.auc_loss, loss) for row, best in tuned(log, methods).items()}


EXPERIMENT = Experiment(
    "Learning rates from counts (§4.5)",
    "Change in AucLoss against the control, each with its best alpha.",
    {"beta = 1, the paper's": "as good"},
    run,
)
