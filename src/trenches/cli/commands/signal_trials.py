"""The verbs of `trenches signals` that read a log or a configuration, with the registry unlocked."""

import argparse
import json
from typing import Any

from trenches.cli.answers import Answer, as_table
from trenches.cli.common import check_outputs, chosen_settings, command_sources
from trenches.cli.messages import show_message
from trenches.errors import TrenchesError, listed
from trenches.jobs.context import JobContext
from trenches.notices import Notices
from trenches.output.contents import SETTINGS, check_content
from trenches.output.files import replacing
from trenches.output.formats import check_name
from trenches.output.terminal import printable
from trenches.report.wording import percent
from trenches.settings import Settings
from trenches.signals import checking, scanning, trials
from trenches.signals.database import Database
from trenches.signals.index import APPROVED, PROPOSED, Consumer, Index
from trenches.signals.registry import opened
from trenches.state.state import State

Args = argparse.Namespace


def _index(database: Database) -> Index:
    with opened(database) as registry:
        return registry.index


def scan(database: Database, args: Args) -> Answer:
    settings = Settings.new(chosen_settings(args))
    scans = scanning.scan(
        JobContext(State.new(settings), command_sources(args, []), settings, Notices(show_message))
    )
    with opened(database, True, args.who) as registry:
        lines = scanning.annotate(registry, scans)
    shown = [
        line
        | {
            "coverage": f"{line['coverage']:.1%}",
            "changes": ["proposed", *line["changes"]] if line["new"] else line["changes"],
        }
        for line in lines
    ]
    columns = ["signal", "kind", "coverage", "cardinality", "changes"]
    return Answer({"signals": lines}, as_table(shown, columns, "It has no features."))


def vet(database: Database, args: Args) -> Answer:
    version = _index(database).find(args.signal)
    found = trials.vet(
        trials.Trials(command_sources(args, []), chosen_settings(args), Notices(show_message)),
        version,
    )
    low, high = (percent(found[f"log_loss_change_{end}"]) for end in ("low", "high"))
    change = f"LogLoss {percent(found['log_loss_change'])} ({low} to {high})"
    lines = [f"{version.title}: {found['verdict']}. With it, {change}.", *found["leaks"]]
    if args.approve:
        with opened(database, True, args.who) as registry:
            version = registry.index.find(version.title)
            if found["verdict"] == trials.GAIN and version.status == PROPOSED:
                registry.set_status(version, APPROVED, args.reason or f"Vetted: {change}.")
        lines.append(f"It is {version.status}.")
    is_refused = args.approve and (found["verdict"] != trials.GAIN or version.status != APPROVED)
    return Answer(found | {"status": version.status}, "\n".join(map(printable, lines)), is_refused)


def select(database: Database, args: Args) -> Answer:
    check_outputs([args.output], [args.config])
    if args.output:
        check_name(args.output, SETTINGS, "toml")
        check_content(args.output, SETTINGS)
    index, notices = _index(database), Notices(show_message)
    tried = trials.Trials(command_sources(args, [args.output]), chosen_settings(args), notices)
    found = {
        column: index.in_column(column, args.platform, args.domain) for column in tried.features
    }
    approved = {
        c: v
        for c, v in found.items()
        if v and v.status == APPROVED and not v.unavailable_in(args.platform, args.domain)
    }
    if not approved:
        raise TrenchesError("None of the log's columns carries an approved signal.")
    chosen, leaking = trials.select(tried, list(approved.values()), notices)
    if leaking:
        notices.warn(f"Left out, as they seem to leak the label: {listed(sorted(leaking))}.")
    notices.note(f"Chose {len(chosen)} of {len(approved)} signals in {tried.passes} passes.")
    settings = trials.configuration(tried, chosen)
    text = "\n".join(f"{name} = {_as_toml(value)}" for name, value in settings.items())
    if args.output:
        with replacing(args.output) as file:
            file.write(f"{text}\n".encode())
    facts = {"signals": [approved[column].title for column in sorted(chosen)], "settings": settings}
    return Answer(
        facts | {"passes": tried.passes}, printable(f"Wrote {args.output}") if args.output else text
    )


def _as_toml(value: Any) -> str:
    """Return a value as TOML. That is its JSON, with unprintable characters escaped."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in text)


def check(database: Database, args: Args) -> Answer:
    index, given = _index(database), chosen_settings(args)
    user = Consumer("", platform=args.platform, domain=args.domain, production=args.production)
    if args.data:
        schema = trials.Trials(command_sources(args, []), given, Notices()).schema
        found = checking.checked(index, checking.columns_used(schema, Settings.new(given)), user)
    else:
        found = checking.checked(index, checking.columns_named(Settings.new(given), index), user)
        show_message(
            "note", "Columns that it does not name are features too: give --data to check those."
        )
    lines = [f"error: {text}" for text in found.errors]
    lines += [f"warning: {text}" for text in found.warnings]
    lines.append(f"Checked {', '.join(found.signals) or 'no signal'}.")
    return Answer(
        vars(found) | {"ok": not found.errors}, "\n".join(map(printable, lines)), bool(found.errors)
    )
