"""trenches join"""

import argparse
import contextlib
import dataclasses
import json
import signal
from collections.abc import Iterator

from trenches.cli import SIGNALLED
from trenches.cli.common import command_sources, refuse_standard_output
from trenches.cli.parser import given_settings
from trenches.cli.voice import say
from trenches.errors import SettingsError, TrenchesError, missing_extra
from trenches.join.logs import Log
from trenches.join.rules import Windows
from trenches.model.interrupts import on_signals
from trenches.notices import Notices
from trenches.readers.block import folded
from trenches.readers.sources import sources_of
from trenches.settings import Settings, values


def run(args: argparse.Namespace) -> None:
    try:
        with missing_extra("join"):
            from trenches.join.joining import join
    except ModuleNotFoundError as error:
        raise TrenchesError(str(error)) from None
    notices = Notices(say)
    settings, windows = Settings().changed(given_settings(args)), _windows(args, notices)
    if folded(args.on) == folded(args.time):
        raise SettingsError("--on and --time must name different columns.")
    refuse_standard_output([args.output])
    args.data = [args.impressions, args.clicks]
    command_sources(args, [args.output])
    impressions, clicks = (
        Log(sources_of(name), args.on, args.time, settings, notices) for name in args.data
    )
    with _exiting_on_signals():
        counts = join(impressions, clicks, args.output, windows, settings.thread_count, notices)
    print(json.dumps(dataclasses.asdict(counts)) if args.json else counts)
    say("note", f"Wrote {args.output}")


@contextlib.contextmanager
def _exiting_on_signals() -> Iterator[None]:
    """DuckDB swallows what a signal's handler raises, and raises an error of its own instead."""

    def stop() -> None:
        raise KeyboardInterrupt

    with on_signals(stop, signal.SIGINT, signal.SIGTERM) as arrived:
        try:
            yield
        finally:
            if arrived:
                raise SystemExit(SIGNALLED + arrived[0])


def _windows(args: argparse.Namespace, notices: Notices) -> Windows:
    if args.remember >= args.wait:
        return Windows.of_seconds(args.wait, args.remember)
    if args.remember != values.duration(args.command.get_default("remember")):
        raise SettingsError(
            "--remember must be at least --wait, or an id would be forgotten while its click "
            "is awaited."
        )
    notices.note("--remember is raised to --wait.")
    return Windows.of_seconds(args.wait, args.wait)
