"""The requests to one bucket. Each is retried, and fails with one line that holds no secret."""

import functools
import mmap
import os
import re
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any, BinaryIO, TypeVar
from urllib.parse import urlsplit

from trenches import limits
from trenches.errors import StoreError, missing_extra
from trenches.stores.credentials import access_to
from trenches.stores.versions import Version

with missing_extra("stores"):
    import obstore
    from obstore import exceptions
    from obstore.store import GCSStore, S3Store

Result = TypeVar("Result")

_OBJECTS_LISTED_AT_ONCE = 10_000
_MOST_BYTES_IN_ONE_PUT, _BYTES_IN_PART, _MOST_PARTS = 2**30, 2**24, 9000
_RETRIES: Any = {"max_retries": 2, "retry_timeout": timedelta(seconds=5)}
# S3 answers 409 while another request on the same name is under way, and asks for a retry.
_PASSING_STATUSES = 408, 409, 429
_PASSING_CODES = "RequestTimeout", "InternalError", "SlowDown"
_TOKEN_CODES = "ExpiredToken", "InvalidToken", "TokenRefreshRequired"
_REMEDIES = {
    "InvalidObjectState": "it is archived, as in Glacier. Restore it first",
    "RequestTimeTooSkewed": "this machine's clock is too far from the store's. Set it right",
    "AuthorizationHeaderMalformed": "the bucket is in another region. Set AWS_REGION",
    "PermanentRedirect": "the bucket is in another region. Set AWS_REGION",
}
# obstore's errors have no attributes, but end with a dump of their fields, one to a line. Names and
# bodies are quoted there, so none can pass for a field.
_ANSWER = re.compile(r"^ +status: (\d+),\n(?: +body: .*\n?.*?<Code>(\w{1,60})</Code>)?", re.M)
_CAUSE = re.compile(r"^ +(?:\w+: )?([A-Z]\w+)(?:,|\(| \{)$", re.M)
_FAILURES = exceptions.BaseError, OSError


class ReplacedError(StoreError):
    """The object is no longer the version that the request was for."""


class DeniedError(StoreError):
    pass


def bucket_of(scheme: str, name: str) -> "Bucket":
    prefixes = "AWS_", "GOOGLE_", "STORAGE_"
    variables = tuple((key, os.environ[key]) for key in os.environ if key.startswith(prefixes))
    return _bucket(scheme, name, variables)


@functools.lru_cache(maxsize=16)
def _bucket(scheme: str, name: str, variables: object) -> "Bucket":
    """`variables` only keys the cache."""
    return Bucket(scheme, name)


@functools.cache
def _first_process() -> int:
    """Return the process that made the first request. obstore's threads exist only there."""
    return os.getpid()


