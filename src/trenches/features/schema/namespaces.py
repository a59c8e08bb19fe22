"""The schema of sparse rows: the namespaces that the settings name, and one signal for the rest."""

import fnmatch
import unicodedata
from collections.abc import Collection

from trenches.errors import SettingsError
from trenches.features.schema import roles, schema
from trenches.features.schema.schema import Column, Schema
from trenches.readers.block import Header
from trenches.settings import Settings


def plan_schema(header: Header, settings: Settings, seen: Collection[str] = ()) -> Schema:
    """Return the schema of sparse rows. Patterns are matched against the namespaces `seen`."""
    for name in "weight", "impressions", "time", "position", "stage", *schema.KINDS:
        if getattr(settings, name):
            raise SettingsError(
                f"{header.source} is {header.sparse}, whose rows list their own features and "
                f"values, so {name} does not apply."
            )
    if settings.query and settings.query not in header:
        raise roles.missing_column(header, settings.query, "which is given as the query")

    def named(pattern: str) -> list[str]:
        if not roles.is_pattern(pattern):
            return [exact_name(pattern)]
        return [name for name in seen if name == pattern or fnmatch.fnmatchcase(name, pattern)]

    ignored = {name for pattern in settings.ignore for name in named(pattern)}
    names = sorted({name for pattern in settings.signal_patterns for name in named(pattern)})
    places = {name: place for place, name in enumerate(names)}
    crosses = roles.crosses_of(settings, lambda part: [places[name] for name in named(part)])
    columns = [
        Column(name, schema.NAMESPACE, schema.TEXT, name not in ignored)
        for name in [*names, schema.OTHER_NAMESPACES]
    ]
    return Schema("", None, None, settings.query, tuple(columns), crosses, (), header.sparse)


def has_patterns(settings: Settings) -> bool:
    return any(map(roles.is_pattern, settings.signal_patterns))


def exact_name(name: str) -> str:
    return "" if name == schema.DEFAULT_NAMESPACE else unicodedata.normalize("NFC", name)
