"""A `Location` is a file's path or an object's URL. Both have the methods of `Path` that jobs use."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from trenches.errors import SettingsError, StoreError
from trenches.stores.versions import Version

if TYPE_CHECKING:
    from trenches.stores.buckets import Bucket

_SCHEMES = {"s3": "s3", "s3a": "s3", "s3n": "s3", "gs": "gs", "gcs": "gs"}
_URL = re.compile(r"([a-z][a-z0-9+]+)://([^/]*)/?(.*)", re.IGNORECASE | re.DOTALL)
_OBJECTS_AHEAD = 8


class StorePath:
    """An object, or the folder of the objects whose names go on from it with a slash.

    What a listing has found is kept, so that walking a folder and opening its objects asks no more.
    """

    def __init__(self, scheme: str, bucket: str, key: str) -> None:
        self.scheme, self.bucket_name, self.key = scheme, bucket, key
        self.listed: Version | None = None
        self.replaces: Version | None = None
        """If it is set, a write fails unless the object is still this version."""
        self.ends_in_slash = self.is_writable = False
        """The second is set once that has been checked."""
        self._children: dict[str, StorePath] | None = None
        self._following: list[StorePath] = []

    def __str__(self) -> str:
        return f"{self.scheme}://{self.bucket_name}/{self.key}".removesuffix("/")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StorePath) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_children": None, "_following": []}

    def __truediv__(self, name: str) -> "StorePath":
        if self._children is not None and name in self._children:
            return self._children[name]
        child = self._at(f"{self.key}/{name}".removeprefix("/"))
        child._children = None if self._children is None or "/" in name else {}
        return child

    def _at(self, key: str) -> "StorePath":
        return StorePath(self.scheme, self.bucket_name, key)

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> "StorePath":
        return self._at(self.key.rpartition("/")[0])

    @property
    def parts(self) -> tuple[str, ...]:
        return self.bucket_name, *filter(None, self.key.split("/"))

    def resolve(self) -> "StorePath":
        return self

    absolute = resolve

    @property
    def bucket(self) -> "Bucket":
        from trenches.stores.buckets import bucket_of

        return bucket_of(self.scheme, self.bucket_name)

    def version(self) -> Version | None:
        """Return the version that was listed, or else ask for it. None if there is no such object."""
        if self.listed or self._children is not None or not self.key:
            return self.listed
        return self.bucket.version(self.key)

    def is_file(self) -> bool:
        return self.version() is not None

    def is_dir(self) -> bool:
        from trenches.stores.buckets import DeniedError

        if self._children is not None:
            return bool(self._children)
        try:
            return self.bucket.has_folder(self.key) or not self.key
        except DeniedError as denied:  # Credentials may allow reading an object, but no listing.
            with contextlib.suppress(DeniedError):
                if self.is_file():
                    return False
            raise denied from None

    def exists(self) -> bool:
        return self.is_file() or self.is_dir()

    def iterdir(self) -> Iterator["StorePath"]:
        if self._children is None:
            children: dict[str, StorePath] = {}
            for key, version in self.bucket.listing(self.key):
                inside, folder = children, self
                for name in filter(None, key[len(self.key) :].split("/")):
                    if name not in inside:
                        inside[name] = self._at(f"{folder.key}/{name}".removeprefix("/"))
                        inside[name]._children = {}
                    folder = inside[name]
                    inside = folder._children  # type: ignore[assignment]
                folder.listed = version if folder is not self else self.listed
            self._children = children
        return iter(self._children.values())

    def found(self) -> Version:
        """Return the object's version, or raise an error that says what is not there."""
        version = self.version()
        if version is None:
            is_folder = self.bucket.has_folder(self.key) or not self.key
            what = "it is a folder, not an object" if is_folder else "there is no such object"
            raise StoreError(f"{self}: {what}.")
        return version

    def open(self, mode: str = "rb", buffering: int = 0) -> BinaryIO:
        """Open it to read bytes, whatever the arguments."""
        from trenches.stores.reading import ObjectReader, pieces

        bucket = self.bucket
        file = cast(BinaryIO, ObjectReader(bucket, self.key, self.found()))
        for each in self._following:
            if each.listed and each.listed.size:
                pieces.fetch(bucket, each.key, each.listed, 0)
        return file

    def read_text(self, encoding: str) -> str:
        with self.open() as file:
            return file.read().decode(encoding)


Location = Path | StorePath


def location(name: "str | os.PathLike[str] | StorePath") -> Location:
    if isinstance(name, StorePath):
        return name
    if not isinstance(name, str) or not (url := _URL.fullmatch(name)):
        return Path(name)
    scheme, bucket, key = url[1].lower(), url[2], url[3].strip("/")
    if scheme not in _SCHEMES:
        if Path(name).parent.exists():
            return Path(name)
        raise SettingsError(f"{scheme}:// cannot be used here. The stores are s3:// and gs://.")
    if not re.fullmatch(r"[\w.-]+", bucket) or re.search(
        r"\?.*(sig|token|key|secret).*=", key, re.I
    ):
        raise SettingsError(
            f"Give an object as {scheme}://BUCKET/NAME. Credentials and the endpoint come from the "
            "environment, never from the name."
        )
    path = StorePath(_SCHEMES[scheme], bucket, key)
    path.ends_in_slash = name.endswith("/")
    return path


def read_in_order(paths: list[Location]) -> None:
    """Have each object, when it is opened, start to fetch those that follow it."""
    objects = [path for path in paths if isinstance(path, StorePath)]
    for number, path in enumerate(objects, 1):
        path._following = objects[number : number + _OBJECTS_AHEAD]


def size_of(path: Location) -> int:
    return path.found().size if isinstance(path, StorePath) else path.stat().st_size


def version_of(path: Location) -> tuple[Any, ...] | None:
    """Return what changes whenever the file or the object is replaced, or None if it is not there."""
    if isinstance(path, StorePath):
        return path.version()
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def modified(path: Location) -> float | None:
    """Return when a file or an object was written, in seconds from 1970, or None if it is gone."""
    if isinstance(path, StorePath):
        return path.bucket.modified(path.key)
    return path.stat().st_mtime if path.exists() else None
