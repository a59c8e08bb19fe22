"""§4.2: coefficients in 16 bits."""

from paper.experiment import Experiment
from paper.experiments.inclusion import memory_and_loss
from paper.log import Log, Settings
from paper.tuning import FTRL, control


def run(log: Log) -> dict[str, str]:
    tables: dict[str, Settings] = {"q2.13": {"precision": "q2.13"}}
    if not log.settings.get("numeric"):  # Counts refuse numeric columns.
        counted = control(log, {**FTRL, "rate": "counts", "beta": 1.0}).settings
        tables["q2.13, rates from counts, beta = 1"] = {**counted, "precision": "q2.13"}
    return memory_and_loss(log, tables)


EXPERIMENT = Experiment(
    "16-bit coefficients (§4.2)",
    "Change in table memory, keys included, and in AucLoss, against the control.",
    {"q2.13": "-75% of coefficients, no loss"},
    run,
)
