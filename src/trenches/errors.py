"""Errors and warnings, and helpers for their messages. The command prints no traceback for them."""

import contextlib
import difflib
import errno
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple


class TrenchesError(ValueError):
    """A mistake in the settings, the data or a model file."""


class SettingsError(TrenchesError):
    """A setting is unknown, out of range, or contradicts another one."""


class Place(NamedTuple):
    """A place in an input, as a message gives it."""

    file: str
    line: int | None = None
    column: str | None = None
    unit: str = "line"
    """What `line` counts: "line" in a text file, and "row" elsewhere."""

    def __str__(self) -> str:
        line = "" if self.line is None else f", {self.unit} {self.line}"
        return self.file + line + ("" if self.column is None else f", column {quoted(self.column)}")


class DataError(TrenchesError):
    """The input cannot be read as it stands.

    The message says where and why. So do `file`, `line`, `column` and `reason`. The first three are
    None where they do not apply.
    """

    file: str | None
    line: int | None
    column: str | None

    def __init__(self, *reason: object, place: Place | None = None) -> None:
        self.reason, self.place = " ".join(map(str, reason)), place
        self.file, self.line, self.column = place[:3] if place else (None, None, None)
        super().__init__(*([f"{place}: {self.reason}"] if place else reason))


class ModelFileError(TrenchesError):
    """A model file is missing, damaged, or of a kind that cannot do what was asked."""


class StoreError(TrenchesError):
    """An object store or a Kafka broker cannot be reached, or refuses a request."""


class MissingExtraError(ModuleNotFoundError):
    """An optional dependency is not installed."""


class TrenchesWarning(UserWarning):
    """Something in the data that a person should look at."""


def quoted(text: str, longest: int = 60) -> str:
    """Return a user's text for a message: quoted, shortened, with control characters escaped."""
    return repr(text if len(text) <= longest else text[:longest] + "...")


def listed(names: Iterable[str], most: int = 12) -> str:
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(quoted(name) for name in names[:most]) + more


def suggestion(wrong: str, known: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(wrong, list(known), n=1)
    return f" Did you mean {quoted(nearest[0])}?" if nearest else ""


@contextlib.contextmanager
def temporary_space(purpose: str) -> Iterator[None]:
    """Put the folder and the remedy in the error of a temporary file that has run out of room."""
    import tempfile

    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) and error.filename is None:
            error.filename = tempfile.gettempdir()
            error.strerror = f"No room for {purpose}. Free some, or name another folder in TMPDIR"
        raise


@contextlib.contextmanager
def missing_extra(extra: str) -> Iterator[None]:
    """Turn a failed import into one line that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name == "ray" and sys.version_info >= (3, 15):
            raise MissingExtraError(
                "Ray, which --workers needs, runs on Python 3.14 or earlier."
            ) from None
        raise MissingExtraError(
            f"This needs {error.name}. In a clone of Trenches, run: pip install '.[{extra}]'",
            name=error.name,
        ) from None
