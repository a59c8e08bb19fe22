"""Matches the names and patterns in the settings to the columns of the first header."""

import dataclasses
import fnmatch
import itertools
import math
import re
import shlex
from collections.abc import Callable, Collection, Sequence

from trenches import limits
from trenches.errors import DataError, SettingsError, listed, quoted, suggestion
from trenches.features.schema.colons import rejoined
from trenches.features.schema.schema import (
    BUCKET,
    KINDS,
    LATEST_READING,
    ROLES,
    WHOLE_NUMBERS,
    Column,
    Schema,
)
from trenches.keys.column_names import normal_name
from trenches.readers.block import Header
from trenches.settings import Settings

LIKE_IMPRESSIONS = r"impr|imps|views|shown"
_USUAL_LABELS = ("label", "click", "clicked")
# What pandas calls a column that has no name in its file.
_UNNAMED = re.compile(r"Unnamed: \d+(\.\d+)?")
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")


def label_names(settings: Settings) -> frozenset[str]:
    if settings.label:
        return frozenset([normal_name(settings.label)])
    usual = [*_USUAL_LABELS, "clicks"] if settings.impressions else _USUAL_LABELS
    return frozenset(usual if settings.header else ["c0"])


def missing_column(header: Header, name: str, purpose: str) -> DataError:
    names = [each for each in header.names if each]
    return DataError(
        f"{header.source}: there is no column {quoted(name)}, {purpose}.{suggestion(name, names)} "
        f"Its columns are {listed(names)}.{_hint_of_no_header(header, name)}"
    )


def _hint_of_no_header(header: Header, name: str) -> str:
    if header.is_open or header.sparse or "c0" in header:
        return ""
    if re.fullmatch(r"c\d+", name):
        return " If the first row is data, say --no-header."
    if any(map(_NUMBER.fullmatch, header.names)):
        return (
            " The first row looks like data. Add a header: with --no-header, columns are called "
            "c0, c1, ..."
        )
    return ""


def is_pattern(name: str) -> bool:
    return any(character in name for character in "*?[")


def matches(pattern: str, name: str) -> bool:
    """Return whether a name or pattern in a setting means a column, or the struct that it is in."""
    pattern, name = normal_name(pattern), normal_name(name)
    return name == pattern or name.startswith(f"{pattern}.") or fnmatch.fnmatchcase(name, pattern)


def given_names(settings: Settings) -> list[str]:
    """Return `signal_patterns` without the pattern that stands for `fields` when it is not given."""
    members = settings.of_members.values()
    is_implied = any(each.interactions and not each.fields for each in members)
    parts = [part for cross in settings.cross for part in cross]
    is_given = "*" in [*parts, *(name for kind in KINDS for name in getattr(settings, kind))]
    return [each for each in settings.signal_patterns if each != "*" or is_given or not is_implied]


def is_named(name: str, settings: Settings) -> bool:
    return any(matches(pattern, name) for pattern in given_names(settings))


