"""trenches train"""

import argparse
import contextlib
import shlex
import signal
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from trenches.cli.common import (
    check_outputs,
    check_result_files,
    chosen_settings,
    command_sources,
    refuse_standard_output,
    show_summary,
    updating_if_same,
)
from trenches.cli.messages import show_message
from trenches.cluster.connection import import_ray
from trenches.errors import SettingsError, missing_extra
from trenches.jobs.amend.amendment import amend
from trenches.jobs.amend.unknown_names import headers_of
from trenches.jobs.context import JobContext
from trenches.jobs.interrupts import on_signals
from trenches.jobs.resume.resumed_settings import resumed_settings
from trenches.jobs.training import Training
from trenches.jobs.validating import Validator
from trenches.notices import Notices
from trenches.output.terminal import printable
from trenches.process import SIGNALLED
from trenches.readers.sources.source import Source
from trenches.settings import Settings
from trenches.settings.grids import axes_from_flags, with_grid
from trenches.state.file import model_file, replacing
from trenches.state.state import State
from trenches.stores.locations import Location
from trenches.warming.compiling import compiling_ahead


def run(args: argparse.Namespace) -> int:
    given = with_grid(chosen_settings(args), axes_from_flags(args.grid), args.tune)
    threads = Settings.new({"threads": given.get("threads")}).thread_count
    with compiling_ahead(["train", "auto"] if given.get("auto") else ["train"], threads):
        return _run(args, given)


def _run(args: argparse.Namespace, given: dict[str, Any]) -> int:
    output = args.output or args.resume
    if not args.name and (args.registry or args.platform or args.domain or args.production):
        raise SettingsError("To use the registry, give the model a --name.")
    if args.amend and not args.resume:
        raise SettingsError("--amend changes a saved model: give --resume MODEL.")
    if args.drop_variant and not args.amend:
        raise SettingsError("--drop-variant changes the model, so it needs --amend.")
    if args.amend and args.workers:
        raise SettingsError(
            "With --workers the model is spread over shards, so it cannot be amended. Amend it first, "
            "without --workers and with the data's first file or none, then resume."
        )
    if args.ray and not args.workers:
        raise SettingsError("--ray needs --workers N.")
    if args.workers and args.predictions:
        raise SettingsError("Workers learn rows out of order, so --predictions cannot be written.")
    if args.workers and args.validate:
        raise SettingsError(
            "With --workers the model is spread over shards, so --validate cannot score it. "
            "Train first, then run trenches evaluate."
        )
    tables = [args.predictions, args.metrics, args.report]
    refuse_standard_output([output, *tables])
    sources, notices = command_sources(args, [output, *tables]), Notices(show_message)
    held_out = command_sources(args, [output, *tables], "validate") if args.validate else []
    check_outputs([output, *tables], [args.config])
    check_outputs(tables, [args.resume])
    check_result_files(args, args.predictions)
    if output:
        replacing.check_replaceable(output)
    with updating_if_same(args.resume, output):
        state = _starting_state(args, given, sources, notices)
        return _train(args, JobContext(state, sources, state.settings, notices, True), held_out)


def _train(args: argparse.Namespace, job: JobContext, held_out: list[Source]) -> int:
    state, output = job.state, args.output or args.resume
    registry_check = _registry_check(args, job) if args.name else None
    with contextlib.ExitStack() as stack:
        if args.workers:
            import_ray(args.ray)
            from trenches.cluster.training import ClusterTraining

            training: Training | ClusterTraining
            training = ClusterTraining(
                job, args.workers, args.ray, args.relearn, args.resume, output
            )
        else:
            record = args.predictions and stack.enter_context(_predictions(args.predictions, job))
            validator = Validator(job, held_out, args.tune) if held_out else None
            training = Training(job, args.relearn, output, record, validator)
        arrived = stack.enter_context(on_signals(training.interrupt, signal.SIGINT, signal.SIGTERM))
        summary = training.run() if isinstance(training, Training) else training.run(args.tune)
        is_saved = output is not None and state.schema is not None
        keeps_best = args.tune and not summary.interrupted and not state.settings.blend
        if is_saved and not args.workers:
            replacing.save(state.only(state.best) if keeps_best else state, output, job.notices)
    if registry_check and not summary.interrupted:
        registry_check.record()
    show_summary(summary, args)
    if summary.interrupted:
        hint = _resume_hint(args, state, training.passes_done) if is_saved else ""
        show_message("note", "Stopped early." + hint)
    if not args.json:
        saved = f"Saved the best, {summary.best}, as {output}" if keeps_best else f"Saved {output}"
        unsaved = "Not saved" if output else "Not saved: give -o MODEL"
        print("\n" + printable(saved if is_saved else unsaved))
    return SIGNALLED + arrived[0] if summary.interrupted else 0


def _starting_state(
    args: argparse.Namespace, given: dict[str, Any], sources: list[Source], notices: Notices
) -> State:
    if args.resume is None:
        state = State.new(Settings.new(given))
    else:
        state = model_file.load(args.resume, not args.workers, given.get("threads"))[0]
        if args.tune and state.settings.variants and not args.grid:
            given = given | {"variants": state.settings.variants}
        if args.amend:
            amend(state, given, args.drop_variant, notices, headers_of(state, given, sources))
        else:
            state.settings = resumed_settings(state, given, notices)
    if args.amend and state.history.signals and not args.name:
        notices.warn(
            "The registry knows this model. Give its --name, to check and record the change."
        )
    if args.tune:
        state.variant(None)  # Refuses shared_value, under which no variant can predict.
    return state


def _registry_check(args: argparse.Namespace, job: JobContext) -> Any:
    with missing_extra("signals"):
        from trenches.signals.checking import TrainingCheck
        from trenches.signals.database import Database
        from trenches.signals.index import Consumer

    user = Consumer(
        args.name, platform=args.platform, domain=args.domain, production=args.production
    )
    return TrainingCheck(Database(args.registry, may_create=False), user, job)


def _resume_hint(args: argparse.Namespace, state: State, passes_done: int) -> str:
    left = state.settings.passes - passes_done
    passes = f" --relearn --passes {left}" if passes_done and left else ""
    validate = "".join(f" --validate {shlex.quote(each)}" for each in args.validate)
    tune = " --tune" if args.tune else ""
    return f" Go on with --resume {args.output or args.resume}{passes}{tune}{validate}"


@contextlib.contextmanager
def _predictions(path: Location, job: JobContext) -> Iterator[Callable[[np.ndarray], None]]:
    import pyarrow as pa

    from trenches.output.results import results_writer
    from trenches.output.tables import nullable

    names = ["probability", *(f"probability:{name}" for name in job.settings.of_variants)]
    del names[1]
    with results_writer(path, job.notices) as write:

        def record(predicted: np.ndarray) -> None:
            write(pa.record_batch(list(map(nullable, predicted)), names))

        record(np.empty((len(names), 0)))
        yield record
