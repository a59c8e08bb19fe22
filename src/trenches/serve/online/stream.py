"""A Redis stream that carries events from the replicas to the one learner. An entry is a request."""

import contextlib
import secrets
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pydantic_core import from_json, to_json

from trenches.errors import SettingsError, TrenchesError, missing_extra
from trenches.serve.online.log import BacklogError, Log, StorageError

VERSION = 1
_KEY, _OWNER = "trenches:events", "trenches:learner"
_ENTRIES_AT_ONCE = 100
_SECONDS_TO_ANSWER = 5

Impressions = Sequence[tuple[str, bytes]]


class ClaimError(TrenchesError):
    """Another learner reads the stream."""


class EventStream:
    def __init__(self, url: str, most_entries: int) -> None:
        with missing_extra("redis"):
            import redis

        try:
            self._redis = redis.Redis.from_url(
                url, socket_timeout=_SECONDS_TO_ANSWER, socket_connect_timeout=_SECONDS_TO_ANSWER
            )
        except ValueError:  # Its message could quote a password.
            raise SettingsError("--events takes a URL such as redis://host:6379/0.") from None
        self._most_entries, self._error = most_entries, redis.RedisError
        self._refused, self._full = redis.ResponseError, redis.exceptions.OutOfMemoryError

    @contextlib.contextmanager
    def _connection(self) -> Iterator[Any]:
        try:
            yield self._redis
        except self._error as error:
            raise StorageError(f"Redis: {error}") from None

    def add_impressions(self, impressions: Impressions) -> int:
        """Add the impressions, and return 0 repeats: only the learner can detect them."""
        with self._connection() as redis:
            if redis.xlen(_KEY) >= self._most_entries:
                raise BacklogError(f"The limit is {self._most_entries:,} unread requests.")
        return self._add("impressions", [(name, row.decode()) for name, row in impressions])

    def add_clicks(self, names: Sequence[str]) -> int:
        return self._add("clicks", names)

    def _add(self, kind: str, events: Sequence[object]) -> int:
        with self._connection() as redis:
            redis.xadd(_KEY, {"version": VERSION, kind: to_json(events)})
        return 0

    def claim(self, log: Log) -> Exception | None:
        """Become or stay the stream's only learner. A second would delete what the first needs.

        Return Redis's reason if it refuses writes, and so refuses the replicas' clicks too.
        """
        if not log.totals.reader:
            with log.transaction() as totals:
                totals.reader = secrets.token_hex(8)
        refusal = None
        with self._connection() as redis:
            try:
                redis.set(_OWNER, log.totals.reader, nx=True)
            except self._refused as error:
                refusal = error
            if redis.get(_OWNER) not in (None, log.totals.reader.encode()):
                raise ClaimError(
                    f"A learner with another state reads this stream. To replace it, delete {_OWNER}."
                )
        return refusal

    def drain(self, log: Log, learnable: Callable[[Impressions], Impressions]) -> None:
        """Move every entry into the log. Raise if Redis takes no new ones.

        An entry is deleted only once it is logged. If it is read twice, it counts as repeats.
        """
        if refusal := self.claim(log):
            log.hold_clock()
        with self._connection() as redis:
            can_delete = refusal is None or isinstance(refusal, self._full)
            for last, _ in redis.xrevrange(_KEY, count=1) if can_delete else ():
                while entries := redis.xrange(_KEY, max=last, count=_ENTRIES_AT_ONCE):
                    shown = [(name, row.encode()) for name, row in _events(entries, b"impressions")]
                    # A click that precedes its impression counts, so clicks can go first.
                    log.add_clicks(_events(entries, b"clicks"))
                    log.add_impressions(learnable(shown), capped=False)
                    if self.claim(log):
                        log.hold_clock()
                    redis.xdel(_KEY, *(number for number, _ in entries))
        if refusal:
            raise StorageError(f"Redis refuses writes: {refusal}")


def _events(entries: list[tuple[bytes, dict[bytes, bytes]]], kind: bytes) -> list[Any]:
    if any(int(entry.get(b"version", 0)) > VERSION for _, entry in entries):
        raise StorageError("A replica is newer than this learner. Upgrade Trenches.")
    return [event for _, entry in entries for event in from_json(entry.get(kind, b"[]"))]
