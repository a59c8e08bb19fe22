"""What Trenches raises and warns with. The command line prints these without a traceback."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator


class TrenchesError(ValueError):
    """A mistake in the settings, the data or a model file."""


class SettingsError(TrenchesError):
    """A setting is unknown, out of range, or contradicts another one."""


class DataError(TrenchesError):
    """The input cannot be read as it stands. The message says where."""


class ModelFileError(TrenchesError):
    """A model file is missing, damaged, or of a kind that cannot do what was asked."""


class MissingExtraError(ModuleNotFoundError):
    """An optional dependency is not installed."""


class TrenchesWarning(UserWarning):
    """Something in the data that a person should look at."""


def quoted(text: str, longest: int = 60) -> str:
    """A user's text as it appears in a message: short, and with control characters spelled out."""
    return repr(text if len(text) <= longest else text[:longest] + "...")


def listed(names: Iterable[str], most: int = 12) -> str:
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(quoted(name) for name in names[:most]) + more


def suggestion(wrong: str, known: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(wrong, list(known), n=1)
    return f" Did you mean {quoted(nearest[0])}?" if nearest else ""


@contextlib.contextmanager
def missing_extra(extra: str) -> Iterator[None]:
    """Turn a failed import into one line that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs {error.name}. In a clone of Trenches, run: pip install '.[{extra}]'",
            name=error.name,
        ) from None
