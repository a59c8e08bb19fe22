"""A bucket in MinIO, a proxy that makes it fail, and a Kafka cluster. All are on loopback."""

import contextlib
import http.client
import http.server
import importlib
import itertools
import threading
from pathlib import Path

import pytest
from requirements import peer, unavailable

_NUMBERS = itertools.count()


class Bucket:
    def __init__(self, client):
        self.client, self.name = client, f"bucket{next(_NUMBERS)}"
        client.create_bucket(Bucket=self.name)

    def __truediv__(self, key):
        return f"s3://{self.name}/{key}"

    def put(self, key, content):
        body = content.read_bytes() if isinstance(content, Path) else content
        self.client.put_object(Bucket=self.name, Key=key, Body=body)
        return self / key

    def put_folder(self, key, folder):
        for path in Path(folder).rglob("*"):
            if path.is_file():
                self.put(f"{key}/{path.relative_to(folder)}", path)
        return self / key

    def get(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def keys(self):
        return [
            each["Key"]
            for each in self.client.list_objects_v2(Bucket=self.name).get("Contents", [])
        ]


def _minio():
    peer("obstore")
    return importlib.import_module("bench.services.minio")


@pytest.fixture(scope="session")
def s3_client():
    if not _minio().program():
        unavailable("minio is not installed")
    with _minio().running() as client:
        yield client


@pytest.fixture
def bucket(s3_client, monkeypatch):
    send_to(s3_client.meta.endpoint_url, monkeypatch)
    return Bucket(s3_client)


def send_to(endpoint, monkeypatch):
    for name, value in _minio().environment(endpoint).items():
        monkeypatch.setenv(name, value)


class Proxy(http.server.ThreadingHTTPServer):
    """Passes requests on, unless `fault(method, path)` gives a fault.

    That is a status, a status with S3's error code, "drop", "cut" or "lose".
    """

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Passing)
        self.target, self.fault, self.seen = target, lambda *_: None, []
        self.tokens = set()


class _Passing(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.fault(self.command, self.path)
        self.server.seen.append((self.command, self.path, fault))
        if fault == "drop":
            return
        asked = dict(self.headers)
        if asked.get("authorization", "").startswith(
            "Bearer "
        ):  # Google's kind, which MinIO refuses.
            self.server.tokens.add(asked.pop("authorization"))
        status, headers, content = fault, [("Content-Length", "0")], b""
        if isinstance(fault, tuple):
            status, content = fault[0], f"<Error><Code>{fault[1]}</Code></Error>".encode()
            headers = [("Content-Length", str(len(content)))]
        elif not isinstance(fault, int):
            with contextlib.closing(http.client.HTTPConnection(self.server.target)) as store:
                store.request(self.command, self.path, body, asked)
                found = store.getresponse()
                status, headers, content = found.status, found.getheaders(), found.read()
        if fault == "lose":
            return
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() != "transfer-encoding":
                self.send_header(name, value)
        self.end_headers()
        with contextlib.suppress(OSError):
            self.wfile.write(content[: len(content) // 2] if fault == "cut" else content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer


@pytest.fixture
def proxy(bucket, monkeypatch):
    with Proxy(bucket.client.meta.endpoint_url.removeprefix("http://")) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        send_to(f"http://127.0.0.1:{server.server_port}", monkeypatch)
        yield server
        server.shutdown()


@pytest.fixture
def kafka():
    peer("confluent_kafka")
    with contextlib.closing(
        importlib.import_module("bench.services.kafka").MockCluster()
    ) as cluster:
        yield cluster
