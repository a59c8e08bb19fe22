"""The manual's recipes for other tools, each in a process of its own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from conftest import simulated
from helpers import write
from requirements import peer

import trenches

PAGE = (Path(__file__).parents[1] / "docs/python.md").read_text()
RAY_DATA, MLFLOW = re.findall(r"```py\n(.*?)```", PAGE, re.S)
# On loopback, and without the process that asks the clouds' metadata addresses.
START_RAY = """
from unittest import mock
from trenches.cluster.connection import import_ray
ray = import_ray(None)
with mock.patch("ray._private.node.Node.start_api_server"):
    ray.init("local", num_cpus=3, include_dashboard=False, object_store_memory=2**28)
"""


def run(script, **variables):
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | variables)


@pytest.mark.long
def test_scoring_in_ray_data():
    peer("ray")
    model, rows = trenches.Model(ignore="time"), simulated("ads", 3000, seed=1)
    model.learn(simulated("ads", 5000))
    model.save("ctr.model")
    write("fresh.parquet", rows)
    run(START_RAY + RAY_DATA)
    scored = pq.read_table("scored")
    assert len(scored) == 3000
    assert scored["probability"].to_numpy() == pytest.approx(model.predict(scored), abs=1e-12)


@pytest.mark.long
def test_logging_a_run_to_mlflow():
    peer("alembic")
    write("clicks.csv", simulated("ads", 5000))
    check = """
client = mlflow.MlflowClient()
run = mlflow.last_active_run()
assert run.data.metrics["log_loss"] == summary.variants["default"].log_loss
assert run.data.params["l1"] == "0.5"
kept = client.download_artifacts(run.info.run_id, "ctr.model")
assert (trenches.load(kept).predict("clicks.csv") == model.predict("clicks.csv")).all()
"""
    run(MLFLOW + check, MLFLOW_TRACKING_URI="sqlite:///runs.db", MLFLOW_DISABLE_TELEMETRY="true")
