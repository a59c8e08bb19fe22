"""Skips a test whose peer or server is absent, or fails it in CI."""

import importlib
import os

import pytest


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def peer(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        unavailable(f"{name} is not installed")
