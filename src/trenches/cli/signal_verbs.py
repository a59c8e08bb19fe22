"""The verbs of `trenches signals`, and their flags."""

import argparse
from pathlib import Path

from trenches.cli import flags
from trenches.cli.flags import Parser


def declare(command: Parser) -> None:
    verbs = command.add_subparsers(title="verbs", required=True, metavar="VERB", dest="verb")

    def verb(name: str, text: str, signal: bool = False, changes: bool = False) -> Parser:
        own = verbs.add_parser(name, help=text, description=text, allow_abbrev=False)
        own.set_defaults(command=own, who=None)
        if signal:
            own.add_argument("signal", metavar="NAME[@VERSION]")
        if changes:
            own.add_argument("--reason", default="", metavar="TEXT", help="why, for the record")
            own.add_argument("--who", metavar="NAME", help="default: your login")
        flags.registry(own)
        flags.json(own)
        return own

    add = verb("add", "Propose a signal, or its next version.", True, True).add_argument
    add("--column", metavar="COL", help="its column (default: its name)")
    add(
        "--kind",
        choices=("categorical", "bucket", "numeric", "text"),
        help="how its cells become features",
    )
    add("--owner", metavar="TEXT", help="who answers for it")
    add("--description", metavar="TEXT", help="what it means")
    for name in "platform", "domain":
        options = {"action": flags.Listed, "default": argparse.SUPPRESS, "dest": f"{name}s"}
        add(f"--{name}", f"--{name}s", help="where it is available (default: all)", **options)  # type: ignore[arg-type]
    verb("approve", "Allow a signal in production.", True, True)
    verb("deprecate", "Warn the models that use a signal.", True, True)
    verb("retire", "Forbid a signal that no active model uses.", True, True)
    verb("list", "List every version of every signal.")
    verb("show", "Show a signal, its history and its consumers.", True)
    verb("apply", "Update the registry from a TOML file.", changes=True).add_argument(
        "file", type=Path, metavar="FILE.toml"
    )
    _with_data_flags(
        verb("scan", "Propose a log's columns, and flag what has changed.", changes=True)
    )
    vet = _with_data_flags(verb("vet", "Train with and without a signal.", True, True))
    vet.add_argument("--approve", action="store_true", help="approve it if it clearly helps")
    select = _with_data_flags(
        verb("select", "Choose among approved signals, and write a configuration.")
    )
    flags.output(select, "FILE.toml", "default: standard output")
    flags.deployment(select)
    check = verb("check", "Check the signals that a configuration uses.")
    check.add_argument("config", type=Path, metavar="CONFIG")
    check.add_argument("--data", nargs="+", metavar="DATA", help="a log, to check all its columns")
    flags.deployment(check)
    verb("consumers", "List the active models that use a signal.", True)
    verb("alerts", "List active models on outdated signals, and exit with 1 if there are any.")
    verb("unused", "List the signals that no active model uses.")
    report = verb(
        "report", "Declare what a model of another platform uses, or that a model is retired."
    )
    report.add_argument("name", metavar="MODEL")
    report.add_argument(
        "--uses",
        action=flags.Listed,
        default=[],
        metavar="SIGNALS",
        help="the signals that it uses",
    )
    report.add_argument("--retired", action="store_true", help="it is no longer in use")
    report.add_argument("--system", default="other", metavar="TEXT", help="what trains it")
    flags.deployment(report)


def _with_data_flags(verb: Parser) -> Parser:
    flags.data(verb)
    flags.config(verb)
    flags.settings(verb, [name for name in flags.ALL if name not in ("checkpoint_every", "group")])
    return verb
