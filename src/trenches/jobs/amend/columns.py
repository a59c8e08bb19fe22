"""Works out the column settings and the schema that an amendment asks for."""

import dataclasses
import fnmatch
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from trenches.errors import SettingsError, quoted
from trenches.features.cells import calendar
from trenches.features.schema import namespaces, roles
from trenches.features.schema.schema import (
    CATEGORICAL,
    KINDS,
    LISTS,
    NUMERIC,
    OTHER_NAMESPACES,
    ROLES,
    WEIGHTED_ITEMS,
    Schema,
)
from trenches.features.schema.signals import crosses_named, places_of
from trenches.keys.column_names import normal_name
from trenches.readers.block import Header
from trenches.settings import Settings

LISTED = ("slice", "ignore", *KINDS, "cross")
"""Under an amendment, what is given of these adds to what is stored."""


class ColumnChanges:
    def __init__(
        self, old: Schema, stored: Settings, given: Mapping[str, Any], seen: Collection[str]
    ) -> None:
        """`seen` are the columns or namespaces that the model has features of."""
        self._old, self._stored, self._given, self._seen = old, stored, given, seen
        self.dropped: set[str] = set()
        """The columns, as `Schema.signal_parts` names them."""
        derived = map(calendar.column_name, given.get("calendar", ()))
        self.known = [*self._columns, *seen, *old.known_names, *derived]
        named = [(name, kind) for kind in KINDS for name in given.get(kind, ())]
        named += [(part, "cross") for cross in given.get("cross", ()) for part in cross]
        self.unknown = {name: setting for name, setting in named if not self._is_known(name)}
        """The setting of each name that the model has never heard of."""
        self._dropped_crosses: set[tuple[int, ...]] = set()
        self._roles = {role: given[role] for role in ROLES if role in given}
        self._ignored = [*stored.ignore]
        for pattern in given.get("ignore", ()):
            self._ignore(pattern)
        for role, name in self._roles.items():
            self._give_role(role, name)
        self._revived = self._named_again()

    def _plain(self, name: str) -> str:
        return namespaces.exact_name(name) if self._old.sparse else normal_name(name)

    def _matching(self, pattern: str, names: Iterable[str]) -> set[str]:
        wanted, names = self._plain(pattern), set(names) - {OTHER_NAMESPACES}
        return {wanted} if wanted in names else {n for n in names if fnmatch.fnmatchcase(n, wanted)}

    @property
    def _columns(self) -> list[str]:
        return [parts[0] for parts in self._old.signal_parts if len(parts) == 1]

    def _ignore(self, pattern: str) -> None:
        old, columns = self._old, self._matching(pattern, [*self._columns, *self._seen])
        parts = pattern.split(":")
        if not columns and len(parts) > 1 and all(self._is_known(part) for part in parts):
            self._dropped_crosses |= crosses_named(pattern, old)
            return
        for role, name in old.roles.items():
            if normal_name(name) == normal_name(pattern) and role not in self._roles:
                if role == "label":
                    raise SettingsError(f"{quoted(name)} is the label, so it cannot be dropped.")
                self._roles[role] = None
        if not columns and not self._is_known(pattern):
            self.unknown[pattern] = "ignore"
        if old.sparse and not roles.is_pattern(pattern):
            columns.add(self._plain(pattern))
        self.dropped |= columns
        self._ignored.append(pattern)

    def _is_known(self, pattern: str) -> bool:
        is_struct = not self._old.sparse and any(roles.matches(pattern, n) for n in self.known)
        is_stored = pattern in self._stored.signal_patterns
        return is_stored or is_struct or bool(self._matching(pattern, self.known))

    def _give_role(self, role: str, name: str | None) -> None:
        """A feature that is given a role is dropped, and a column that loses its role is ignored."""
        before = getattr(self._old, role)
        if name and not self._old.sparse:
            self.dropped |= {normal_name(name)} & set(self._columns)
        if before and normal_name(before) != normal_name(name or "") and not self._old.sparse:
            self._ignored.append(before)

    def _named_again(self) -> set[str]:
        """Return the ignored columns that are given a kind by name, and so become features."""
        named = {normal_name(name) for kind in KINDS for name in self._given.get(kind, ())}
        still = self._given.get("ignore", ())
        return {
            name
            for name in named & set(map(normal_name, self._old.ignored))
            if not any(self._matching(pattern, [name]) for pattern in still)
        }

    def settings(self) -> dict[str, Any]:
        """Return the new values of the column settings."""
        self._check_kinds()
        stored, gone = self._stored, self.dropped | self._revived
        found: dict[str, list[Any]] = {"ignore": [], "cross": self._crosses()}
        for name in "slice", *KINDS:
            found[name] = [each for each in getattr(stored, name) if self._plain(each) not in gone]
        for pattern in self._ignored:
            matched = self._matching(pattern, map(normal_name, self._old.ignored))
            found["ignore"] += (
                sorted(matched - self._revived) if matched & self._revived else [pattern]
            )
        for name in "slice", *KINDS, "cross":
            found[name] += self._given.get(name, ())
        changes: dict[str, Any] = {name: tuple(dict.fromkeys(own)) for name, own in found.items()}
        if stored.calibrate_by and self._plain(stored.calibrate_by) in self.dropped:
            changes["calibrate_by"] = self._given.get("calibrate_by")
        return changes | self._roles

    def _check_kinds(self) -> None:
        for kind in KINDS:
            for pattern in set(self._given.get(kind, ())) - set(getattr(self._stored, kind)):
                for place in places_of(pattern, self._old):
                    column = self._old.columns[place]
                    is_same = column.kind == kind or (column.holds, kind) in (
                        (LISTS, CATEGORICAL),
                        (WEIGHTED_ITEMS, NUMERIC),
                    )
                    if column.holds and not is_same and not self._old.sparse:
                        raise SettingsError(
                            f"Column {quoted(column.name)} was learned as {column.kind}, and its "
                            f"features mean nothing as {kind}. Drop it with --amend --ignore "
                            f"{quoted(column.name)}, then add it again with --amend --{kind}."
                        )

    def _crosses(self) -> list[tuple[str, ...]]:
        """Return the stored crosses that stay. A pattern that loses any is spelled out."""
        old, names, found = self._old, self._columns, list[tuple[str, ...]]()
        for parts in self._stored.cross:
            own = crosses_named(parts, old)
            kept = [
                cross
                for cross in sorted(own - self._dropped_crosses)
                if self.dropped.isdisjoint(names[place] for place in cross)
            ]
            spelled = [tuple(old.columns[place].title for place in cross) for cross in kept]
            found += [parts] if len(kept) == len(own) else spelled
        return found

    def still_named(self, patterns: Iterable[str], schema: Schema) -> tuple[str, ...]:
        """Return a variant's `without` or `fields`, less what matched only dropped signals."""

        def matches(pattern: str, own: Schema) -> bool:
            return bool(places_of(pattern, own) or crosses_named(pattern, own))

        return tuple(p for p in patterns if matches(p, schema) or not matches(p, self._old))

    def schema(self, settings: Settings) -> Schema:
        old = self._old
        if old.sparse:
            header = Header(filter(None, [settings.query]), "The model's input", sparse=old.sparse)
            seen = {*self._columns, *self._seen} - {OTHER_NAMESPACES}
            return namespaces.plan_schema(header, settings, seen)
        label = self._roles.get("label") or old.label
        known = dataclasses.replace(old, label=label, ignored=(*old.ignored, old.label))
        derived = Header(map(calendar.column_name, settings.calendar), "The model")
        return roles.extended(known, derived, settings)


def added_signals(old: Schema, new: Schema) -> list[str]:
    """Return a phrase for each column and cross that only the new schema has."""
    return [f"added {each}" for each in _only_in(new, old)]


def dropped_signals(old: Schema, new: Schema) -> list[str]:
    return [f"dropped {each}" for each in _only_in(old, new)]


def _only_in(schema: Schema, other: Schema) -> list[str]:
    def features(own: Schema) -> dict[tuple[str, ...], str]:
        is_feature = [False, *(c.is_feature for c in own.columns), *[True] * len(own.crosses)]
        signals = zip(own.signal_parts, own.signal_names, is_feature, strict=True)
        return {p: name for p, name, is_in in signals if is_in and (len(p) > 1 or not own.sparse)}

    others = features(other)
    return [
        f"{'column' if len(parts) == 1 else 'cross'} {quoted(name)}"
        for parts, name in features(schema).items()
        if parts not in others
    ]
