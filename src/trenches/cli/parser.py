"""The commands and their flags."""

import argparse
import re
from collections.abc import Sequence
from typing import Any

from trenches import __version__
from trenches.cli import flags, short_help, signal_verbs
from trenches.cli.flags import Parser
from trenches.errors import quoted, suggestion
from trenches.settings import declared
from trenches.settings.declared import DECLARED


def build_parser(only: str | None = None) -> Parser:
    """Return the parser. To save time, it can be given the flags of `only` one command."""
    parser = Parser(
        prog="trenches",
        description="Learn from click logs in one pass, and predict the chance of a click.",
        epilog="Start with: trenches train clicks.csv -o ctr.model --auto",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"trenches {__version__}")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    for declare in (
        _train,
        _predict,
        _choose,
        _evaluate,
        _estimate,
        _importance,
        _calibrate,
        _explain,
        _inspect,
        _export,
        _import_,
        _simulate,
        _join,
        _serve,
        _signals,
        _warm,
    ):
        name = declare.__name__.strip("_")
        text = declare.__doc__
        command = commands.add_parser(
            name, help=text, description=text, allow_abbrev=False, add_help=False
        )
        command.set_defaults(module=declare.__name__.lstrip("_"), command=command)
        if only in (None, name):
            short_help.add_help(command, name)
            declare(command)
            short_help.shorten_usage(command, name)
    return parser


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = build_parser(next((each for each in arguments if not each.startswith("-")), None))
    args, unknown = parser.parse_known_args(_with_missing_joined(arguments))
    if args.module == "train" and not (args.data or args.amend or unknown):
        args.command.error("the following arguments are required: DATA")
    if unknown:
        known = [flag for each in args.command._actions for flag in each.option_strings]
        hint = suggestion(unknown[0].partition("=")[0], known)
        args.command.exit(2, f"error: unrecognized argument {quoted(unknown[0])}.{hint}\n")
    if args.module == "serve" and not args.learn:
        _refuse_learner_flags(args, arguments)
    return args


def _refuse_learner_flags(args: argparse.Namespace, arguments: Sequence[str]) -> None:
    of_learner = ["--wait", "--stages", "--remember", "--save-every", "--uncertainty", "--window"]
    if not args.events:  # A replica refuses events when so many wait.
        of_learner.append("--max-pending")
    for each in arguments:
        name = each.partition("=")[0]
        if name in of_learner:
            args.command.exit(2, f"error: {name} needs --learn.\n")


def _with_missing_joined(arguments: Sequence[str]) -> list[str]:
    """argparse would take the value in `--missing -1,-999` for a flag."""
    joined: list[str] = []
    for each in arguments:
        if joined[-1:] == ["--missing"] and re.match(r"-[\d,]", each):
            joined[-1] += f"={each}"
        else:
            joined.append(each)
    return joined


def given_settings(args: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(args).items() if name in DECLARED}


def _train(command: Parser) -> None:
    """Learn a model from click logs."""
    command.add_argument("data", nargs="*", metavar="DATA", help=flags.DATA)
    flags.output(
        command, "MODEL", "where to save the model (default: over the resumed one, if any)"
    )
    flags.config(command)
    flags.file(command, "--resume", "MODEL", "continue from a saved model")
    flags.switch(
        command,
        "--amend",
        "change the resumed model: add the log's new columns, apply the settings given, and "
        "erase the columns that --ignore names; DATA may be left out",
    )
    flags.repeated(command, "--drop-variant", "NAME", "with --amend, remove this variant")
    flags.switch(command, "--relearn", "do not skip files already learned")
    flags.file(
        command,
        "--predictions",
        "FILE",
        "write the prediction that was made for each row just before it was learned",
    )
    flags.repeated(
        command, "--grid", "NAME=A,B", "train a variant for each value of a setting, as in l1=0.1,1"
    )
    flags.switch(command, "--tune", "try a grid of alpha, beta and l1, and save the best")
    flags.repeated(
        command,
        "--validate",
        "DATA",
        "measure on these held-out rows after each pass, and keep the best pass",
    )
    flags.whole(
        command,
        "--workers",
        1,
        4096,
        help="train with N Ray workers, each of which holds a part of the model",
    )
    command.add_argument(
        "--ray", metavar="ADDRESS", help="the address of your Ray cluster (default: a local Ray)"
    )
    command.add_argument(
        "--name",
        help="the model's name in the signal registry, which checks and records its columns",
    )
    flags.registry(command)
    flags.deployment(command)
    flags.result_files(command)
    flags.settings(command, flags.ALL)


def _predict(command: Parser) -> None:
    """Write the click probability of each row."""
    flags.model(command)
    flags.data(command)
    flags.context(command)
    flags.output(command, "FILE", f"{flags.TABLE} (default: standard output)")
    flags.keep(command)
    flags.variant(command)
    flags.switch(
        command,
        "--uncertainty",
        "add a column of uncertainty: how far one more such row could move the log-odds",
    )
    flags.uncalibrated(command)
    flags.settings(command, flags.SCORING)


