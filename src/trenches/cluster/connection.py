"""Connects to the user's Ray cluster, or starts a local one on loopback. Import Ray through this."""

import contextlib
import importlib
import logging
import os
import signal
import sys
from collections.abc import Iterator
from typing import Any

from trenches.errors import TrenchesError, missing_extra

_LOCAL = {"include_dashboard": False, "num_cpus": 0, "num_gpus": 0, "object_store_memory": 2**29}


def import_ray(address: str | None) -> Any:
    """Import and return Ray, after setting the variables that it reads on import."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
    os.environ.setdefault("RAY_DISABLE_FAILURE_SIGNAL_HANDLER", "1")
    os.environ.setdefault("RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO", "0")  # Else older ones warn of it.
    if address is None:  # Despite its name, this is what keeps Ray on loopback on Linux too.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    with missing_extra("cluster"):
        return importlib.import_module("ray")


@contextlib.contextmanager
def connected(address: str | None) -> Iterator[None]:
    from unittest import mock

    ray, options = import_ray(address), {} if address else _LOCAL
    on_sigterm = signal.getsignal(signal.SIGTERM)
    with _printing_to_standard_error():
        try:
            # Even with its dashboard and usage reports off, Ray starts a process for them, which
            # asks the clouds' metadata addresses where it is running. No public option stops it.
            with mock.patch("ray._private.node.Node.start_api_server"):
                ray.init(
                    address or "local", logging_level=logging.ERROR, log_to_driver=False, **options
                )
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise TrenchesError(f"Cannot start or reach Ray: {error}") from None
        signal.signal(signal.SIGTERM, on_sigterm)  # Ray's handler would exit without saving.
        try:
            yield
        finally:
            ray.shutdown()


@contextlib.contextmanager
def _printing_to_standard_error() -> Iterator[None]:
    """Redirect standard output, where Ray's warnings would corrupt --json."""
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)