def plan_schema(
    header: Header,
    settings: Settings,
    labelled: bool = True,
    left_out: Collection[str] = (),
    found_time: str | None = None,
) -> Schema:
    """Return the schema for a header. Only the kinds that the settings give are filled in.

    The columns `left_out` and the `found_time` stay so, unless the settings say otherwise.
    """
    roles = _roles(header, settings, labelled)
    if any(":" in name for name in header.names):
        given = tuple(rejoined(cross, header.__contains__) for cross in settings.cross)
        settings = dataclasses.replace(settings, cross=given)
    if header.is_open:
        awaited = {normal_name(name): name for name in absent_names(header, settings)}
        names = [*header.names, *awaited.values()]
        header = Header(names, header.source, is_open=True, parents=header.parents)
    additive = _additive_roles(header, settings, roles)
    taken = [*roles.values(), *additive.values()]
    others = [name for name in header.plain_names if name not in taken]
    ignored = {
        name for each in settings.ignore for name in matching(each, header, others, "ignore")
    }
    kinds = _given_kinds(header, others, settings)
    unwanted = {*left_out, *filter(_UNNAMED.fullmatch, others)}
    ignored |= unwanted.intersection(others).difference(kinds)
    if found_time in others and found_time not in {*ignored, *kinds} and not settings.time:
        roles["time"] = others.pop(others.index(found_time))
    parts = {
        part: matching(part, header, others, "cross") for cross in settings.cross for part in cross
    }
    crossed = {name for names in parts.values() for name in names}
    for role, name in roles.items():
        if name in kinds or (role == "label" and name in crossed):
            raise SettingsError(f"{quoted(name)} is the {role} column, so it is not a feature.")

    for role, name in additive.items():
        if name in {*kinds, *crossed, *ignored}:
            raise SettingsError(
                f"{quoted(name)} is the {role} column, so it cannot be given a kind, crossed or ignored."
            )

    features = set(others) - ignored | set(additive.values())
    names = sorted(features | crossed, key=normal_name)
    places = {name: place for place, name in enumerate(names)}
    for name in names:
        header.index(name)  # Refuses a name that two columns have.
        if len(name.encode(errors="replace")) > limits.NAME_BYTES:
            raise DataError(
                f"{header.source}: the name of column {quoted(name)} is longer than the limit of "
                f"{limits.NAME_BYTES} bytes. Rename it, or leave it out with --ignore."
            )
    columns = [Column(name, kinds.get(name), None, name in features) for name in names]
    for name in additive.values():
        columns[places[name]] = Column(name, BUCKET, edges=WHOLE_NUMBERS)
    crosses = set(crosses_of(settings, lambda part: [places[name] for name in parts[part]]))
    if stage := additive.get("stage"):
        own = features - set(additive.values())
        crosses |= {tuple(sorted([places[stage], places[name]])) for name in own}
    return Schema(
        label=roles.get("label", ""),
        weight=roles.get("weight"),
        time=roles.get("time"),
        query=roles.get("query"),
        columns=tuple(columns),
        crosses=tuple(sorted(crosses)),
        ignored=tuple(name for name in others if name in ignored),
        is_open=header.is_open,
        impressions=roles.get("impressions"),
        reading=LATEST_READING,
        position=additive.get("position"),
        stage=additive.get("stage"),
    )


def _additive_roles(header: Header, settings: Settings, roles: dict[str, str]) -> dict[str, str]:
    """Return the names of the position and the stage, which are features too."""
    found: dict[str, str] = {}
    for role, given in ("position", settings.position), ("stage", settings.stage):
        if given and given not in header:
            raise missing_column(header, given, f"which is given as the {role}")
        if given:
            name = header.names[header.index(given)]
            for other, taken in (roles | found).items():
                if taken == name:
                    raise SettingsError(
                        f"{quoted(name)} cannot be both the {other} and the {role}."
                    )
            found[role] = name
    return found


def absent_names(header: Header, settings: Settings) -> list[str]:
    pieces = {normal_name(piece) for name in header.names for piece in name.split(":")}
    absent = [n for n in settings.signal_patterns if n not in header and not is_pattern(n)]
    return [name for name in absent if normal_name(name) not in pieces]


def extended(known: Schema, header: Header, settings: Settings) -> Schema:
    """Return the schema under the settings, with the header's new columns added."""
    kept = {column.name: column for column in known.columns}
    old = dict.fromkeys([*known.roles.values(), *known.ignored, *kept])
    new = [name for name in header.plain_names if normal_name(name) not in known.known_names]
    planned = plan_schema(
        Header(filter(None, [*old, *new]), header.source, is_open=True),
        dataclasses.replace(settings, label=known.label or settings.label),
        labelled=False,
        left_out=known.ignored,
        found_time=known.time,
    )
    columns = tuple(
        dataclasses.replace(kept[c.name], is_feature=c.is_feature)
        if c.name in kept and kept[c.name].holds
        else c
        for c in planned.columns
    )
    return dataclasses.replace(
        planned, columns=columns, is_open=known.is_open, reading=known.reading
    )


