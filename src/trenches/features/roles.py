"""Matches the names and patterns in the settings to the columns of the first header."""

import fnmatch
import itertools
import math
from collections.abc import Iterable, Sequence

from trenches import limits
from trenches.errors import DataError, SettingsError, listed, quoted, suggestion
from trenches.features.schema import KINDS, Column, Schema
from trenches.readers.block import Header, folded
from trenches.settings import Settings

_USUAL_LABELS = ("label", "click", "clicked")
ROLES = ("label", "weight", "time", "query")


def label_names(settings: Settings) -> frozenset[str]:
    if settings.label:
        return frozenset([folded(settings.label)])
    return frozenset(_USUAL_LABELS if settings.header else ["c0"])


def missing_column(header: Header, name: str, purpose: str) -> DataError:
    names = [each for each in header.names if each]
    return DataError(
        f"{header.source}: there is no column {quoted(name)}, {purpose}.{suggestion(name, names)} "
        f"Its columns are {listed(names)}."
    )


def plan_schema(header: Header, settings: Settings) -> Schema:
    """The schema, with no kinds yet but those that the settings give."""
    roles = _roles(header, settings)
    others = [name for name in header.names if name and name not in roles.values()]

    def named(setting: str, patterns: Iterable[str]) -> list[str]:
        return [name for each in patterns for name in matching(each, header, others, setting)]

    ignored = set(named("ignore", settings.ignore))
    kinds = _given_kinds(header, others, settings)
    crosses = {
        tuple(sorted(parts, key=folded))
        for cross in settings.cross
        for parts in _combinations([named("cross", [part]) for part in cross])
    }
    crossed = {name for cross in crosses for name in cross}
    for role, name in roles.items():
        if name in kinds or (role == "label" and name in crossed):
            raise SettingsError(f"{quoted(name)} is the {role} column, so it is not a feature.")
    features = set(others) - ignored
    names = sorted(features | crossed, key=folded)
    places = {name: place for place, name in enumerate(names)}
    for name in names:
        header.index(name)  # Refuses a name that two columns have.
    if len(crosses) > limits.CROSSES:
        raise _too_many_crosses()
    return Schema(
        label=roles["label"],
        weight=roles.get("weight"),
        time=roles.get("time"),
        query=roles.get("query"),
        columns=tuple(Column(name, kinds.get(name), None, name in features) for name in names),
        crosses=tuple(sorted(tuple(places[name] for name in cross) for cross in crosses)),
        ignored=tuple(name for name in others if name in ignored),
    )


def _too_many_crosses() -> SettingsError:
    return SettingsError(f"cross gives more than the limit of {limits.CROSSES:,} crosses.")


def _combinations(parts: list[list[str]]) -> Iterable[tuple[str, ...]]:
    if math.prod(map(len, parts)) > math.factorial(len(parts)) * limits.CROSSES:
        raise _too_many_crosses()
    return itertools.product(*parts)


def _roles(header: Header, settings: Settings) -> dict[str, str]:
    given = {role: getattr(settings, role) for role in ROLES}
    given["label"] = settings.label or _usual_label(header, settings)
    roles: dict[str, str] = {}
    for role, name in given.items():
        if name is not None:
            if name not in header:
                raise missing_column(header, name, f"which is given as the {role}")
            roles[role] = header.names[header.index(name)]
    for role, name in roles.items():
        if role != "label" and name == roles["label"]:
            raise SettingsError(f"{quoted(name)} cannot be both the label and the {role}.")
    return roles


def _usual_label(header: Header, settings: Settings) -> str:
    found = sorted(name for name in label_names(settings) if name in header)
    if len(found) > 1:
        raise DataError(
            f"{header.source}: {listed(found)} could each be the label. Choose with --label."
        )
    if not found:
        raise DataError(
            f"{header.source}: no column is called label, click or clicked. Name the label with "
            "--label, or say --no-header if the first row is data. "
            f"Its columns are {listed(header.names)}."
        )
    return found[0]


def matching(pattern: str, header: Header, candidates: Sequence[str], setting: str) -> list[str]:
    if pattern in header:
        return [name for name in header.names if folded(name) == folded(pattern)]
    found = [name for name in candidates if fnmatch.fnmatchcase(folded(name), folded(pattern))]
    if not found:
        raise missing_column(header, pattern, f"which {setting} names")
    return found


def _given_kinds(header: Header, candidates: Sequence[str], settings: Settings) -> dict[str, str]:
    by_name: dict[str, str] = {}
    by_pattern: dict[str, str] = {}
    given = [(pattern, kind) for kind in KINDS for pattern in getattr(settings, kind)]
    for pattern, kind in sorted(given, key=lambda each: each[0] not in header):
        kinds = by_name if pattern in header else by_pattern
        for name in matching(pattern, header, candidates, kind):
            if (kinds is by_name or name not in by_name) and kinds.setdefault(name, kind) != kind:
                raise SettingsError(f"{quoted(name)} is given as both {kinds[name]} and {kind}.")
    return by_pattern | by_name
