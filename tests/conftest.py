import compileall
import gc
import json
import os
import subprocess
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pytest
from helpers import COMMAND
from hypothesis import HealthCheck, settings
from reports import browser, show, sliced, tabs  # noqa: F401
from requirements import unavailable
from servers import serve  # noqa: F401
from stores import bucket, kafka, proxy, s3_client  # noqa: F401

import trenches
from trenches.cli import run
from trenches.simulate import simulate

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


def pytest_sessionstart(session):
    if not hasattr(session.config, "workerinput"):
        # Tests start many processes, and Python may have been told not to keep bytecode.
        compileall.compile_dir(Path(trenches.__file__).parent, quiet=1)
        if not os.environ.get("NUMBA_BOUNDSCHECK"):  # Those few tests need few of the kernels.
            subprocess.run([*COMMAND, "warm"], check=True, stdout=subprocess.DEVNULL)


def pytest_collection_finish():
    gc.freeze()  # Else every full collection walks through all the libraries that tests import.
    gc.set_threshold(100_000)


@pytest.fixture
def real():
    """The folder of real logs, which are not part of the project."""
    if not SHARED_DATA.is_dir():
        unavailable("the real logs in ../shared/data are absent")
    return SHARED_DATA


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and checks its exit status."""

    def call(*arguments, status=0):
        try:
            ended = run([str(each) for each in arguments])
        except SystemExit as exit_:
            ended = exit_.code
        outcome = Outcome(ended, *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return call


def simulated(shape, rows, seed=0):
    return pa.Table.from_batches([each.log for each in simulate(shape, rows, seed)])


@pytest.fixture(scope="session")
def ads():
    return simulated("ads", 30_000)
