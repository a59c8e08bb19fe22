"""trenches signals. Each verb returns what to print, as JSON and for people."""

import argparse
import dataclasses
import json
from collections.abc import Callable
from typing import Any

from trenches.cli.answers import Answer, as_table
from trenches.cli.messages import show_message
from trenches.errors import SettingsError, TrenchesError, missing_extra, quoted
from trenches.output.terminal import printable
from trenches.process import FAILED
from trenches.settings.config_file import read_toml
from trenches.signals.index import APPROVED, DEPRECATED, RETIRED, Consumer, Version, split_title

with missing_extra("signals"):
    from trenches.signals import applying
    from trenches.signals.checking import Check
    from trenches.signals.database import Database
    from trenches.signals.registry import Registry, opened

Args = argparse.Namespace
_STATUS_AFTER = {"approve": APPROVED, "deprecate": DEPRECATED, "retire": RETIRED}
_LISTED = ["signal", "status", "column", "kind", "owner", "platforms", "domains"]


def run(args: Args) -> int:
    database = Database(args.registry, may_create=args.verb in ("add", "apply", "scan"))
    if args.verb in _VERBS:
        writes = args.verb in ("add", "apply", "report", *_STATUS_AFTER)
        with opened(database, writes, args.who) as registry:
            answer = _VERBS[args.verb](registry, args)
    else:
        from trenches.cli.commands import signal_trials

        answer = getattr(signal_trials, args.verb)(database, args)
    print(json.dumps(answer.facts, allow_nan=False) if args.json else answer.text)
    return FAILED if answer.has_failed else 0


def _facts(version: Version) -> dict[str, Any]:
    return {"signal": version.title, **vars(version)}


def _add(registry: Registry, args: Args) -> Answer:
    fields = "column", "kind", "owner", "description", "platforms", "domains"
    given = {name: vars(args)[name] for name in fields if vars(args).get(name) is not None}
    version = registry.add(args.signal, args.reason, **given)
    return Answer(_facts(version), printable(f"{version.title} is proposed."))


def _set_status(registry: Registry, args: Args) -> Answer:
    version = registry.index.find(args.signal)
    has_changed = registry.set_status(version, _STATUS_AFTER[args.verb], args.reason)
    status = version.status if has_changed else f"already {version.status}"
    return Answer(_facts(version), printable(f"{version.title} is {status}."))


def _list(registry: Registry, args: Args) -> Answer:
    index = registry.index
    rows = list(map(_facts, index.unused() if args.verb == "unused" else index.versions()))
    return Answer({"signals": rows}, as_table(rows, _LISTED, "There are none."))


def _show(registry: Registry, args: Args) -> Answer:
    version = registry.index.find(args.signal)
    history = registry.history(version)
    users = [each.name for each in registry.index.users(version)]
    facts = _facts(version) | {"consumers": users}
    shown = [
        {"field": name, "value": value}
        for name, value in (facts | (version.scan or {})).items()
        if value and name not in ("name", "version", "scan")
    ]
    fields = as_table(shown, ["field", "value"], "")
    tables = fields, as_table(history, ["when", "status", "who", "why"], "")
    return Answer(facts | {"history": history}, "\n\n".join(tables))


def _apply(registry: Registry, args: Args) -> Answer:
    changes = read_toml(args.file, lambda document: applying.apply(registry, document, args.reason))
    return Answer(
        {"changes": changes}, "\n".join(map(printable, changes)) or "Nothing has changed."
    )


def _consumers(registry: Registry, args: Args) -> Answer:
    index, (name, number) = registry.index, split_title(args.signal)
    version = index.find(args.signal)
    rows = [{"signal": version.title, **vars(user)} for user in index.users(version)]
    others = [v for v in index.versions() if v.name == version.name and v != version]
    older = [v.title for v in others if index.users(v)]
    if older and number is None:
        show_message(
            "note", f"{quoted(name)} means {version.title}. Also in use: {', '.join(older)}."
        )
    columns = ["name", "signal", "system", "platform", "domain", "production"]
    return Answer(
        {"consumers": rows, "also_in_use": older}, as_table(rows, columns, "There are none.")
    )


def _alerts(registry: Registry, _: Args) -> Answer:
    rows = list(registry.index.alerts())
    text = as_table(rows, ["model", "signal", "status", "successor"], "There are none.")
    return Answer({"alerts": rows}, text, has_failed=bool(rows))


def _report(registry: Registry, args: Args) -> Answer:
    index, check = registry.index, Check()
    if args.retired == bool(args.uses):
        raise SettingsError("Give either --uses SIGNALS or --retired.")
    if args.retired and args.name not in index.consumers:
        raise TrenchesError(f"There is no model {quoted(args.name)}.")
    user = Consumer(
        args.name, args.system, args.platform, args.domain, args.production, signals=check.signals
    )
    for title in args.uses:
        check.add(index, index.find(title), user)
    check.raise_errors()
    for text in check.warnings:
        show_message("warning", text)
    if args.retired:
        user = dataclasses.replace(index.consumers[args.name], active=False)
    registry.record(user)
    state = f"uses {', '.join(user.signals)}" if user.active else "is retired"
    return Answer(vars(user), printable(f"{user.name} {state}."))


_VERBS: dict[str, Callable[[Registry, Args], Answer]] = {
    "add": _add,
    "list": _list,
    "unused": _list,
    "show": _show,
    "apply": _apply,
    "consumers": _consumers,
    "alerts": _alerts,
    "report": _report,
    **dict.fromkeys(_STATUS_AFTER, _set_status),
}
