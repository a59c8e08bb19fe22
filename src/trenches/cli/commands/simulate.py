"""trenches simulate"""

import argparse
import contextlib

import numpy as np
import pyarrow as pa

from trenches.cli.common import check_outputs
from trenches.cli.messages import show_message
from trenches.cli.parser import given_settings
from trenches.errors import SettingsError
from trenches.metrics.losses import Losses
from trenches.notices import Notices
from trenches.output.results import check_replaces_only, results_writer
from trenches.output.tables import table_writer
from trenches.output.terminal import counted, figure
from trenches.settings import Settings
from trenches.simulate import SHAPES, simulate
from trenches.stores.locations import Location


def run(args: argparse.Namespace) -> None:
    if not args.rows:
        raise SettingsError("--rows must be at least 1.")
    check_outputs([args.output, args.truth], [])
    if str(args.output) != "-":
        _check_holds_no_real_log(args.output)
    losses, threads = Losses(), Settings.new(given_settings(args)).thread_count
    with contextlib.ExitStack() as stack:
        write = stack.enter_context(table_writer(args.output, threads=threads))
        write_truth = args.truth and stack.enter_context(results_writer(args.truth, Notices()))
        for log, truth in simulate(args.shape, args.rows, args.draw):
            write(log)
            if write_truth:
                write_truth(pa.record_batch({"probability": truth}))
            losses.add(truth, log["click"].to_numpy().astype(float), np.ones(len(truth)))
    show_message(
        "note",
        f"Wrote {counted(args.rows, 'simulated row')} to {args.output}. The true probabilities "
        f"have LogLoss {figure(losses.metrics().log_loss)}; the mean has {figure(losses.baseline())}.",
    )


def _check_holds_no_real_log(path: Location) -> None:
    def is_simulated(columns: list[str]) -> bool:
        return any(columns == next(simulate(shape, 1, 0)).log.column_names for shape in SHAPES)

    check_replaces_only(path, is_simulated, "a simulated log")
