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
from trenches.simulate.funnel import funnel
from trenches.stores.locations import Location


def run(args: argparse.Namespace) -> None:
    if not args.rows:
        raise SettingsError("--rows must be at least 1.")
    logs = [args.output, args.clicks, args.conversions]
    check_outputs([*logs, args.truth], [])
    for path in logs:
        if path and str(path) != "-":
            _check_holds_no_real_log(path)
    if args.clicks or args.conversions:
        _write_funnel(args)
    else:
        _write_log(args)


def _write_funnel(args: argparse.Namespace) -> None:
    if not args.clicks or args.shape != "ads":
        raise SettingsError("--conversions needs --clicks, and neither goes with --shape.")
    with contextlib.ExitStack() as stack:
        logs = args.output, args.clicks, args.conversions
        writers = [path and stack.enter_context(table_writer(path)) for path in logs]
        writers.append(args.truth and stack.enter_context(results_writer(args.truth, Notices())))
        for tables in funnel(args.rows, args.draw):
            for write, table in zip(writers, tables, strict=True):
                if write:
                    write(table)
    written = " and ".join(str(path) for path in logs[1:] if path)
    show_message(
        "note",
        f"Wrote {counted(args.rows, 'simulated impression')} to {args.output}, and {written}.",
    )


def _write_log(args: argparse.Namespace) -> None:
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
        logs = [*(next(simulate(shape, 1, 0)).log for shape in SHAPES), *next(funnel(1, 0))]
        return any(columns == log.column_names for log in logs)

    check_replaces_only(path, is_simulated, "a simulated log")
