"""§4.6: learning from a share of the queries that have no click."""

from paper.experiment import Experiment, change
from paper.log import Log, score_of
from paper.tuning import control
from trenches import SettingsError

SHARES = (0.5, 0.1, 0.01)


def run(log: Log) -> dict[str, str]:
    # A dropped row has no progressive prediction, and a comparison needs the very same rows.
    if log.held_out is None:
        raise SettingsError("it needs later rows to score, from --held-out.")
    settings, cells = control(log).settings, {}
    full = log.model(**settings)
    full.learn(log.paths)
    full_loss = score_of(full.evaluate(log.held_out)).auc_loss
    for share in SHARES:
        model = log.model(**settings, subsample=share)
        learned = model.learn(log.paths)
        rows = change(learned.rows - learned.dropped_rows, learned.rows, 0)
        loss = change(score_of(model.evaluate(log.held_out)).auc_loss, full_loss)
        cells[f"subsample = {share}"] = f"{rows}, {loss}"
    return cells


EXPERIMENT = Experiment(
    "Subsampling (§4.6)",
    "Change in rows learned, and in AucLoss on held-out rows, against the control.",
    {},
    run,
)
