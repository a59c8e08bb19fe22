"""§4.4: ranking signals with one weight for all variants."""

import numpy as np
from numpy.typing import ArrayLike

from paper.experiment import Experiment, change
from paper.log import Log, score_of
from paper.tuning import OGD, control
from trenches import SettingsError

MOST_VARIANTS = 32
SIGNAL_KINDS = {"categorical", "bucket", "numeric", "text", "cross"}


def rank_correlation(first: ArrayLike, second: ArrayLike) -> float:
    """Spearman's. Equal values share their mean rank."""

    def ranks(values: ArrayLike) -> np.ndarray:
        values = np.asarray(values)
        ordered = np.sort(values)
        return ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")

    return float(np.corrcoef(ranks(first), ranks(second))[0, 1])


def run(log: Log) -> dict[str, str]:
    settings = control(log, OGD).settings
    signals = [name for name, kind in log.learn().columns.items() if kind in SIGNAL_KINDS]
    if len(signals) < 3:
        raise SettingsError("a ranking needs three columns or more.")
    dropped = [[], *([signal] for signal in signals)][:MOST_VARIANTS]
    variants = {f"v{number}": {"without": names} for number, names in enumerate(dropped)}
    apart = log.learn(**settings, variants=variants)
    shared = log.learn(**settings, variants=variants, shared_value=True)
    losses = [[score_of(each, name).log_loss for name in variants] for each in (apart, shared)]
    return {
        "Variants": str(len(variants)),
        "Rank correlation of LogLoss": f"{rank_correlation(*losses):.2f}",
        "Table memory": change(shared.table_bytes, apart.table_bytes, 0),
    }


EXPERIMENT = Experiment(
    "One value for all variants (§4.4)",
    "`shared_value` against a weight for each variant. All but one variant drop one signal each.",
    {"Rank correlation of LogLoss": "nearly the same ranking", "Table memory": "-90%"},
    run,
)
