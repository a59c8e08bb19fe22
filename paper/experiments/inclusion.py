"""§4.1: keeping rare features out of the table."""

from collections.abc import Mapping

from paper.experiment import Experiment, change
from paper.log import Log, Settings, score_of
from paper.tuning import control

PUBLISHED = {
    "bloom:2": "-66%, +0.008%",
    "bloom:1": "-55%, +0.003%",
    "poisson:0.03": "-60%, +0.020%",
    "poisson:0.1": "-40%, +0.006%",
}


def memory_and_loss(log: Log, tables: Mapping[str, Settings]) -> dict[str, str]:
    """A table's settings are shared by its variants, so each takes a pass of its own."""
    settings, score = control(log)
    full_bytes, cells = log.learn(**settings).table_bytes, {}
    for name, table in tables.items():
        summary = log.learn(**{**settings, **table})
        memory = change(summary.table_bytes, full_bytes, 0)
        cells[name] = f"{memory}, {change(score_of(summary).auc_loss, score.auc_loss, 3)}"
    return cells


def run(log: Log) -> dict[str, str]:
    return memory_and_loss(log, {method: {"inclusion": method} for method in PUBLISHED})


EXPERIMENT = Experiment(
    "Feature inclusion (§4.1)",
    "Change in table memory, filters included, and in AucLoss, against the control.",
    PUBLISHED,
    run,
)
