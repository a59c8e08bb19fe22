"""Run the paper's comparisons on simulated logs, or on a log of yours."""

import argparse
import sys
import tempfile
import time
import warnings
from collections.abc import Sequence
from pathlib import Path

import trenches
from paper import report
from paper.experiment import Experiment
from paper.experiments import EXPERIMENTS
from paper.flags import settings_of
from paper.log import SIMULATED, Log, simulated

FEWEST_ROWS = 2000


def main(words: Sequence[str]) -> None:
    arguments, flags = _parse_arguments(words)
    try:
        arguments.output.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
            own = [_own_log(arguments, flags)] if arguments.log else []
            # Whatever a log deserves to be warned of was said once, above.
            warnings.simplefilter("ignore", trenches.TrenchesWarning)
            shapes = arguments.simulated or ([] if own else SIMULATED)
            logs = [simulated(shape, arguments.rows, Path(folder)) for shape in shapes] + own
            names = arguments.only or EXPERIMENTS
            tables = "\n\n".join(_section(name, logs, arguments) for name in names)
        (arguments.output / "tables.md").write_text(tables + "\n", encoding="utf-8")
    except (trenches.TrenchesError, OSError) as error:
        sys.exit(f"error: {error}")
    print(tables)
    print(f"Written to {arguments.output}", file=sys.stderr)


def _own_log(arguments: argparse.Namespace, flags: Sequence[str]) -> Log:
    name = arguments.name or arguments.log[0].name
    log = Log(name, arguments.log, settings_of(flags), arguments.held_out)
    log.learn()  # A fault in it shows now, not after the simulated logs.
    if log.held_out:
        log.held_out.stat()
    return log


def _section(name: str, logs: Sequence[Log], arguments: argparse.Namespace) -> str:
    experiment = EXPERIMENTS[name]
    results = {log.name: _result(experiment, log) for log in logs}
    text = report.section(experiment, results)
    plotted = [log for log in logs if not isinstance(results[log.name], str)]
    if experiment.plot and plotted and arguments.plots:
        experiment.plot(plotted, arguments.output / f"{name}.png")
        text += f"\n\n![{experiment.title}]({name}.png)"
    return text


def _result(experiment: Experiment, log: Log) -> report.Cells | str:
    start = time.monotonic()
    try:
        cells = experiment.run(log)
    except trenches.SettingsError as error:
        return str(error)
    print(f"{experiment.title}, {log.name}: {time.monotonic() - start:.0f} s", file=sys.stderr)
    return cells


def _parse_arguments(words: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(
        prog="python -m paper",
        description=__doc__,
        epilog="Other flags say how to read your log, as for `trenches train`.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--rows", type=int, default=1_000_000, help="of a simulated log (default: %(default)s)")
    add("--simulated", nargs="+", choices=SIMULATED, help="default: both, or none with --log")
    add("--log", nargs="+", type=Path, metavar="DATA", help="the files or folders of your log")
    add("--name", help="your log's name in the tables")
    add("--held-out", type=Path, metavar="DATA", help="later rows of your log, for subsampling")
    add("--only", nargs="+", choices=EXPERIMENTS, metavar="NAME", help="of %(choices)s")
    add("--no-plots", dest="plots", action="store_false", help="needs no matplotlib")
    add("-o", "--output", type=Path, default="build/paper", help="a folder (default: %(default)s)")
    arguments, flags = parser.parse_known_args(words)
    if not arguments.log and (flags or arguments.name or arguments.held_out):
        parser.error(
            f"{flags[0] if flags else '--name or --held-out'} makes no sense without --log"
        )
    if arguments.rows < FEWEST_ROWS:
        parser.error(f"--rows must be at least {FEWEST_ROWS}")
    return arguments, flags


if __name__ == "__main__":
    main(sys.argv[1:])