def _choose(command: Parser) -> None:
    """Choose the ads to show in each auction, and say how likely each choice was."""
    flags.model(command)
    flags.data(command)
    flags.context(command)
    flags.output(command, "FILE", f"{flags.TABLE} (default: standard output)")
    add = command.add_argument
    add(
        "--group",
        dest="auction",
        required=True,
        metavar="COL",
        help="the column that names a row's auction",
    )
    add("--value", metavar="COL", help="rank by probability times this column, such as the bid")
    flags.whole(
        command, "--top", 1, default=1, metavar="K", help="ads for each auction (default: 1)"
    )
    flags.whole(
        command, "--seed", 0, dest="draw", metavar="S", help="to get the same choices again"
    )
    flags.keep(command)
    flags.variant(command)
    flags.uncalibrated(command)
    flags.settings(command, ["explore", *flags.SCORING])


def _estimate(command: Parser) -> None:
    """Estimate from a log the click rate of the model's choices: greedy ones, unless --explore."""
    flags.model(command)
    flags.data(command)
    flags.context(command)
    add = command.add_argument
    add(
        "--action",
        action=flags.Listed,
        required=True,
        default=[],
        metavar="COLS",
        help="the columns that say which ad was shown",
    )
    add("--propensity", required=True, metavar="COL", help="the chance that it had of being shown")
    add("--candidates", metavar="FILE", help="the ads to choose among (default: those in the log)")
    flags.variant(command)
    flags.uncalibrated(command)
    flags.json(command)
    add(
        "--explore",
        default=argparse.SUPPRESS,
        metavar="X",
        help="judge the choices of `choose --explore X` (default: 0, the best ad every time)",
    )
    flags.settings(command, flags.MEASURING[:-1])


def _evaluate(command: Parser) -> None:
    """Measure a model on labelled rows, without learning."""
    flags.model(command)
    flags.data(command)
    flags.context(command)
    flags.repeated(
        command,
        "--against",
        "MODEL",
        "compare with this model; if you give several, changes are measured from the first",
        type=flags.file_or_object,
    )
    flags.switch(
        command,
        "--fail-if-worse",
        "exit with 1 if the LogLoss is worse than another model's beyond noise, "
        "or if the rows cannot tell: they have too few clicks, or a model has learned them",
    )
    command.add_argument(
        "--gate",
        action=flags.Listed,
        default=[],
        metavar="METRIC=PERCENT",
        help="--fail-if-worse with these metrics and tolerated changes, "
        "as in log_loss=0.2,click_ratio=5",
    )
    flags.switch(command, "--importance", "also measure what each column is worth")
    flags.variant(command, "all, or the first with --against")
    flags.result_files(command)
    flags.uncalibrated(command)
    flags.settings(command, ["slice", "group", *flags.MEASURING])


def _importance(command: Parser) -> None:
    """Measure what each column is worth, on labelled rows that the model has not learned."""
    flags.model(command)
    flags.data(command)
    flags.context(command)
    flags.output(command, "FILE", f"also write the table: {flags.TABLE}")
    flags.variant(command)
    flags.uncalibrated(command)
    flags.report(command)
    flags.json(command)
    flags.settings(command, flags.MEASURING)


def _calibrate(command: Parser) -> None:
    """Calibrate a model's predictions on labelled rows that it has not learned."""
    flags.model(command)
    flags.data(command)
    flags.context(command)
    flags.output(command, "MODEL", "where to save the calibrated model", required=True)
    command.add_argument(
        "--method",
        choices=declared.CALIBRATIONS,
        default="isotonic",
        help="the shape of the correction (default: isotonic)",
    )
    command.add_argument("--by", metavar="COL", help="calibrate each value of this column apart")
    flags.json(command)
    flags.settings(command, flags.MEASURING)


def _explain(command: Parser) -> None:
    """Write how much each feature adds to each row's log-odds."""
    flags.model(command)
    flags.data(command)
    flags.context(command)
    flags.output(command, "FILE", f"{flags.TABLE} (default: standard output)")
    flags.keep(command)
    flags.variant(command)
    flags.uncalibrated(command)
    flags.settings(command, flags.SCORING)


def _inspect(command: Parser) -> None:
    """Show a model's settings, sizes and strongest features."""
    flags.model(command)
    flags.whole(command, "--top", 0, default=20, help="how many features to show (default: 20)")
    flags.variant(command)
    flags.json(command)
    flags.settings(command, ["threads"])


