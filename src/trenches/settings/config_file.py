"""Settings from a TOML file."""

import tomllib
from pathlib import Path
from typing import Any

from trenches.errors import SettingsError
from trenches.settings.declared import parsed


def read_config(path: Path) -> dict[str, Any]:
    try:
        return parsed(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path}: a TOML file must be saved as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{path}: not valid TOML: {error}.") from None
    except SettingsError as error:
        raise SettingsError(f"{path}: {error}") from None
