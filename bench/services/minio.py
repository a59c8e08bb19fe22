"""MinIO, a real S3 server."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import botocore.exceptions
import botocore.session

KEY, SECRET = "dummy-key", "dummy-secret-that-no-message-may-hold"
_INSTALLED = Path(__file__).parents[2] / "build" / "minio" / "bin"


def program() -> str | None:
    return shutil.which("minio") or shutil.which("minio", path=_INSTALLED)


def environment(endpoint: str) -> dict[str, str]:
    """Return the variables that send a client there, and keep it from asking a cloud's metadata."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "STORAGE_EMULATOR_HOST": endpoint,
        # Google's look-up cannot be turned off, only sent elsewhere.
        "GCE_METADATA_HOST": endpoint.removeprefix("http://"),
        "GCE_METADATA_IP": endpoint.removeprefix("http://"),
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }


@contextlib.contextmanager
def running() -> Iterator[Any]:
    """Start an empty server, and yield a botocore client of it."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    own = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET}
    own |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CI_CD": "1"}
    with tempfile.TemporaryDirectory() as folder:
        command = [str(program()), "server", "--quiet", "--address", address]
        command += ["--certs-dir", f"{folder}/certs", f"{folder}/data"]
        with subprocess.Popen(command, env=os.environ | own, stdout=subprocess.DEVNULL) as server:
            try:
                yield _client_when_ready(f"http://{address}")
            finally:
                server.kill()


def _client_when_ready(endpoint: str) -> Any:
    client = botocore.session.Session().create_client(
        "s3",
        "us-east-1",
        endpoint_url=endpoint,
        aws_access_key_id=KEY,
        aws_secret_access_key=SECRET,
    )
    deadline = time.monotonic() + 60
    while True:
        try:
            client.list_buckets()
            return client
        except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)
