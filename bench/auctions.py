"""Times a thousand auctions in Python. Its arguments may be `auto` and `stage`."""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

import trenches
from trenches.simulate import simulate

ROWS, ADS, AUCTIONS, STAGES = 200_000, 500, 1000, 5
OF_ADS = ["advertiser", "ad", "position", "bid"]


def main(*words: str) -> None:
    log = pa.Table.from_batches([each.log for each in simulate("ads", ROWS, 0)])
    log = log.drop_columns(["time", "query_id"])
    context = log.drop_columns(["click", *OF_ADS]).to_pylist()[0]
    ads, stage = log.select(OF_ADS)[:ADS], "stage" if "stage" in words else None
    model = trenches.Model(auto="auto" in words, stage=stage)
    summary = model.learn(log.append_column(stage, [np.arange(ROWS) % STAGES]) if stage else log)
    with tempfile.TemporaryDirectory() as folder:
        model.export(Path(folder, "serving"))
        model = trenches.load(Path(folder, "serving"))
    for _ in range(3):
        model.predict(ads, context=context)
    started = time.perf_counter()
    for _ in range(AUCTIONS):
        model.predict(ads, context=context)
    seconds = time.perf_counter() - started
    print(json.dumps({"seconds": seconds, "log_loss": summary.variants[summary.best].log_loss}))


if __name__ == "__main__":
    main(*sys.argv[1:])
