"""Settings from a TOML file."""

import re
import tomllib
from collections.abc import Callable
from typing import Any

from trenches.errors import SettingsError, quoted
from trenches.settings.declared import parsed
from trenches.stores.locations import Location

_LOOKALIKES = {
    "\u00a0\u202f\u3000": "a special space: type a plain one",
    "\u2018\u2019\u201c\u201d\u201e": "curly quotes: type straight ones",
}


def read_config(path: Location) -> dict[str, Any]:
    return read_toml(path, parsed)


def read_toml(path: Location, use: Callable[[dict[str, Any]], Any]) -> Any:
    """Return `use(document)`. Any SettingsError, also from `use`, names the file."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        return use(tomllib.loads(text))
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path}: a TOML file must be saved as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{path}: not valid TOML: {error}.{_shown_line(text, error)}") from None
    except SettingsError as error:
        raise SettingsError(f"{path}: {error}") from None


def _shown_line(text: str, error: tomllib.TOMLDecodeError) -> str:
    """Return sentences that quote the bad line and point out any pasted lookalike characters."""
    if not (place := re.search(r"at line (\d+)", str(error))):
        return ""
    line = text.split("\n")[int(place[1]) - 1]
    causes = (f" It has {cause}." for found, cause in _LOOKALIKES.items() if set(found) & set(line))
    return f" The line is {quoted(line)}.{''.join(causes)}"
