"""Runs the learner in a process of its own, so that scoring never waits for it.

The learner checks and logs the events, and hands over an image of the model as that changes.
"""

import contextlib
import dataclasses
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from typing import Self

from trenches.errors import TrenchesError
from trenches.notices import Notices, ShowMessage
from trenches.output.locks import lock_folder
from trenches.process import SIGNALLED
from trenches.serve import image
from trenches.serve.bodies import Receipt, RefusalError
from trenches.serve.online.folder import StateFolder
from trenches.serve.online.learner import Report
from trenches.serve.online.stream import ClaimError
from trenches.serve.options import Options
from trenches.serve.served import Served
from trenches.serve.status import Status

_SECONDS_EVENTS_WAIT = 10
_LONGEST_PAUSE, _STEADY_SECONDS, _FAILURES_IN_A_ROW = 30, 60, 3
_SECONDS_TO_LET_GO = 0.05


class LearnerProcess:
    def __init__(self, options: Options, show: ShowMessage) -> None:
        assert options.state is not None
        self._options, self._show, self._lock = options, show, lock_folder(options.state)
        self._restarts = self._failures = 0
        self._ending = ""
        """Why the learner is not running."""
        self._is_up, self._stop = threading.Event(), threading.Event()
        self._asking, self._changing = threading.Lock(), threading.Lock()
        self._start()
        try:
            self._report, first = self._receive()
            assert first
            state, digest, changed_at = first
            self.served = Served(
                state, digest, options.variant, options.calibrated, Notices(show), changed_at
            )
        except BaseException as error:
            self._end()
            self._lock.close()
            if isinstance(error, EOFError):
                raise TrenchesError(f"The learner ended with {self._process.returncode}.") from None
            raise
        # The first model's file may be replaced before the learner is next started.
        self._options = dataclasses.replace(options, model=StateFolder(options.state).checkpoint)
        self._is_up.set()
        self._thread = threading.Thread(target=self._supervise)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._changing:
            self._stop.set()
            self._process.terminate()
        self._thread.join()
        self._lock.close()

    @property
    def has_failed(self) -> bool:
        """Return whether starting it again does not help."""
        return self._failures >= _FAILURES_IN_A_ROW and not self._is_up.is_set()

    @property
    def has_ended_well(self) -> bool:
        is_saved = self._process.returncode in (0, -signal.SIGTERM, SIGNALLED + signal.SIGTERM)
        return is_saved and not self.has_failed

    def status(self) -> Status:
        (at, status, due), served = self._report, self.served
        (rows, clicks), is_up = served.state.history.served, self._is_up.is_set()
        pending = max(0, status.pending - rows)
        return status.model_copy(
            update={
                "model": served.digest,
                "rows_learned": rows,
                "clicks_learned": clicks,
                "pending": pending,
                "learner_lag_seconds": max(0.0, time.monotonic() - at - due)
                if pending and due is not None
                else 0.0,
                "learner_pid": self._process.pid if is_up else None,
                "learner_restarts": self._restarts,
                "problems": status.problems if is_up else [self._ending],
            }
        )

    def store(self, kind: str, body: bytes, arrived: float) -> Receipt:
        """Have the learner log a request's events. While it starts again, this waits for it."""
        deadline = arrived + _SECONDS_EVENTS_WAIT
        while self._is_up.wait(0 if self.has_failed else max(0, deadline - time.monotonic())):
            with self._asking, contextlib.suppress(EOFError, OSError):
                self._events.send((kind, body))
                report, outcome = self._events.recv()
                self._take(report)
                if isinstance(outcome, RefusalError):
                    raise outcome
                return outcome
            if time.monotonic() > deadline:
                break
            time.sleep(_SECONDS_TO_LET_GO)
        raise RefusalError(503, f"{self._ending} Send the events again later.")

    def _start(self) -> None:
        (self._events, events), (self._updates, updates) = (
            multiprocessing.Pipe() for _ in range(2)
        )
        with events, updates:
            theirs = [events.fileno(), updates.fileno()]
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "trenches.serve.online", *map(str, theirs)],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                pass_fds=[*theirs, self._lock.fileno()],
                process_group=0,  # Ctrl-C is for the server, which first finishes its requests.
            )
        with contextlib.suppress(OSError):
            self._updates.send((self._options, self._show))

    def _end(self) -> None:
        self._updates.close()
        self._process.wait()
        with self._asking:
            self._events.close()

    def _receive(self) -> tuple[Report, image.Image | None]:
        message, has_image = self._updates.recv()
        if isinstance(message, Exception):
            raise message
        return message, _received_image(self._updates) if has_image else None

    def _take(self, report: Report) -> None:
        with self._changing:
            self._report = max(self._report, report, key=lambda each: each.at)

    def _follow(self) -> None:
        """Take up the learner's reports and images, until it ends."""
        started = time.monotonic()
        while True:
            (report, new), old = self._receive(), self.served
            # A learner that was started again first has to catch up with what is served.
            if new and new.state.history.served[0] >= old.state.history.served[0]:
                self.served = old.later(*new)
            self._take(report)
            self._is_up.set()
            if time.monotonic() - started > _STEADY_SECONDS:
                self._failures = 0
            if self.served is not old:
                time.sleep(_SECONDS_TO_LET_GO)  # Unmapping takes long, so no request should do it.
            del old, new

    def _supervise(self) -> None:
        while True:
            try:
                self._follow()
            except Exception as error:
                cause = "" if isinstance(error, EOFError | ConnectionError) else f" {error}"
                self._ending = f"The learner has stopped.{cause}"
                is_final = isinstance(error, ClaimError)
            self._is_up.clear()
            if not cause:
                self._process.wait()
            self._end()
            if self._stop.is_set():
                return
            code = self._process.returncode
            self._failures = _FAILURES_IN_A_ROW if is_final else self._failures + (code == 1)
            if not is_final:
                self._ending = f"The learner ended with {code}, and is being started again.{cause}"
            self._show("warning", self._ending)
            pause = min(2 ** min(self._failures, 10) - 1, _LONGEST_PAUSE)
            if is_final or self._stop.wait(pause):
                return
            with self._changing:
                if self._stop.is_set():
                    return
                self._restarts += 1
                self._start()


def _received_image(connection: Connection) -> image.Image:
    descriptor = recv_handle(connection)
    try:
        return image.read(descriptor)
    finally:
        os.close(descriptor)
