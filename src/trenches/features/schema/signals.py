"""Which of a schema's signals a variant uses."""

import fnmatch
import itertools
from collections.abc import Sequence

import numpy as np

from trenches.errors import SettingsError, listed, quoted, suggestion
from trenches.features.schema import roles
from trenches.features.schema.colons import rejoined
from trenches.features.schema.schema import INTERCEPT_SIGNAL, OTHER_NAMESPACES, Schema
from trenches.keys.column_names import normal_name
from trenches.settings import Settings


def used_signals(schema: Schema, settings: Settings) -> np.ndarray:
    """Return whether `without` keeps each signal. Dropping a column drops its crosses too."""
    used = np.ones(len(schema.signal_names), bool)
    used[INTERCEPT_SIGNAL] = settings.intercept
    first_cross = 1 + len(schema.columns)
    for pattern in settings.without:
        if columns := places_of(pattern, schema):
            crosses = [not columns.isdisjoint(cross) for cross in schema.crosses]
            used[[place + 1 for place in columns]] = False
        else:
            named = crosses_named(pattern, schema)
            crosses = [cross in named for cross in schema.crosses]
            if not any(crosses) and not _may_match_later(pattern, schema):
                names = schema.signal_names[1:]
                raise SettingsError(
                    f"without names {quoted(pattern)}, which is none of the model's columns or "
                    f"crosses.{suggestion(pattern, names)} They are {listed(names)}."
                )
        used[first_cross:] &= ~np.array(crosses, bool)
    return used


def field_seeds(schema: Schema, settings: Settings) -> np.ndarray:
    """Return the seed of each signal that interacts under some settings, and 0 for any other."""
    seeds, used = np.zeros(len(schema.signal_names), np.uint64), used_signals(schema, settings)
    for pattern in settings.fields or ["*"]:
        places = places_of(pattern, schema)
        if not places and not (schema.is_open or schema.sparse):
            names = [column.title for column in schema.columns]
            raise SettingsError(
                f"fields names {quoted(pattern)}, which is none of the model's columns."
                f"{suggestion(pattern, names)} They are {listed(names)}."
            )
        for place in places:
            column = schema.columns[place]
            is_named = not (schema.sparse and column.name == OTHER_NAMESPACES)
            seeds[place + 1] = (
                column.seed if used[place + 1] and column.is_feature and is_named else 0
            )
    seeds[[schema.position_signal, schema.stage_signal]] = 0
    return seeds


def unused_columns(schema: Schema, variants: list[Settings]) -> set[str]:
    """Return the names of the columns that a row to be scored need not have."""
    used = np.any([used_signals(schema, each) for each in variants], axis=0)
    used[[schema.position_signal, schema.stage_signal]] = False
    return {column.name for signal, column in enumerate(schema.columns, 1) if not used[signal]}


def places_of(pattern: str, schema: Schema) -> set[int]:
    """Return the positions of the columns that match a name or a pattern."""
    normalised = str.strip if schema.sparse else normal_name
    names, pattern = [normalised(column.title) for column in schema.columns], normalised(pattern)
    if pattern in names:
        return {names.index(pattern)}
    return {place for place, name in enumerate(names) if fnmatch.fnmatchcase(name, pattern)}


def crosses_named(pattern: str | Sequence[str], schema: Schema) -> set[tuple[int, ...]]:
    """Return the crosses that match a pattern such as `country:ad`, or its parts."""
    patterns = pattern.split(":") if isinstance(pattern, str) else pattern
    patterns = rejoined(patterns, lambda part: bool(places_of(part, schema)))
    parts = [places_of(part, schema) for part in patterns]
    return {cross for cross in schema.crosses if _is_made_of(cross, parts)}


def _is_made_of(cross: tuple[int, ...], parts: list[set[int]]) -> bool:
    return len(cross) == len(parts) and any(
        all(place in part for place, part in zip(order, parts, strict=True))
        for order in itertools.permutations(cross)
    )


def _may_match_later(pattern: str, schema: Schema) -> bool:
    return bool(schema.is_open or schema.sparse) and roles.is_pattern(pattern)
