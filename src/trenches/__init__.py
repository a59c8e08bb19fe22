"""Click-through-rate prediction with FTRL-Proximal online learning.

The names in `__all__` are public. Everything else in the package is private.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from trenches.errors import (
    DataError,
    ModelFileError,
    SettingsError,
    TrenchesError,
    TrenchesWarning,
)

if TYPE_CHECKING:
    from trenches.jobs.summary import Summary
    from trenches.model.api import Model, load

if sys.platform == "win32":
    raise ImportError("Trenches runs on Linux and macOS. On Windows, install it in WSL.")

__version__ = "0.1.0"
__all__ = [
    "DataError",
    "Model",
    "ModelFileError",
    "SettingsError",
    "Summary",
    "TrenchesError",
    "TrenchesWarning",
    "load",
]

# Imported on first use, so that `trenches --help` does not wait for Numba.
_LAZY = {"Model": "model.api", "load": "model.api", "Summary": "jobs.summary"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'trenches' has no attribute {name!r}")
    return getattr(importlib.import_module(f"trenches.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
