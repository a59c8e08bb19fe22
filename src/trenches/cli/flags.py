"""The flags that several commands share. Flags for settings are made from `DECLARED`."""

import argparse
from pathlib import Path
from typing import Any

from trenches.errors import SettingsError
from trenches.settings import declared, values
from trenches.settings.declared import DECLARED, flag
from trenches.stores.locations import Location, location

Parser = argparse.ArgumentParser

DATA = "files, folders or patterns, here or in s3:// or gs://; kafka://BROKER/TOPIC; or - for stdin"
TABLE = "CSV, Parquet or another format, by its extension"
READING = [name for name, field in DECLARED.items() if field.metadata["group"] == declared.READING]
ALL = [name for name in DECLARED if name not in ("variants", "explore")]
SCORING = [*READING, "threads", "progress_every"]
MEASURING = ["impressions", "negative_rate", "allow", *SCORING, "window"]


def file_or_object(name: str) -> Location:
    try:
        return location(name)
    except SettingsError as error:  # Else argparse would quote the name, and any secret in it.
        raise argparse.ArgumentTypeError(str(error)) from None


def local_file(name: str) -> Path:
    path = file_or_object(name)
    if not isinstance(path, Path):
        raise argparse.ArgumentTypeError("it is appended to, so it must be on a local disk")
    return path


def file(command: Parser, name: str, kind: str, meaning: str, **options: Any) -> None:
    command.add_argument(name, type=file_or_object, metavar=kind, help=meaning, **options)


def switch(command: Parser, name: str, meaning: str, **options: Any) -> None:
    command.add_argument(name, action="store_true", help=meaning, **options)


def repeated(command: Parser, name: str, kind: str, meaning: str, **options: Any) -> None:
    command.add_argument(name, action="append", default=[], metavar=kind, help=meaning, **options)


def model(command: Parser) -> None:
    file(command, "model", "MODEL", "a model file")


def data(command: Parser) -> None:
    command.add_argument("data", nargs="+", metavar="DATA", help=DATA)


def output(command: Parser, kind: str, meaning: str, required: bool = False) -> None:
    command.add_argument(
        "-o", "--output", type=file_or_object, metavar=kind, help=meaning, required=required
    )


def variant(command: Parser, default: str = "the first, or the blend") -> None:
    command.add_argument(
        "--variant", metavar="NAME", help=f"the variant to use, or best (default: {default})"
    )


def uncalibrated(command: Parser) -> None:
    command.add_argument(
        "--uncalibrated",
        dest="calibrated",
        action="store_false",
        help="do not apply the model's calibration",
    )


def result_files(command: Parser) -> None:
    file(command, "--metrics", "FILE", "write a table of the metrics, overall and for each slice")
    switch(command, "--parts", "list the figures of each variant of a blend")
    report(command)
    json(command)


def report(command: Parser) -> None:
    file(command, "--report", "FILE.html", "write a report to open in a browser")


def context(command: Parser) -> None:
    repeated(command, "--context", "COL=VALUE", "score every row as if it also held this value")


def keep(command: Parser, meaning: str = "columns to copy to the output") -> None:
    command.add_argument("--keep", action=Listed, default=[], metavar="COLS", help=meaning)


def json(command: Parser) -> None:
    switch(command, "--json", "print the result as JSON")


def checked(parse: values.Parser) -> values.Parser:
    def check(text: str) -> Any:
        try:
            return parse(text)
        except ValueError as expected:
            raise argparse.ArgumentTypeError(f"must be {expected}") from None

    return check


def duration(command: Parser, name: str, default: str, meaning: str) -> None:
    parse, meaning = checked(values.duration), f"{meaning} (default: {default})"
    command.add_argument(name, type=parse, default=default, metavar="TIME", help=meaning)


def whole(command: Parser, name: str, low: int, high: int = 2**53, **options: Any) -> None:
    options.setdefault("metavar", "N")
    command.add_argument(name, type=checked(values.whole(low, high)), **options)


def windows(command: Parser) -> None:
    duration(command, "--wait", "30m", "how long to wait for a click")
    command.add_argument(
        "--stages",
        type=checked(values.durations),
        default=(),
        metavar="TIMES",
        help="for outcomes that come late: cut the wait at these times, as in 1h,6h,1d,3d, and "
        "give a row for each stage as soon as it is over",
    )
    duration(
        command, "--remember", "24h", "how long to remember an impression's id, to notice repeats"
    )


def config(command: Parser) -> None:
    file(command, "--config", "FILE", "a TOML file of settings; flags override it")


class Listed(argparse.Action):
    """A flag that takes comma-separated items. Repeating it adds more."""

    def __call__(self, _: Parser, args: argparse.Namespace, text: Any, __: Any = None) -> None:
        items = [item.strip() for item in text.split(",") if item.strip()]
        setattr(args, self.dest, [*getattr(args, self.dest, []), *items])


def settings(command: Parser, names: list[str]) -> None:
    groups: dict[str, Any] = {}
    for name in names:
        field = DECLARED[name]
        title, meaning = field.metadata["group"].lower(), field.metadata["meaning"]
        options: dict[str, Any] = {"default": argparse.SUPPRESS}
        if isinstance(field.default, bool) or name == "skip_bad_rows":
            options["action"] = argparse.BooleanOptionalAction
        elif isinstance(field.default, tuple):
            options["action"] = Listed
            options["metavar"] = "A,B" if name in ("missing", "calendar", "allow") else "COLS"
        else:
            options["metavar"] = "FILE" if name == "kafka_config" else "X"
            meaning += "" if field.default is None else f" (default: {field.default})"
        groups[title] = groups.get(title) or command.add_argument_group(title)
        groups[title].add_argument(flag(name), help=meaning.replace("%", "%%"), **options)
        if name == "quotes":  # It takes a value, so argparse makes no negative form of it.
            groups[title].add_argument(
                "--no-quotes",
                dest=name,
                action="store_false",
                default=argparse.SUPPRESS,
                help="quotes are ordinary characters",
            )


def registry(command: Parser) -> None:
    command.add_argument(
        "--registry",
        metavar="URL",
        help="the signal registry: a file or a database (default: $TRENCHES_REGISTRY)",
    )


def deployment(command: Parser) -> None:
    command.add_argument("--platform", metavar="P", help="for the registry: where the model runs")
    command.add_argument("--domain", metavar="D", help="for the registry: what the model is for")
    switch(command, "--production", "refuse signals that the registry has not approved")
