"""The registry's tables, in SQLite or PostgreSQL."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from trenches.errors import SettingsError, TrenchesError, missing_extra

VERSION = 1
DEFAULT_FILE = "trenches-signals.db"
_WRITERS_LOCK = 0x7472656E63686573
_SECONDS_TO_WAIT = 60

_TABLES = sa.MetaData()


def _table(name: str, keys: dict[str, Any], others: dict[str, Any], *rules: Any) -> sa.Table:
    columns = [sa.Column(n, kind, primary_key=n in keys) for n, kind in (keys | others).items()]
    return sa.Table(f"trenches_{name}", _TABLES, *columns, *rules)


_VERSION = {"name": sa.Text, "version": sa.Integer}
FORMAT = _table("format", {"version": sa.Integer}, {})
VERSIONS = _table(
    "versions",
    _VERSION,
    dict.fromkeys(["column", "kind", "status", "owner", "description"], sa.Text)
    | dict.fromkeys(["platforms", "domains", "scan"], sa.JSON),
)
CHANGES = _table(
    "changes",
    {"number": sa.Integer},
    _VERSION | dict.fromkeys(["status", "who", "when", "why"], sa.Text),
)
CONSUMERS = _table(
    "consumers",
    {"name": sa.Text},
    dict.fromkeys(["system", "platform", "domain"], sa.Text)
    | {"production": sa.Boolean, "active": sa.Boolean, "signals": sa.JSON},
)


class Database:
    def __init__(self, address: str | None, may_create: bool) -> None:
        self._url = url = _url_of(address or os.environ.get("TRENCHES_REGISTRY") or DEFAULT_FILE)
        self._is_file = url.get_backend_name() == "sqlite"
        self.name = str(url.database if self._is_file else url.set(query={}))
        if self._is_file and not may_create and not Path(self.name).exists():
            raise TrenchesError(
                f"There is no registry at {self.name}. Give --registry, or add a signal."
            )
        options = {"timeout": _SECONDS_TO_WAIT} if self._is_file else {"connect_timeout": 10}
        with missing_extra("signals"):
            self._engine = sa.create_engine(url, connect_args=options, poolclass=sa.NullPool)

    @contextlib.contextmanager
    def transaction(self, writes: bool) -> Iterator[sa.Connection]:
        """Yield a connection in a transaction. Writers hold an exclusive lock."""
        try:
            with self._engine.begin() as connection:
                is_new = not sa.inspect(connection).has_table(FORMAT.name)
                if self._is_file:
                    connection.exec_driver_sql("BEGIN IMMEDIATE" if writes or is_new else "BEGIN")
                else:
                    lock = (
                        sa.func.pg_advisory_xact_lock
                        if writes or is_new
                        else sa.func.pg_advisory_xact_lock_shared
                    )
                    connection.execute(sa.select(lock(sa.cast(_WRITERS_LOCK, sa.BigInteger))))
                self._check_format(connection, is_new)
                yield connection
        except sa.exc.SQLAlchemyError as error:
            text = " ".join(str(getattr(error, "orig", error)).split())
            for secret in filter(None, [self._url.password, self._url.query.get("password")]):
                text = text.replace(str(secret), "***")
            raise TrenchesError(f"The registry at {self.name}: {text}") from None

    def _check_format(self, connection: sa.Connection, is_new: bool) -> None:
        if is_new:
            _TABLES.create_all(connection)
        version = connection.scalar(sa.select(FORMAT.c.version))
        if version is None:
            connection.execute(FORMAT.insert().values(version=VERSION))
        elif version > VERSION:
            raise TrenchesError(
                f"The registry at {self.name} has format {version}. Upgrade Trenches."
            )


def _url_of(address: str) -> sa.URL:
    has_password = re.search(r"^[^@]*:[^@]*@|password=", address)
    if "://" not in address and not has_password:
        return sa.URL.create("sqlite", database=address)
    with contextlib.suppress(sa.exc.ArgumentError, ValueError):
        url = sa.make_url(address)
        if url.drivername in ("postgres", "postgresql"):
            url = url.set(drivername="postgresql+psycopg")
        # An @ that is not escaped as %40 would leave a part of the password in the host.
        if (
            url.get_backend_name() in ("sqlite", "postgresql")
            and url.database
            and "@" not in (url.host or "")
        ):
            return url
    raise SettingsError(
        "The registry is a file, sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE."
    )
