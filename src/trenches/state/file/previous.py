"""The copies of replaced models: `NAME.previous`, `NAME.previous.2` and so on.

The first is always the one that has learned the most rows.
"""

import os
import shutil
from pathlib import Path

from trenches.errors import SettingsError
from trenches.notices import Notices
from trenches.output import contents
from trenches.output.files import replacing
from trenches.state.file import container
from trenches.state.file.fields import Json
from trenches.stores.locations import Location, StorePath

_MOST_KEPT = 5


def training_manifest(path: Location) -> Json | None:
    """Return the manifest of the training model at a path, if there is a whole one."""
    if contents.content_of(path) != contents.MODEL:
        return None
    try:
        with path.open("rb") as file:
            manifest = container.Reader(file, str(path)).manifest
    except container.DamagedError:
        return None
    return manifest if manifest["kind"] == "training" else None


def keep_copy(path: Location) -> Location:
    """Copy the model to the first free name, and return that."""
    copy = _free_name(path)
    _copy(path, copy)
    return copy


def tidy(path: Location, newest: Location, notices: Notices) -> Location:
    """Limit the number of copies, and put the largest first. Return where the `newest` ends up."""
    manifests = {name: training_manifest(name) for name in _names(path)}
    rows = {name: found["history"]["rows"] for name, found in manifests.items() if found}
    if len(rows) > _MOST_KEPT:
        smallest = min((name for name in reversed(rows) if name != newest), key=rows.__getitem__)
        remove(smallest)
        notices.note(
            f"Deleted {smallest}, the smallest, since {_MOST_KEPT} earlier models are kept."
        )
    first = _names(path)[0]
    if first not in rows or rows[newest] <= rows[first]:
        return newest
    _move(first, _free_name(path))
    _move(newest, first)
    return first


def remove(path: Location) -> None:
    if isinstance(path, StorePath):
        path.bucket.delete(path.key)
    else:
        path.unlink()


def _names(path: Location) -> list[Location]:
    ends = ["", *(f".{number}" for number in range(2, _MOST_KEPT + 2))]
    return [path.parent / f"{path.name}.previous{end}" for end in ends]


def _free_name(path: Location) -> Location:
    for name in _names(path):
        if not name.exists():
            return name
    raise SettingsError(f"{path} cannot be kept: delete one of {path}.previous*, and run again.")


def _move(source: Location, target: Location) -> None:
    _copy(source, target)
    remove(source)


def _copy(source: Location, target: Location) -> None:
    if isinstance(source, Path) and isinstance(target, Path):
        try:
            return os.link(source.resolve(), target)
        except OSError:  # Not every file system has links.
            pass
    with source.open("rb") as old, replacing(target) as new:
        shutil.copyfileobj(old, new, 2**20)
