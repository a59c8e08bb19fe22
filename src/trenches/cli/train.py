"""trenches train"""

import argparse
import contextlib
import signal
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from trenches.cli import SIGNALLED
from trenches.cli.common import check_outputs, command_sources, print_summary
from trenches.cli.parser import given_settings
from trenches.cli.voice import say
from trenches.engine.learner import Learner
from trenches.errors import SettingsError
from trenches.model import file
from trenches.model.interrupts import on_signals
from trenches.model.job import Job
from trenches.model.resumed_settings import resumed_settings
from trenches.model.state import State
from trenches.model.training import Training
from trenches.notices import Notices
from trenches.settings import Settings
from trenches.settings.config_file import read_config
from trenches.settings.declared import parsed


def run(args: argparse.Namespace) -> int:
    given = (read_config(args.config) if args.config else {}) | parsed(given_settings(args))
    output = args.output or args.resume
    if "-" in (str(output), str(args.predictions)):
        raise SettingsError("Standard output carries the summary: give a file's name instead of -.")
    sources, notices = command_sources(args, [output, args.predictions]), Notices(say)
    check_outputs([output, args.predictions], [args.config])
    check_outputs([args.predictions], [args.resume])
    state = _starting_state(args.resume, given, notices)
    job = Job(state, sources, state.settings, notices, shows_progress=True)
    with contextlib.ExitStack() as stack:
        record = stack.enter_context(_predictions(args.predictions)) if args.predictions else None
        training = Training(job, args.relearn, output, record)
        arrived = stack.enter_context(on_signals(training.interrupt, signal.SIGINT, signal.SIGTERM))
        summary = training.run()
        is_saved = output is not None and state.schema is not None
        if is_saved:
            file.save(state, output)
    print_summary(summary, args.json)
    if summary.interrupted:
        say("note", "Stopped early." + f" Go on with --resume {output}" * is_saved)
    if not args.json:
        print(f"\nSaved {output}" if is_saved else "\nNot saved" + ": give -o MODEL" * (not output))
    return SIGNALLED + arrived[0] if summary.interrupted else 0


def _starting_state(resume: Path | None, given: dict[str, Any], notices: Notices) -> State:
    if resume is None:
        settings = Settings().changed(given)
        return State(settings, Learner(settings))
    state = file.load(resume)[0]
    state.settings = resumed_settings(state, given, notices)
    return state


@contextlib.contextmanager
def _predictions(path: Path) -> Iterator[Callable[[np.ndarray], None]]:
    import pyarrow as pa

    from trenches.output.tables import nullable, table_writer

    with table_writer(path) as write:

        def record(predicted: np.ndarray) -> None:
            write(pa.record_batch({"probability": nullable(predicted)}))

        record(np.empty(0))
        yield record
