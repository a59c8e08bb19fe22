"""Reads and changes the index, within one transaction."""

import contextlib
import dataclasses
import datetime
import getpass
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from trenches import limits
from trenches.errors import SettingsError, TrenchesError, listed, quoted
from trenches.features.schema.schema import KINDS
from trenches.keys.column_names import normal_name
from trenches.signals.database import CHANGES, CONSUMERS, VERSIONS, Database
from trenches.signals.index import RETIRED, Consumer, Index, Version, split_title


@contextlib.contextmanager
def opened(
    database: Database, writes: bool = False, who: str | None = None
) -> Iterator["Registry"]:
    with database.transaction(writes) as connection:
        yield Registry(connection, who)


class Registry:
    def __init__(self, connection: sa.Connection, who: str | None) -> None:
        self._connection, self._who = connection, who
        self.index = Index({}, {})
        for row in connection.execute(sa.select(VERSIONS).order_by(VERSIONS.c.version)).mappings():
            self.index.signals.setdefault(normal_name(row["name"]), []).append(Version(**row))
        for row in connection.execute(sa.select(CONSUMERS).order_by(CONSUMERS.c.name)).mappings():
            self.index.consumers[row["name"]] = Consumer(**row)

    def add(self, title: str, why: str = "", **given: Any) -> Version:
        """Add and return a signal's next version. Fields not given are copied from the last."""
        name, number = split_title(title)
        if (
            not name
            or number == 0
            or len(name) > limits.NAME_BYTES
            or not name.isprintable()
            or split_title(name)[1]
        ):
            raise SettingsError(f"A signal cannot be called {quoted(title)}.")
        earlier = self.index.signals.setdefault(normal_name(name), [])
        last = earlier[-1] if earlier else Version(name, 0, name, KINDS[0])
        if number is not None and number <= last.version:
            raise TrenchesError(f"{quoted(name)} has reached version {last.version}.")
        fresh: dict[str, Any] = {
            "version": number or last.version + 1,
            "status": Version.status,
            "scan": None,
        }
        version = dataclasses.replace(last, **(fresh | given))
        self._claim_column(version)
        earlier.append(version)
        self._connection.execute(VERSIONS.insert(), vars(version))
        self._log(version, why)
        return version

    def update(self, version: Version, **given: Any) -> None:
        vars(version).update(given)
        if "column" in given:
            vars(self.index).pop("by_column", None)
            self._claim_column(version)
        self._connection.execute(
            VERSIONS.update().where(*_matching(VERSIONS, version)).values(given)
        )

    def _claim_column(self, version: Version) -> None:
        if not version.column.strip():
            raise SettingsError(f"{version.title} needs a column to arrive in.")
        others = self.index.by_column.setdefault(normal_name(version.column), [])
        for other in others:
            if other.name != version.name and other.status != RETIRED:
                raise TrenchesError(
                    f"Column {quoted(version.column)} already carries {other.title}."
                )
        if version not in others:
            others.append(version)

    def set_status(self, version: Version, status: str, why: str = "") -> bool:
        """Set a version's status, and return whether it changed."""
        if status == version.status:
            return False
        if status == RETIRED and (users := self.index.users(version)):
            raise TrenchesError(
                f"{version.title} is in use, by {listed(each.name for each in users)}."
            )
        if version.status == RETIRED:
            self._claim_column(version)
        self.update(version, status=status)
        self._log(version, why)
        return True

    def _log(self, version: Version, why: str) -> None:
        when = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        change = {"status": version.status, "who": self._who or _user(), "when": when, "why": why}
        self._connection.execute(
            CHANGES.insert(), {"name": version.name, "version": version.version} | change
        )

    def history(self, version: Version) -> list[dict[str, Any]]:
        query = sa.select(*CHANGES.c["status", "who", "when", "why"]).where(
            *_matching(CHANGES, version)
        )
        return list(
            map(dict, self._connection.execute(query.order_by(CHANGES.c.number)).mappings())
        )

    def record(self, consumer: Consumer) -> None:
        """Store a model's record, replacing any earlier one."""
        if not consumer.name.strip():
            raise SettingsError("A model needs a name.")
        consumer.signals = list(dict.fromkeys(consumer.signals))
        self._connection.execute(CONSUMERS.delete().where(CONSUMERS.c.name == consumer.name))
        self._connection.execute(CONSUMERS.insert(), vars(consumer))


def _matching(table: sa.Table, version: Version) -> list[Any]:
    return [table.c.name == version.name, table.c.version == version.version]


def _user() -> str:
    with contextlib.suppress(OSError, KeyError):
        return getpass.getuser()
    return "unknown"
