"""The commands and their flags. The flags of settings come from their declaration."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trenches import __version__
from trenches.errors import quoted, suggestion
from trenches.settings import declared, values
from trenches.settings.declared import DECLARED, flag

Parser = argparse.ArgumentParser

_READING = [name for name, field in DECLARED.items() if field.metadata["group"] == declared.READING]
_FLAGS = [name for name in DECLARED if name != "variants"]
_SCORING = [*_READING, "threads", "window", "progress_every"]


def build_parser() -> Parser:
    parser = Parser(
        prog="trenches",
        description="Click-through-rate prediction with FTRL-Proximal online learning.",
        epilog="Start with: trenches train clicks.csv -o ctr.model",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"trenches {__version__}")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    for declare in (
        _train,
        _predict,
        _evaluate,
        _calibrate,
        _explain,
        _inspect,
        _export,
        _import_,
        _simulate,
        _join,
        _serve,
    ):
        name = declare.__name__.strip("_")
        text = declare.__doc__
        command = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        command.set_defaults(module=declare.__name__.lstrip("_"), command=command)
        declare(command)
    return parser


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = build_parser()
    args, unknown = parser.parse_known_args(arguments)
    if unknown:
        flags = re.findall(r"--[\w-]+", args.command.format_usage())
        hint = suggestion(unknown[0].partition("=")[0], flags)
        args.command.exit(2, f"error: unrecognized argument {quoted(unknown[0])}.{hint}\n")
    return args


def given_settings(args: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(args).items() if name in DECLARED}


def _train(command: Parser) -> None:
    """Learn a model from click logs."""
    _data(command)
    _output(command, "MODEL", "where to save the model (default: over the resumed one, if any)")
    command.add_argument("--config", type=Path, metavar="FILE", help="settings in TOML; flags win")
    command.add_argument("--resume", type=Path, metavar="MODEL", help="go on from a saved model")
    command.add_argument("--relearn", action="store_true", help="do not skip what it has learned")
    command.add_argument(
        "--predictions", type=Path, metavar="FILE", help="write each row's progressive prediction"
    )
    command.add_argument(
        "--grid", action="append", default=[], metavar="NAME=A,B", help="a variant for each value"
    )
    command.add_argument(
        "--tune", action="store_true", help="try a grid of alpha, beta and l1, and save the best"
    )
    command.add_argument(
        "--workers",
        type=_checked(values.whole(1, 4096)),
        metavar="N",
        help="train on Ray, in N shards",
    )
    command.add_argument("--ray", metavar="ADDRESS", help="your cluster (default: a local Ray)")
    _findings(command)
    _settings(command, _FLAGS)


def _predict(command: Parser) -> None:
    """Write the click probability of each row."""
    _model(command)
    _data(command)
    _output(command, "FILE", "CSV, or Parquet by its extension (default: standard output)")
    command.add_argument(
        "--keep", action=_Listed, default=[], metavar="COLS", help="columns to copy to the output"
    )
    _variant(command)
    _uncertainty(command, "add a column of how far one more row could move the log-odds")
    _uncalibrated(command)
    _settings(command, _SCORING)


def _evaluate(command: Parser) -> None:
    """Measure a model on labelled rows, without learning."""
    _model(command)
    _data(command)
    command.add_argument(
        "--against",
        type=Path,
        action="append",
        default=[],
        metavar="MODEL",
        help="compare with another model; the first is the control",
    )
    command.add_argument(
        "--fail-if-worse",
        action="store_true",
        help="exit with 1 if the LogLoss is worse than another model's, beyond noise",
    )
    _variant(command, "all, or the control with --against")
    _findings(command)
    _uncalibrated(command)
    _settings(command, ["slice", "negative_rate", *_SCORING])


def _calibrate(command: Parser) -> None:
    """Bring predicted click rates to those of labelled rows that the model has not learned."""
    _model(command)
    _data(command)
    _output(command, "MODEL", "where to save the calibrated model", required=True)
    command.add_argument("--method", choices=declared.CALIBRATIONS, default="isotonic")
    command.add_argument("--by", metavar="COL", help="give each slice of this column its own curve")
    _json(command)
    _settings(command, ["negative_rate", *_SCORING])


def _explain(command: Parser) -> None:
    """Write each row's features with their share of the log-odds."""
    _model(command)
    _data(command)
    _output(command, "FILE", "CSV, or Parquet by its extension (default: standard output)")
    _variant(command)
    _uncalibrated(command)
    _settings(command, _SCORING)


def _inspect(command: Parser) -> None:
    """Show a model's settings, sizes and strongest features."""
    _model(command)
    command.add_argument("--top", type=_count, default=20, metavar="N", help="features to show")
    _variant(command)
    _json(command)
    _settings(command, ["threads"])


def _export(command: Parser) -> None:
    """Write a serving model, a table of named weights, or three lines of n, z and w."""
    _model(command)
    _output(command, "FILE", "where to write it", required=True)
    command.add_argument(
        "--as", dest="form", choices=("serving", "weights", "three-line"), default="serving"
    )
    _variant(command)
    _uncertainty(command, "let the serving model give it, for 10 bytes a feature")
    _uncalibrated(command)
    _settings(command, ["threads"])


def _import_(command: Parser) -> None:
    """Make a model from three lines of n, z and w."""
    command.add_argument("file", type=Path, metavar="THREE_LINE_FILE")
    _output(command, "MODEL", "where to save the model", required=True)
    command.add_argument("--config", type=Path, metavar="FILE", help="settings in TOML; flags win")
    _settings(command, _FLAGS)


