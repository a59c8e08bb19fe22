"""§4.2: coefficients in 16 bits."""

from paper.experiment import Experiment
from paper.experiments.inclusion import memory_and_loss
from paper.log import Log


def run(log: Log) -> dict[str, str]:
    tables = {"q2.13": {"precision": "q2.13"}}
    if not log.settings.get("numeric"):  # Counts refuse numeric columns.
        tables["q2.13, rates from counts"] = {"precision": "q2.13", "rate": "counts"}
    return memory_and_loss(log, tables)


EXPERIMENT = Experiment(
    "16-bit coefficients (§4.2)",
    "Change in table memory, keys included, and in AucLoss, against the control.",
    {"q2.13": "-75% of coefficients, no loss"},
    run,
)