class Bucket:
    def __init__(self, scheme: str, name: str) -> None:
        self._scheme, self._name, self.access = scheme, name, access_to(scheme)
        self._store = self._client(seconds_of_silence=15)

    def _client(self, seconds_of_silence: int) -> Any:
        access, kind = self.access, GCSStore if self._scheme == "gs" else S3Store
        options: Any = {
            "allow_http": str(access.endpoint).startswith("http:"),
            "connect_timeout": "5s",
            "read_timeout": f"{seconds_of_silence}s",
            "timeout": "24h",
        }
        options |= {"root_certificate": access.certificates} if access.certificates else {}
        settings: Any = {"config": access.config, "client_options": options}
        settings |= {"credential_provider": access.current_keys} if access.current_keys else {}
        try:
            return kind(self._name, retry_config=_RETRIES, **settings)
        except (*_FAILURES, ValueError):
            raise StoreError(
                f"{self._scheme}://{self._name}: the credentials, the endpoint or the CA bundle are "
                "not valid."
            ) from None

    def version(self, key: str) -> Version | None:
        found = self._retried(key, lambda: obstore.head(self._store, key))
        return found and _version(found)

    def modified(self, key: str) -> float | None:
        found = self._retried(key, lambda: obstore.head(self._store, key))
        return found and found["last_modified"].timestamp()

    def has_folder(self, key: str) -> bool:
        return bool(self._page(key, None, 1))

    def listing(self, key: str) -> Iterator[tuple[str, Version]]:
        """Yield every object below a folder, at any depth."""
        last = None
        while page := self._page(key, last, _OBJECTS_LISTED_AT_ONCE):
            yield from ((each["path"], _version(each)) for each in page)
            if len(page) < _OBJECTS_LISTED_AT_ONCE:
                return
            last = page[-1]["path"]

    def _page(self, key: str, after: str | None, size: int) -> Any:
        def ask() -> Any:
            return next(obstore.list(self._store, key or None, offset=after, chunk_size=size), [])

        return self._retried(key, ask) or []

    def read(self, key: str, version: Version, start: int, stop: int, retries: bool) -> memoryview:
        def ask() -> memoryview:
            options: Any = {"range": (start, stop)} | (
                {"if_match": version.etag} if version.etag else {}
            )
            return memoryview(obstore.get(self._store, key, options=options).buffer())

        found = self._retried(key, ask, limits.STORE_SECONDS * retries)
        if found is None:
            raise ReplacedError(f"{self._url(key)}: it was deleted while it was being read.")
        return found

    def write(self, key: str, file: BinaryIO, replaced: Version | None) -> Version:
        """Store the whole file. With `replaced`, raise unless the object is still that version."""
        size = file.seek(0, os.SEEK_END)
        store = self._client(seconds_of_silence=60 + min(size, _MOST_BYTES_IN_ONE_PUT) // 2**18)
        is_conditional = replaced and size <= _MOST_BYTES_IN_ONE_PUT

        def ask() -> Any:
            # Some stores ignore a condition, and an upload in parts cannot have one.
            if replaced and (self.version(key) or ())[:2] != replaced[:2]:
                raise ReplacedError
            file.seek(0)
            if replaced and is_conditional:
                mode: Any = {"e_tag": replaced.etag, "version": replaced.generation}
                mode = {name: value for name, value in mode.items() if value}
                whole = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                return obstore.put(store, key, memoryview(whole), mode=mode)
            part = max(_BYTES_IN_PART, size // _MOST_PARTS)
            return obstore.put(store, key, file, chunk_size=part, max_concurrency=4)

        try:
            stored = self._retried(key, ask, least_tries=2)
        except ReplacedError:
            if own := self._version_if_same(key, file):  # A try whose answer was lost.
                return own
            raise ReplacedError(
                f"{self._url(key)}: another run has replaced it since it was loaded, so this one "
                "is not saved over it. Run again, to go on from the other's work."
            ) from None
        if stored is None:
            raise StoreError(f"{self._url(key)}: the store has lost the upload. Run again.")
        return Version(size, stored["e_tag"], stored["version"])

    def _version_if_same(self, key: str, model: BinaryIO) -> Version | None:
        """A model ends with a checksum of all of it."""
        size, now = model.seek(0, os.SEEK_END), self.version(key)
        if now is None or now.size != size:
            return None
        start = model.seek(max(0, size - 32))
        return now if self.read(key, now, start, size, True) == model.read() else None

    def delete(self, key: str) -> None:
        self._retried(key, lambda: obstore.delete(self._store, key))

    def _url(self, key: str) -> str:
        return f"{self._scheme}://{self._name}/{key}"

    def _retried(
        self,
        key: str,
        ask: Callable[[], Result],
        seconds: float | None = None,
        least_tries: int = 1,
    ) -> Result | None:
        """Return the answer, or None if there is no such object."""
        if _first_process() != os.getpid():
            raise StoreError(
                f"{self._url(key)}: a store cannot be used in a process that was forked from one "
                'that had used a store. Start it with multiprocessing.get_context("spawn").'
            )
        deadline = time.monotonic() + (limits.STORE_SECONDS if seconds is None else seconds)
        pause = 0.1
        while True:
            try:
                return ask()
            except (*_FAILURES, ValueError) as error:
                if isinstance(error, StoreError):
                    raise
                failure, may_pass = self._explained(error, key)
            if failure is None:
                return None
            least_tries -= 1
            if not may_pass or (time.monotonic() + pause > deadline and least_tries <= 0):
                raise failure
            time.sleep(pause)
            pause = min(2 * pause, 2)

    def _explained(self, error: Exception, key: str) -> tuple[StoreError | None, bool]:
        """Return our error, and whether a retry may help. The store's own text may hold secrets."""
        url, fields = self._url(key), str(error).partition("\nDebug source:\n")[2]
        answer, causes = _ANSWER.search(fields), _CAUSE.findall(fields)
        status, code = (int(answer[1]), answer[2] or "") if answer else (0, "")
        if "BareRedirect" in causes:
            code = "PermanentRedirect"
        said = f"{status} {code}".strip()
        if code == "NoSuchBucket":
            return StoreError(f"{url}: there is no bucket {self._name!r}."), False
        if code in _REMEDIES:
            return StoreError(f"{url}: {_REMEDIES[code]}."), False
        if status >= 500 or status in _PASSING_STATUSES or code in _PASSING_CODES:
            return StoreError(f"{url}: the store answers {said}."), True
        if status in (401, 403) or code in _TOKEN_CODES:
            return DeniedError(f"{url}: {self._refusal()} ({said})."), False
        if "TokenRequest" in causes or isinstance(error, exceptions.UnauthenticatedError):
            return DeniedError(f"{url}: {self._refusal()}."), False
        if isinstance(error, FileNotFoundError) or status == 404:
            return None, False
        if isinstance(error, exceptions.PreconditionError):
            return ReplacedError(
                f"{url}: it was replaced while it was being read. Run again."
            ), False
        if isinstance(error, exceptions.InvalidPathError | ValueError):
            return StoreError(
                f"{url}: a name here has an empty part or a control character."
            ), False
        if status:
            return StoreError(f"{url}: the store answers {said}."), False
        if "InvalidCertificate" in causes:
            remedy = " Name its authority's in AWS_CA_BUNDLE." if self._scheme == "s3" else ""
            return StoreError(f"{url}: the store's certificate is not trusted.{remedy}"), False
        host = urlsplit(self.access.endpoint or "").netloc.rpartition("@")[2]
        return StoreError(f"{url}: the store{host and f' at {host}'} cannot be reached."), True

    def _refusal(self) -> str:
        if self._scheme == "gs":
            return "access is refused. Check GOOGLE_APPLICATION_CREDENTIALS, and their permissions"
        if self.access.current_keys is None:
            return "no credentials were found. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and its secret"
        return "the store refuses the credentials. Check them, and their permissions"


def _version(found: Any) -> Version:
    return Version(found["size"], found["e_tag"], found["version"])
