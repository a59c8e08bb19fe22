"""Stands for `pyarrow.compute`, which is slow to import and so is imported at its first use."""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    if name.startswith("_"):  # Tools ask every module for such names.
        raise AttributeError(name)
    return getattr(importlib.import_module("pyarrow.compute"), name)