def _export(command: Parser) -> None:
    """Write a smaller model for serving, an ONNX graph, or a table of the weights."""
    flags.model(command)
    flags.output(command, "FILE", "where to write it", required=True)
    command.add_argument(
        "--as",
        dest="form",
        choices=("serving", "onnx", "weights", "three-line"),
        help="three-line is the text that `trenches import` reads (default: what the file's name "
        "says, or serving)",
    )
    flags.switch(
        command,
        "--names",
        "keep the features' names in a serving model; they may hold user ids",
        dest="with_names",
    )
    flags.variant(command)
    flags.switch(
        command, "--uncertainty", "store what uncertainty and choose need, for 10 bytes a feature"
    )
    flags.uncalibrated(command)
    flags.settings(command, ["threads"])


def _import_(command: Parser) -> None:
    """Make a model from another program's FTRL state: three lines of text, with n, z and w."""
    command.add_argument("file", type=flags.file_or_object, metavar="THREE_LINE_FILE")
    flags.output(command, "MODEL", "where to save the model", required=True)
    flags.config(command)
    flags.settings(command, [*filter(declared.is_stored, flags.ALL), "threads"])


def _simulate(command: Parser) -> None:
    """Write a simulated log whose true click probabilities are known."""
    flags.output(command, "FILE", "CSV, TSV or Parquet, by its extension", required=True)
    flags.whole(
        command, "--rows", 0, default=100_000, help="how many rows to write (default: 100000)"
    )
    flags.whole(
        command,
        "--seed",
        0,
        dest="draw",
        default=0,
        metavar="S",
        help="another seed gives other rows from the same simulated users and ads",
    )
    command.add_argument(
        "--shape",
        choices=("ads", "criteo"),
        default="ads",
        help="named columns of an ad log, or Criteo's 39 columns (default: ads)",
    )
    meaning = "also write a log of %s; -o then gets thirty days of impressions without labels"
    flags.file(command, "--clicks", "FILE", meaning % "clicks")
    flags.file(command, "--conversions", "FILE", meaning % "purchases that come late")
    flags.file(command, "--truth", "FILE", "write the true probabilities")
    flags.settings(command, ["threads"])


def _join(command: Parser) -> None:
    """Label each impression in a log by whether a click followed in time."""
    command.add_argument("impressions", metavar="IMPRESSIONS", help="a file or a folder")
    command.add_argument("clicks", metavar="CLICKS", help="a file or a folder")
    flags.output(command, "FILE", flags.TABLE, required=True)
    command.add_argument(
        "--on", required=True, metavar="COL", help="the id column; A,B if the two logs differ"
    )
    command.add_argument(
        "--time", required=True, metavar="COL", help="the time column; A,B if the two logs differ"
    )
    flags.windows(command)
    command.add_argument(
        "--label", default="click", metavar="NAME", help="the name of the label (default: click)"
    )
    flags.keep(command, "columns of the second log to copy to the rows that it labels 1")
    command.add_argument(
        "--until",
        metavar="TIME",
        help="the click log is complete up to this time (default: that of its last click); "
        "with --stages, both logs are",
    )
    command.add_argument(
        "--closed-only",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="leave out the impressions whose wait the click log does not cover (default: yes)",
    )
    flags.json(command)
    flags.settings(command, ["time_format", "allow", "threads", *flags.READING])


def _signals(command: Parser) -> None:
    """Keep a registry of signals (input columns), and of the models that use them."""
    signal_verbs.declare(command)


def _serve(command: Parser) -> None:
    """Answer with predictions over HTTP, and learn from impressions and clicks."""
    flags.model(command)
    add = command.add_argument
    add(
        "--host",
        default="127.0.0.1",
        metavar="H",
        help="the address to listen on (default: 127.0.0.1)",
    )
    flags.whole(
        command,
        "--port",
        0,
        65535,
        default=8000,
        metavar="P",
        help="the port to listen on (default: 8000)",
    )
    flags.whole(
        command,
        "--processes",
        1,
        256,
        default=1,
        help="how many processes answer requests (default: 1); not with --learn",
    )
    flags.variant(command)
    flags.uncalibrated(command)
    add(
        "--events",
        metavar="URL",
        help="a Redis stream of events, which replicas write and --learn reads",
    )
    add("--learn", action="store_true", help="take impressions and clicks, and learn from them")
    add(
        "--state",
        type=flags.local_file,
        metavar="DIR",
        help="where the learner keeps its log and its model",
    )
    flags.windows(command)
    flags.file(command, "--publish", "FILE", "while learning, keep writing a serving model here")
    flags.switch(
        command, "--uncertainty", "store what uncertainty and choose need in the published model"
    )
    add(
        "--joined",
        type=flags.local_file,
        metavar="FILE",
        help="also write each learned impression with its label, as JSON Lines",
    )
    flags.duration(command, "--save-every", "10s", "the least time between saves")
    meaning = "the most impressions awaiting a click (default: 10 million)"
    flags.whole(command, "--max-pending", 0, default=10**7, help=meaning)
    flags.settings(command, ["explore", "allow", "window"])


def _warm(command: Parser) -> None:
    """Compile what ordinary jobs need, so that they start at once. For a container's build step."""
    flags.settings(command, ["threads"])
