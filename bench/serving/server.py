"""A server on loopback, for as long as a measurement takes."""

import contextlib
import http.client
import json
import re
import subprocess
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil  # type: ignore[import-untyped, unused-ignore]


@dataclass(frozen=True)
class Server:
    pid: int
    port: int

    def call(self, route: str, body: str | None = None) -> Any:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            method, headers = "POST" if body else "GET", {"Content-Type": "application/json"}
            connection.request(method, f"/v1/{route}", body, headers)
            answer = connection.getresponse()
            if answer.status >= 300:
                raise RuntimeError(f"{route}: {answer.status} {answer.read()!r}")
            return json.load(answer)

    def resident_megabytes(self) -> float:
        """With its learner. Pages that the two share count once."""
        own = psutil.Process(self.pid)
        return sum(each.memory_full_info().pss for each in (own, *own.children())) / 1e6


@contextlib.contextmanager
def running(*command: str | Path) -> Iterator[Server]:
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        try:
            for line in process.stderr:
                if found := re.search(r"Serving on .*:(\d+)", line):
                    break
                sys.stderr.write(line)
            else:
                raise RuntimeError(f"The server did not start: {command}")
            threading.Thread(target=sys.stderr.writelines, args=[process.stderr]).start()
            yield Server(process.pid, int(found[1]))
        finally:
            process.kill()