def crosses_of(
    settings: Settings, places_of: Callable[[str], list[int]]
) -> tuple[tuple[int, ...], ...]:
    crosses: set[tuple[int, ...]] = set()
    for cross in settings.cross:
        if len(cross) > 3:
            raise SettingsError(
                f"a cross has two or three columns, unlike {quoted(':'.join(cross))}."
            )
        parts = [places_of(part) for part in cross]
        is_huge = math.prod(map(len, parts)) > math.factorial(len(parts)) * limits.CROSSES
        if not is_huge:
            crosses.update(tuple(sorted(each)) for each in itertools.product(*parts))
        if is_huge or len(crosses) > limits.CROSSES:
            raise SettingsError(f"cross gives more than the limit of {limits.CROSSES:,} crosses.")
    return tuple(sorted(crosses))


def _roles(header: Header, settings: Settings, labelled: bool) -> dict[str, str]:
    given = {role: getattr(settings, role) for role in ROLES}
    if labelled or any(name in header for name in label_names(settings)):
        given["label"] = label_in(header, settings)
    roles: dict[str, str] = {}
    for role, name in given.items():
        if name is not None:
            if name not in header and labelled:
                raise missing_column(header, name, f"which is given as the {role}")
            roles[role] = header.names[header.index(name)] if name in header else name
    for role, name in roles.items():
        if role != "label" and name == roles.get("label"):
            raise SettingsError(f"{quoted(name)} cannot be both the label and the {role}.")
    return roles


def label_in(header: Header, settings: Settings) -> str:
    if settings.label:
        return settings.label
    found = sorted(name for name in label_names(settings) if name in header)
    if len(found) > 1:
        raise DataError(
            f"{header.source}: {listed(found)} could each be the label. Choose with --label."
        )
    if not found:
        raise DataError(
            f"{header.source}: no column is called label, click or clicked. Name the label with "
            "--label, or say --no-header if the first row is data. "
            f"{_hint_of_counts(header)}"
            f"Its columns are {listed(header.names)}."
        )
    return header.names[header.index(found[0])]


def check_single_impressions(header: Header, column: str, suspects: Sequence[str]) -> None:
    """Refuse an input without the impressions `column` if one of the `suspects` may have its counts."""
    if suspects:
        raise DataError(
            f"{missing_column(header, column, 'which counts the impressions')} If one of "
            f"{listed(suspects)} holds the counts, call it {quoted(column)}. If each row is one "
            f"impression, add a column {quoted(column)} of 1s."
        )


def _hint_of_counts(header: Header) -> str:
    shown, clicks = (
        next((shlex.quote(name) for name in header.names if re.search(word, name, re.I)), "COLUMN")
        for word in (LIKE_IMPRESSIONS, r"click|clk")
    )
    if shown == clicks or not (shown + clicks).isprintable():
        shown = clicks = "COLUMN"
    return (
        f"If each row counts clicks and impressions, say --label {clicks} --impressions {shown}. "
    )


def matching(pattern: str, header: Header, candidates: Sequence[str], setting: str) -> list[str]:
    is_parent = normal_name(pattern) in map(normal_name, header.parents)
    if is_parent and setting != "keep":
        return header.parts_of(pattern)
    if pattern in header:
        return [name for name in header.names if normal_name(name) == normal_name(pattern)]
    found = [
        name for name in candidates if fnmatch.fnmatchcase(normal_name(name), normal_name(pattern))
    ]
    if not found and not header.is_open:
        # Any column that a job reads beside the features comes as one to keep.
        why = "which is asked for" if setting == "keep" else f"which {setting} names"
        raise missing_column(header, pattern, why)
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
