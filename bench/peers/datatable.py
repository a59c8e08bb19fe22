"""datatable's job. It keeps no progressive loss, so its saved model is scored on other rows."""

import pickle
import sys
from pathlib import Path

from bench.data import Log
from bench.job import Job
from bench.loss import log_loss
from bench.settings import ALPHA, BETA, L1, L2, PEER_HASH_BITS

SCRIPT = f"""
import pickle, sys
import datatable
from datatable.models import Ftrl

datatable.options.nthreads = 2
datatable.options.progress.enabled = False
rows = datatable.fread(sys.argv[1], columns={{"click": datatable.bool8}})
model = Ftrl(alpha={ALPHA}, beta={BETA}, lambda1={L1}, lambda2={L2}, nbins=2**{PEER_HASH_BITS})
model.fit(rows[:, 1:], rows[:, "click"])
with open(sys.argv[2], "wb") as file:
    pickle.dump(model, file, pickle.HIGHEST_PROTOCOL)
"""


def train(log: Log) -> Job:
    model = log.output("datatable.pickle")
    return Job(
        f"datatable fread + Ftrl, CSV, {log.rows:,} rows",
        [sys.executable, "-c", SCRIPT, log.csv, model],
        lambda _: {"log_loss": _loss(model, log.held_out()), "loss_kind": "held out"},
        reads=[log.csv],
    )


def _loss(model: Path, log: Log) -> float:
    # Not at the top: the other jobs must run where datatable has no wheel.
    import datatable  # type: ignore[import-untyped]

    datatable.options.progress.enabled = False
    predictions = pickle.loads(model.read_bytes()).predict(datatable.fread(log.csv)[:, 1:])
    return log_loss(log, predictions[:, "True"].to_numpy().ravel())