def _simulate(command: Parser) -> None:
    """Write a simulated log whose true click probabilities are known."""
    _output(command, "FILE", "CSV, TSV or Parquet, by its extension", required=True)
    command.add_argument(
        "--rows", type=_count, default=100_000, metavar="N", help="default: 100000"
    )
    command.add_argument("--seed", dest="draw", type=_count, default=0, metavar="S")
    command.add_argument("--shape", choices=("ads", "criteo"), default="ads")
    command.add_argument("--truth", type=Path, metavar="FILE", help="write the true probabilities")
    _settings(command, ["threads"])


def _join(command: Parser) -> None:
    """Label each impression in a log by whether a click followed in time."""
    command.add_argument("impressions", metavar="IMPRESSIONS", help="a file or a folder")
    command.add_argument("clicks", metavar="CLICKS", help="a file or a folder")
    _output(command, "FILE", "CSV, or Parquet by its extension", required=True)
    command.add_argument("--on", required=True, metavar="COL", help="the id that both logs have")
    command.add_argument(
        "--time", required=True, metavar="COL", help="the time that both logs have"
    )
    _windows(command)
    _json(command)
    _settings(command, ["time_format", "threads", *_READING])


def _serve(command: Parser) -> None:
    """Answer with predictions over HTTP, and learn from impressions and clicks."""
    _model(command)
    add = command.add_argument
    add("--host", default="127.0.0.1", metavar="H", help="default: 127.0.0.1")
    add(
        "--port",
        type=_checked(values.whole(0, 65535)),
        default=8000,
        metavar="P",
        help="default: 8000",
    )
    add(
        "--processes", type=_checked(values.whole(1, 256)), default=1, metavar="N", help="read-only"
    )
    _variant(command)
    _uncalibrated(command)
    add(
        "--events",
        metavar="URL",
        help="a Redis stream of events, which replicas write and --learn reads",
    )
    add("--learn", action="store_true", help="take impressions and clicks, and learn from them")
    add("--state", type=Path, metavar="DIR", help="where the learner keeps its log and its model")
    _windows(command)
    add("--publish", type=Path, metavar="FILE", help="write a serving model at intervals")
    _uncertainty(command, "let the published model give it")
    add("--joined", type=Path, metavar="FILE", help="keep the labelled rows, as JSON Lines")
    add(
        "--save-every", type=_duration, default="10s", metavar="TIME", help="at most (default: 10s)"
    )
    add(
        "--max-pending",
        type=_count,
        default=10**7,
        metavar="N",
        help="impressions (default: 10 million)",
    )
    _settings(command, ["window", "threads"])


def _model(command: Parser) -> None:
    command.add_argument("model", type=Path, metavar="MODEL")


def _data(command: Parser) -> None:
    command.add_argument("data", nargs="+", metavar="DATA", help="files, folders, or - for stdin")


def _output(command: Parser, kind: str, meaning: str, required: bool = False) -> None:
    command.add_argument("-o", "--output", type=Path, metavar=kind, help=meaning, required=required)


def _variant(command: Parser, default: str = "the control") -> None:
    command.add_argument("--variant", metavar="NAME", help=f"a name, or best (default: {default})")


def _uncertainty(command: Parser, meaning: str) -> None:
    command.add_argument("--uncertainty", action="store_true", help=meaning)


def _uncalibrated(command: Parser) -> None:
    command.add_argument(
        "--uncalibrated", dest="calibrated", action="store_false", help="leave the calibration out"
    )


def _findings(command: Parser) -> None:
    command.add_argument("--metrics", type=Path, metavar="FILE", help="write a table of each slice")
    command.add_argument("--report", type=Path, metavar="FILE.html", help="write the report")
    _json(command)


def _json(command: Parser) -> None:
    command.add_argument("--json", action="store_true", help="print one JSON object")


def _checked(parse: values.Parser) -> values.Parser:
    def check(text: str) -> Any:
        try:
            return parse(text)
        except ValueError as expected:
            raise argparse.ArgumentTypeError(f"must be {expected}") from None

    return check


_count, _duration = _checked(values.whole(0)), _checked(values.duration)


def _windows(command: Parser) -> None:
    command.add_argument(
        "--wait", type=_duration, default="30m", metavar="TIME", help="for a click (default: 30m)"
    )
    command.add_argument(
        "--remember", type=_duration, default="24h", metavar="TIME", help="an id (default: 24h)"
    )


class _Listed(argparse.Action):
    """Comma-separated, and adds up when it is repeated."""

    def __call__(self, _: Parser, args: argparse.Namespace, text: Any, __: Any = None) -> None:
        items = [item.strip() for item in text.split(",") if item.strip()]
        setattr(args, self.dest, [*getattr(args, self.dest, []), *items])


def _settings(command: Parser, names: list[str]) -> None:
    groups: dict[str, Any] = {}
    for name in names:
        field = DECLARED[name]
        title, meaning = field.metadata["group"].lower(), field.metadata["meaning"]
        options: dict[str, Any] = {"default": argparse.SUPPRESS}
        if isinstance(field.default, bool):
            options["action"] = argparse.BooleanOptionalAction
        elif isinstance(field.default, tuple):
            options |= {"action": _Listed, "metavar": "COLS"}
        else:
            options["metavar"] = "X"
            meaning += "" if field.default is None else f" (default: {field.default})"
        groups[title] = groups.get(title) or command.add_argument_group(title)
        groups[title].add_argument(flag(name), help=meaning.replace("%", "%%"), **options)
