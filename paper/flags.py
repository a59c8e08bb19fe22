"""The flags of `trenches train`, as keywords for `trenches.Model`, which checks them."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trenches import SettingsError

_REPEATABLE = {"ignore", "categorical", "bucket", "numeric", "text", "cross"}
_COMPARED = {"rule", "rate", "alpha", "l1", "min_count", "variants", "inclusion", "precision"}
_COMPARED |= {"shared_value", "subsample", "hash_bits", "dropout", "bags", "normalize", "without"}
_COMPARED |= {"prior"}


def settings_of(flags: Sequence[str]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    words = list(flags)
    while words:
        flag, equals, value = words.pop(0).partition("=")
        if not flag.startswith("--"):
            raise SettingsError(f"Expected a flag, not {flag!r}.")
        name = flag[2:].replace("-", "_")
        if not equals and (not words or words[0].startswith("--")):
            settings[name.removeprefix("no_")] = not name.startswith("no_")
            continue
        value = value if equals else words.pop(0)
        is_repeated = name in _REPEATABLE and name in settings
        settings[name] = f"{settings[name]},{value}" if is_repeated else value
    if "config" in settings:
        settings = _read(Path(str(settings.pop("config")))) | settings
    if compared := sorted(_COMPARED & set(settings)):
        raise SettingsError(f"The experiments choose {', '.join(compared)}: leave that out.")
    return settings


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SettingsError(f"{path}: {error}") from None
