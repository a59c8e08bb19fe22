"""Runs the routes on uvicorn, in this process or in several."""

import gc
import ipaddress
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import uvicorn

from trenches.errors import SettingsError, TrenchesError
from trenches.jobs.interrupts import on_signals
from trenches.notices import Notices
from trenches.serve import image
from trenches.serve.http.app import ModelProvider, build_app
from trenches.serve.online.learner import OnlineLearner
from trenches.serve.online.stream import EventStream
from trenches.serve.options import Options
from trenches.serve.reloading import Reloader, repeating
from trenches.serve.served import Served
from trenches.state.file import model_file

Say = Callable[[str, str], None]

_STOPS = signal.SIGINT, signal.SIGTERM
_SECONDS_TO_FINISH, _SECONDS_KEPT_ALIVE = 10, 75
# Python's usual 5 ms would be added to a prediction whenever the learner is busy.
_SECONDS_BETWEEN_THREADS = 0.0002


def serve(options: Options, token: str | None, say: Say) -> bool:
    """Until SIGINT or SIGTERM. Returns whether all went well."""
    with _bound(options, token) as listener:
        if options.processes > 1:
            return _supervise(options, listener, token, say)
        if options.state:
            with OnlineLearner(options, say) as learner:
                _run(options, learner, listener, token, say)
            return not learner.status().problems
        reloader = Reloader(options.model, lambda: _loaded(options, say), say)
        with repeating(reloader.look):
            _run(options, reloader, listener, token, say)
    return True


def _loaded(options: Options, say: Say) -> Served:
    state, manifest = model_file.load(options.model)
    return Served(state, manifest["digest"], options.variant, options.calibrated, Notices(say))


def _bound(options: Options, token: str | None) -> socket.socket:
    """Bound, so that a port in use fails at once. It listens only when the model is warm."""
    try:
        found = socket.getaddrinfo(options.host, options.port, type=socket.SOCK_STREAM)
        family, kind, protocol, _, address = min(found, key=lambda each: each[0])
        takes_events = options.state or options.events
        if takes_events and not token and not ipaddress.ip_address(address[0]).is_loopback:
            raise SettingsError(
                f"To take events on {options.host}, set TRENCHES_TOKEN: it is not loopback."
            )
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        raise TrenchesError(
            f"Cannot listen on {options.host}, port {options.port}: {error.strerror}."
        ) from None
    return listener


def _announce(listener: socket.socket, say: Say) -> None:
    listener.listen()
    host, port = listener.getsockname()[:2]
    say("note", f"Serving on http://{f'[{host}]' if ':' in host else host}:{port}")


def _run(
    options: Options, source: ModelProvider, listener: socket.socket, token: str | None, say: Say
) -> None:
    stream = EventStream(options.events, options.max_pending) if options.events else None
    config = uvicorn.Config(
        build_app(source, token, source.log if isinstance(source, OnlineLearner) else stream),
        log_level="warning",
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        timeout_keep_alive=_SECONDS_KEPT_ALIVE,
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )
    server = uvicorn.Server(config)
    sys.setswitchinterval(_SECONDS_BETWEEN_THREADS)
    gc.freeze()
    # Uvicorn raises the signal again when it has stopped, which must not cut the last save short.
    with on_signals(lambda: setattr(server, "should_exit", True), *_STOPS):
        _announce(listener, say)
        server.run([listener])


def _supervise(options: Options, listener: socket.socket, token: str | None, say: Say) -> bool:
    stop, context = threading.Event(), multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory(prefix="trenches-") as folder, on_signals(stop.set, *_STOPS):
        os.environ["PROMETHEUS_MULTIPROC_DIR"], path = folder, Path(folder, "image")

        def shared() -> Served:
            served = _loaded(options, say)
            image.write(served.state, served.digest, path)
            return _mapped(options, path, say)

        def started() -> multiprocessing.process.BaseProcess:
            worker = context.Process(
                target=_work, args=(options, path, listener, token, say, ready)
            )
            worker.start()
            return worker

        reloader, ready = Reloader(options.model, shared, say), context.Semaphore(0)

        def look() -> None:
            before = reloader.problems
            reloader.look()
            if reloader.problems != before:
                path.with_suffix(".problems").write_text("\n".join(reloader.problems))

        path.with_suffix(".problems").touch()
        workers, warm = [started() for _ in range(options.processes)], 0
        try:
            with repeating(look):
                while not stop.is_set():
                    if ready.acquire(timeout=0.2) and (warm := warm + 1) == len(workers):
                        _announce(listener, say)
                    for place, worker in enumerate(workers):
                        if not worker.is_alive() and not stop.is_set():
                            if warm < len(workers):
                                return False
                            say(
                                "warning",
                                f"A process ended with {worker.exitcode}: starting another.",
                            )
                            workers[place] = started()
        finally:
            for worker in workers:
                worker.terminate()
            for worker in workers:
                worker.join()
    return True


def _mapped(options: Options, path: Path, say: Say) -> Served:
    return Served(*image.read(path), options.variant, options.calibrated, Notices(say))


def _work(
    options: Options, path: Path, listener: socket.socket, token: str | None, say: Say, ready: Any
) -> None:
    parent = os.getppid()
    reloader = Reloader(path, lambda: _mapped(options, path, say), lambda *_: None)

    def look() -> None:
        reloader.look()
        if os.getppid() != parent:
            os.kill(os.getpid(), signal.SIGTERM)
        reloader.problems = path.with_suffix(".problems").read_text().splitlines()

    with repeating(look):
        _run(options, reloader, listener, token, lambda *_: ready.release())
