"""Helpers shared by the commands that read data or models."""

import argparse
import contextlib
import json
import os
import sys
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from trenches.cli.flags import READING
from trenches.cli.messages import show_message
from trenches.cli.parser import given_settings
from trenches.errors import SettingsError, quoted, suggestion
from trenches.features.slices import HOUR
from trenches.jobs.context import JobContext
from trenches.jobs.summary import Summary
from trenches.keys.column_names import normal_name
from trenches.notices import Notices
from trenches.output.files import check_writable
from trenches.output.locks import updating
from trenches.readers.sources.contexts import WithContext
from trenches.readers.sources.files import File
from trenches.readers.sources.folders import is_passed_over
from trenches.readers.sources.inputs import is_topic, sources_of
from trenches.readers.sources.source import Source
from trenches.settings import Settings, values
from trenches.settings.config_file import read_config
from trenches.settings.declared import parsed
from trenches.state.file import model_file
from trenches.state.state import State
from trenches.stores.locations import Location, location


def check_outputs(outputs: list[Location | None], inputs: list[Any]) -> None:
    taken = {location(each).resolve() for each in inputs if each not in (None, "-")}
    for path in outputs:
        if path is not None and str(path) != "-":
            if path.resolve() in taken and not (isinstance(path, Path) and path.is_char_device()):
                raise SettingsError(
                    f"{path} is used twice in this command, and would be overwritten."
                )
            _check_outside(path, taken)
            taken.add(path.resolve())
            check_writable(path)


def _check_outside(output: Location, inputs: set[Location]) -> None:
    path = output.parent.resolve() / output.name
    while not is_passed_over(path.name) and path != path.parent:
        path = path.parent
        if path in inputs:
            raise SettingsError(
                f"{output} is inside the input folder {path}, where it would be read as data. "
                "Write it elsewhere, or start its name with _."
            )


def command_sources(
    args: argparse.Namespace, outputs: list[Location | None], flag: str = "data"
) -> list[Source]:
    """Return a flag's inputs, after checking that the command overwrites none of them."""
    data = getattr(args, flag)
    sources = sources_of(data, reading_settings(args)) if data else []
    files = [source.path for source in sources if isinstance(source, File)]
    check_outputs(outputs, [*(each for each in data if not is_topic(each)), *files])
    with contextlib.suppress(OSError):  # Standard output may be no file at all.
        printed = os.fstat(sys.stdout.fileno())
        for path in files:
            if isinstance(path, Path) and os.path.samestat(path.stat(), printed):
                raise SettingsError(f"{path} is an input, and standard output goes to it.")
    return sources


def updating_if_same(
    model: Location | None, output: Location | None
) -> AbstractContextManager[None]:
    """Return the lock that a command must hold if it saves over the model that it reads."""
    if model and output and model.is_file() and model.resolve() == output.resolve():
        return updating(output)
    return contextlib.nullcontext()


def chosen_settings(args: argparse.Namespace) -> dict[str, Any]:
    if "configured" not in args:  # It may be a pipe, which can be read only once.
        args.configured = read_config(args.config) if args.config else {}
    return args.configured | parsed(given_settings(args))


def reading_settings(args: argparse.Namespace) -> Settings:
    given = chosen_settings(args) if "config" in args else given_settings(args)
    return Settings().changed({name: value for name, value in given.items() if name in READING})


def load_model(args: argparse.Namespace, path: Location) -> tuple[State, dict[str, Any]]:
    threads = parsed(given_settings(args)).get("threads")
    state, manifest = model_file.load(path, threads=threads)
    state.settings = state.settings.changed({"threads": threads})
    return state, manifest


def scoring_job(args: argparse.Namespace, outputs: list[Location | None]) -> JobContext:
    check_outputs(outputs, [args.model, *getattr(args, "against", [])])
    sources = command_sources(args, outputs)
    state = load_model(args, args.model)[0]
    settings = state.settings.changed(given_settings(args))
    if args.context:
        context = _context(args.context, state)
        sources = [WithContext(each, context) for each in sources]
    return JobContext(state, sources, settings, Notices(show_message), shows_progress=True)


def _context(given: list[str], state: State) -> dict[str, str]:
    schema, context = state.trained_schema, dict[str, str]()
    by = [state.layer.column.name] if state.layer and state.layer.column else []
    known = [*(column.name for column in schema.columns), *schema.roles.values(), *by]
    for name, sign, value in (each.partition("=") for each in given):
        if not sign:
            raise SettingsError(f"--context takes COL=VALUE, not {quoted(name)}.")
        if not schema.sparse and normal_name(name) not in map(normal_name, known):
            raise SettingsError(
                f"--context names {quoted(name)}, which the model does not use.{suggestion(name, known)}"
            )
        if normal_name(name) in map(normal_name, context):
            raise SettingsError(f"--context gives {quoted(name)} twice.")
        context[name] = value
    return context


def stage_ends(args: argparse.Namespace) -> tuple[float, ...]:
    """Return when each stage ends, in seconds. The last ends with the wait."""
    if args.stages and args.stages[-1] > args.wait:
        raise SettingsError("--stages must all lie within --wait, where the last stage ends.")
    return (*(end for end in args.stages if end < args.wait), args.wait)


def remember_seconds(args: argparse.Namespace) -> float:
    """Return --remember in seconds. Its default is raised to --wait if that is longer."""
    if args.remember >= args.wait:
        return args.remember
    if args.remember != values.duration(args.command.get_default("remember")):
        raise SettingsError(
            "--remember must be at least --wait, or an id would be forgotten while its click "
            "is awaited."
        )
    show_message("note", "--remember is raised to --wait.")
    return args.wait


def refuse_standard_output(outputs: list[Location | None]) -> None:
    if "-" in map(str, outputs):
        raise SettingsError("Standard output carries the summary: give a file's name instead of -.")


def check_result_files(args: argparse.Namespace, *tables: Location | None) -> None:
    """Check the paths of --metrics, --report and other `tables` now, before the work is done."""
    for path in filter(None, [getattr(args, "metrics", None), *tables]):
        from trenches.output.results import check_results_path

        check_results_path(path)
    if args.report:
        from trenches.report.page import check_report_path

        check_report_path(args.report)


def show_summary(summary: Summary, args: argparse.Namespace, **more: Any) -> None:
    """Write --metrics and --report, if given, and print the summary. --json also gets `more`."""
    if args.metrics:
        from trenches.output.results import write_results

        write_results(summary.metrics(), args.metrics, Notices(show_message))
    if args.report:
        summary.report(args.report)
    if args.json:
        print(json.dumps(summary.to_dict() | more, allow_nan=False))
    else:
        print(summary.text(args.parts))
    if written := [str(path) for path in (args.metrics, args.report) if path]:
        show_message("note", f"Wrote {' and '.join(written)}")
    elif summary.slicings.keys() - {HOUR}:
        show_message("note", "To see every slice, give --report FILE.html or --metrics FILE.")
