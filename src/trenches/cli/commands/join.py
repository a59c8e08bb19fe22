"""trenches join"""

import argparse
import contextlib
import dataclasses
import json
import signal
from collections.abc import Iterator

from trenches.checks.stopping import Guard
from trenches.cli.common import (
    command_sources,
    refuse_standard_output,
    remember_seconds,
    stage_ends,
)
from trenches.cli.messages import show_message
from trenches.cli.parser import given_settings
from trenches.errors import SettingsError, missing_extra
from trenches.jobs.interrupts import on_signals
from trenches.join.logs import Log, tick_of
from trenches.join.rules import Windows, as_ticks
from trenches.keys.column_names import normal_name
from trenches.notices import Notices
from trenches.process import SIGNALLED
from trenches.readers.sources.inputs import sources_of
from trenches.settings import Settings


def run(args: argparse.Namespace) -> None:
    with missing_extra("join"):
        from trenches.join.joining import join
        from trenches.join.output import Output

    notices = Notices(show_message)
    settings = Settings().changed(given_settings(args))
    windows = Windows(as_ticks(args.wait), as_ticks(remember_seconds(args)))
    output = Output(args.label.strip(), tuple(map(as_ticks, stage_ends(args))), bool(args.stages))
    if not output.label:
        raise SettingsError("--label needs a name.")
    if args.stages and not args.closed_only:
        raise SettingsError(
            "--stages writes only the stages that are over: leave --no-closed-only out."
        )
    until = None if args.until is None else tick_of(args.until, settings.time_format)
    ids, times = _in_each_log(args.on, "--on"), _in_each_log(args.time, "--time")
    if any(normal_name(on) == normal_name(time) for on, time in zip(ids, times, strict=True)):
        raise SettingsError("--on and --time must name different columns.")
    refuse_standard_output([args.output])
    args.data = [args.impressions, args.clicks]
    command_sources(args, [args.output])
    impressions, clicks = (
        Log(sources_of(name, settings), on, time, settings, notices, keep)
        for name, on, time, keep in zip(
            args.data, ids, times, [list[str](), args.keep], strict=True
        )
    )
    with _exiting_on_signals():
        counts = join(
            impressions,
            clicks,
            args.output,
            output,
            windows,
            settings.thread_count,
            Guard(settings.allow, notices),
            args.closed_only,
            until,
        )
    print(json.dumps(dataclasses.asdict(counts)) if args.json else counts)
    show_message("note", f"Wrote {args.output}")


def _in_each_log(given: str, flag: str) -> list[str]:
    names = [name.strip() for name in given.split(",")]
    if len(names) > 2 or not all(names):
        raise SettingsError(f"{flag} takes one column, or two: the impressions' and the clicks'.")
    return [names[0], names[-1]]


@contextlib.contextmanager
def _exiting_on_signals() -> Iterator[None]:
    """Exit with a signal's code, even though DuckDB replaces the handler's exception with its own."""

    def stop() -> None:
        raise KeyboardInterrupt

    with on_signals(stop, signal.SIGINT, signal.SIGTERM) as arrived:
        try:
            yield
        finally:
            if arrived:
                raise SystemExit(SIGNALLED + arrived[0])
