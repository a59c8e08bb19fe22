"""Whether a model may use its columns."""

import dataclasses
import fnmatch
from collections.abc import Mapping

from trenches.errors import TrenchesError, quoted, suggestion
from trenches.features.schema import roles
from trenches.features.schema.schema import KINDS, NAMESPACE, OTHER_NAMESPACES, Schema
from trenches.features.schema.signals import unused_columns
from trenches.jobs.context import JobContext
from trenches.keys.column_names import normal_name
from trenches.settings import Settings
from trenches.signals.database import Database
from trenches.signals.index import DEPRECATED, PROPOSED, RETIRED, Consumer, Index, Version
from trenches.signals.registry import opened

Columns = Mapping[str, str | None]
"""Each column's kind, or None if that is unknown, by its name."""


@dataclasses.dataclass
class Check:
    signals: list[str] = dataclasses.field(default_factory=list)
    errors: list[str] = dataclasses.field(default_factory=list)
    warnings: list[str] = dataclasses.field(default_factory=list)

    def add(self, index: Index, version: Version, user: Consumer) -> None:
        title = version.title
        self.signals.append(title)
        if version.status == RETIRED:
            self.errors.append(f"{title} is retired.")
        elif where := version.unavailable_in(user.platform, user.domain):
            self.errors.append(f"{title} is not available in {where}.")
        elif version.status == PROPOSED:
            (self.errors if user.production else self.warnings).append(f"{title} is not approved.")
        elif version.status == DEPRECATED:
            new = index.successor(version, user)
            advice = (
                f"move to {new.title}, in column {quoted(new.column)}"
                if new
                else "it has no successor"
            )
            self.warnings.append(f"{title} is deprecated: {advice}.")

    def raise_errors(self) -> None:
        if self.errors:
            raise TrenchesError(f"The registry refuses this: {' '.join(self.errors)}")


def checked(index: Index, columns: Columns, user: Consumer) -> Check:
    found = Check()
    for column, kind in columns.items():
        if column == OTHER_NAMESPACES and kind == NAMESPACE:
            text = "Only the namespaces that the settings name can be checked."
            (found.errors if user.production else found.warnings).append(text)
        elif version := index.in_column(column, user.platform, user.domain):
            found.add(index, version, user)
            if kind in KINDS and kind != version.kind:
                found.warnings.append(f"{version.title} is {version.kind}, but is taken as {kind}.")
        else:
            hint = suggestion(column, index.by_column) if len(found.errors) < 3 else ""
            found.errors.append(f"Column {quoted(column)} is no known signal.{hint}")
    return found


def columns_used(schema: Schema, settings: Settings) -> Columns:
    unused = unused_columns(schema, list(settings.of_variants.values()))
    crossed = {place for cross in schema.crosses for place in cross}
    return {
        column.name: column.kind
        for place, column in enumerate(schema.columns)
        if column.name not in unused and (column.is_feature or place in crossed)
    }


def columns_named(settings: Settings, index: Index) -> Columns:
    """Return the columns that the settings name, matching patterns against the registry."""

    def named(pattern: str) -> list[str]:
        if not roles.is_pattern(pattern) or normal_name(pattern) in index.by_column:
            return [normal_name(pattern)]
        return [
            name
            for name in fnmatch.filter(index.by_column, normal_name(pattern))
            if _is_live(index, name)
        ]

    ignored = {name for pattern in settings.ignore for name in named(pattern)}
    kinds = {name: kind for kind in KINDS for p in getattr(settings, kind) for name in named(p)}
    crossed = dict.fromkeys(
        name for cross in settings.cross for part in cross for name in named(part)
    )
    return crossed | {
        name: kind for name, kind in kinds.items() if name not in ignored or name in crossed
    }


def _is_live(index: Index, column: str) -> bool:
    return any(each.status != RETIRED for each in index.by_column[column])


class TrainingCheck:
    """Checks a training run before it learns from a schema, and records it when it has succeeded."""

    def __init__(self, database: Database, user: Consumer, job: JobContext) -> None:
        self._database, self._user, self._job = database, user, job
        with opened(database) as registry:
            self._index = registry.index
        job.check_schema = self._check
        if job.state.schema:
            self._check(job.state.schema)

    def _check(self, schema: Schema) -> None:
        found = checked(self._index, columns_used(schema, self._job.settings), self._user)
        found.raise_errors()
        for text in found.warnings:
            self._job.notices.warn(text)
        self._user.signals = self._job.state.history.signals = found.signals

    def record(self) -> None:
        with opened(self._database, writes=True) as registry:
            found = Check()  # A signal may have been retired meanwhile.
            for title in self._user.signals:
                found.add(registry.index, registry.index.find(title), self._user)
            found.raise_errors()
            registry.record(self._user)
