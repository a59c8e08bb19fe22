"""`--help`, which shows a command's everyday flags and an example, and `--help-all`."""

import argparse
from typing import Any, NamedTuple

from trenches.cli.flags import Parser

_WIDTH = 100


class _Everyday(NamedTuple):
    flags: str
    example: str


_COMMANDS = {
    "train": _Everyday(
        "--output --auto --label --time --ignore --text --position --resume --slice --report",
        "clicks.csv -o ctr.model --auto",
    ),
    "predict": _Everyday(
        "--output --keep --context --uncertainty", "ctr.model new.csv -o scores.csv --keep ad"
    ),
    "choose": _Everyday(
        "--group --value --top --explore --keep --output --seed",
        "ctr.model auctions.csv --group auction --value bid --keep ad",
    ),
    "evaluate": _Everyday(
        "--slice --group --importance --against --fail-if-worse --report --json",
        "ctr.model tomorrow.csv --slice country --importance --report report.html",
    ),
    "estimate": _Everyday(
        "--action --propensity --candidates --explore --json",
        "ctr.model logged.csv --action ad --propensity propensity",
    ),
    "importance": _Everyday("--output --report --json", "ctr.model tomorrow.csv"),
    "calibrate": _Everyday(
        "--output --method --by", "ctr.model tomorrow.csv -o calibrated.model --by country"
    ),
    "explain": _Everyday("--output --keep --context", "ctr.model new.csv --keep ad"),
    "inspect": _Everyday("--top --variant --json", "ctr.model --top 10"),
    "export": _Everyday("--output --as --uncertainty --names", "ctr.model -o ctr.onnx"),
    "import": _Everyday("--output --alpha --beta --l1 --l2", "state.txt -o ctr.model --alpha 0.1"),
    "simulate": _Everyday("--output --rows --seed --shape", "-o clicks.csv --rows 1000000"),
    "join": _Everyday(
        "--output --on --time --wait --stages --label --keep",
        "impressions.csv clicks.csv -o labelled.csv --on id --time time",
    ),
    "serve": _Everyday(
        "--host --port --processes --learn --state --wait --publish", "ctr.model --port 8000"
    ),
}


def add_help(command: Parser, name: str) -> None:
    if name not in _COMMANDS:
        command.add_argument("-h", "--help", "--help-all", action="help", help="show this")
        return
    everyday = _COMMANDS[name]
    command.epilog = f"Example: {command.prog} {everyday.example}"
    command.add_argument(
        "-h", "--help", action=_ShortHelp, nargs=0, const=everyday, help="show the everyday flags"
    )
    command.add_argument("--help-all", action="help", help="show every flag")


def shorten_usage(command: Parser, name: str) -> None:
    """Leave the optional flags out of the usage line, which every mistake prints."""
    if name in _COMMANDS:
        needed = [each for each in command._actions if each.required or not each.option_strings]
        formatter = argparse.HelpFormatter(command.prog, width=_WIDTH)
        formatter.add_usage(None, needed, [], prefix="")
        command.usage = f"{formatter.format_help().strip()} [FLAGS]"


class _ShortHelp(argparse.Action):
    def __call__(self, command: Parser, *_: Any) -> None:
        by_flag = {flag: each for each in command._actions for flag in each.option_strings}
        formatter = command.formatter_class(prog=command.prog)
        formatter.add_usage(command.usage, [], [])
        formatter.add_text(command.description)
        formatter.start_section(None)
        formatter.add_arguments([each for each in command._actions if not each.option_strings])
        formatter.add_arguments(
            [by_flag[flag] for flag in [*self.const.flags.split(), "--help-all"]]
        )
        formatter.end_section()
        print(f"{formatter.format_help()}\n{command.epilog}")
        command.exit()
