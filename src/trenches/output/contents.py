"""Tells what a file holds, so that an output replaces only an earlier output of its kind."""

import contextlib
import re
import tomllib

from trenches import limits
from trenches.errors import DataError, SettingsError
from trenches.notices import Notices
from trenches.output.files import is_stream
from trenches.readers.request import Request
from trenches.readers.sources.files import File
from trenches.settings import Settings
from trenches.stores.locations import Location, location

MODEL, ONNX, REPORT, DATABASE = "a model", "an ONNX graph", "a report", "a database"
THREE_LINES, SETTINGS, DATA = "a three-line model", "a file of settings", "a log or other data"

MOST_THREE_LINE_BYTES = 3 * 64 * limits.COLUMNS
_HEAD_BYTES = 2**16
_PLACEHOLDER = rb"[A-Za-z ]{0,20}\s*"
"""Nothing, or a few words: no log, since it has no row."""
_STARTS = {
    MODEL: rb"TRENCHES.\0",
    ONNX: rb"\x08.\x12\x08Trenches",
    REPORT: rb"<!doctype html>.{0,2000}<title>[^<]*Trenches",
    DATABASE: rb"SQLite format 3\0",
}


def content_of(path: Location) -> str | None:
    """Return what the file is, or None if writing to it destroys nothing."""
    if is_stream(path) or not path.is_file():
        return None
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        if re.fullmatch(_PLACEHOLDER, head):
            return None
        for what, start in _STARTS.items():
            if re.match(start, head, re.DOTALL):
                return what
        is_numbers = re.fullmatch(rb"[-+.eE\d\s]+", head)
        if is_numbers and len((head + file.read(MOST_THREE_LINE_BYTES)).strip().splitlines()) == 3:
            return THREE_LINES
    with contextlib.suppress(ValueError):
        tomllib.loads(head.decode())
        return SETTINGS
    return DATA


def check_content(path: Location, what: str, *others: str) -> str | None:
    """Refuse to write `what` over anything but the same or the `others`. Return what is there."""
    found = content_of(path)
    if found not in (None, what, *others):
        raise refusal(path, str(found), what)
    return found


def refusal(path: Location, found: str, what: str) -> SettingsError:
    return SettingsError(
        f"{path} is {found}, so it is not replaced by {what}. Give another name, or delete it first."
    )


def columns_of(path: Location) -> list[str] | None:
    """Return the columns of the table in a file: none if it cannot be read, and None without rows."""
    # A File fixes the version of its object, so it gets a location of its own.
    blocks = File(location(str(path))).blocks(Request(Settings(), Notices()))
    try:
        first = next(blocks, None)
    except (DataError, SettingsError):
        return []
    return None if first is None else list(first.header.names)
