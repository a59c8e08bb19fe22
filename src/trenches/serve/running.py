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
from pathlib import Path
from typing import Any

import uvicorn

from trenches.errors import SettingsError, TrenchesError
from trenches.jobs.interrupts import on_signals
from trenches.notices import Notices, ShowMessage
from trenches.serve import image
from trenches.serve.http.app import ModelProvider, build_app
from trenches.serve.http.protocol import NoUpgradeProtocol
from trenches.serve.online.intake import Intake
from trenches.serve.online.stream import EventStream
from trenches.serve.online.supervisor import LearnerProcess
from trenches.serve.options import Options
from trenches.serve.reloading import Reloader, repeating
from trenches.serve.served import Served
from trenches.serve.traffic import Traffic
from trenches.state.file import model_file
from trenches.stores.locations import modified

_STOPS = signal.SIGINT, signal.SIGTERM
_SECONDS_TO_FINISH, _SECONDS_KEPT_ALIVE = 10, 75
# Python's usual 5 ms would be added to a prediction whenever another thread is busy.
_SWITCH_INTERVAL_SECONDS = 0.0002


def serve(options: Options, token: str | None, show: ShowMessage) -> bool:
    """Serve until SIGINT or SIGTERM, and return whether all went well."""
    with _bind(options, token) as listener:
        if options.processes > 1:
            return _supervise(options, listener, token, show)
        if options.state:
            with LearnerProcess(options, show) as learner:
                _run(options, learner, listener, token, show, Traffic())
            return learner.has_ended_well
        reloader = Reloader(options.model, lambda: _loaded(options, show), show)
        with repeating(reloader.poll):
            _run(options, reloader, listener, token, show, Traffic())
    return True


def _loaded(options: Options, show: ShowMessage) -> Served:
    state, manifest = model_file.load(options.model)
    return _served(image.Image(state, manifest["digest"], modified(options.model)), options, show)


def _served(model: image.Image, options: Options, show: ShowMessage) -> Served:
    state, digest, changed_at = model
    return Served(state, digest, options.variant, options.calibrated, Notices(show), changed_at)


def _bind(options: Options, token: str | None) -> socket.socket:
    """Return a bound socket, so that a port in use fails early. It is not listening yet."""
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


def _announce(listener: socket.socket, show: ShowMessage) -> None:
    listener.listen()
    host, port = listener.getsockname()[:2]
    show("note", f"Serving on http://{f'[{host}]' if ':' in host else host}:{port}")


def _run(
    options: Options,
    source: ModelProvider,
    listener: socket.socket,
    token: str | None,
    show: ShowMessage,
    traffic: Traffic,
) -> None:
    url = None if options.state else options.events
    intake = Intake(EventStream(url, options.max_pending)) if url else None
    config = uvicorn.Config(
        build_app(source, token, intake, traffic, options.explore),
        http=NoUpgradeProtocol,
        log_level="warning",
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        timeout_keep_alive=_SECONDS_KEPT_ALIVE,
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )
    server = uvicorn.Server(config)
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
    gc.freeze()
    # Uvicorn raises the signal again when it has stopped, which must not cut the last save short.
    with on_signals(lambda: setattr(server, "should_exit", True), *_STOPS):
        _announce(listener, show)
        server.run([listener])


def _supervise(
    options: Options, listener: socket.socket, token: str | None, show: ShowMessage
) -> bool:
    stop, context = threading.Event(), multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory(prefix="trenches-") as folder, on_signals(stop.set, *_STOPS):
        os.environ["PROMETHEUS_MULTIPROC_DIR"], path = folder, Path(folder, "image")

        def shared() -> Served:
            served = _loaded(options, show)
            with path.with_suffix(".new").open("wb") as file:
                image.write(image.Image(served.state, served.digest, served.changed_at), file)
            path.with_suffix(".new").replace(path)
            return _mapped(options, path, show)

        def started() -> multiprocessing.process.BaseProcess:
            worker = context.Process(
                target=_work, args=(options, path, listener, token, show, ready)
            )
            worker.start()
            return worker

        reloader, ready = Reloader(options.model, shared, show), context.Semaphore(0)

        def poll() -> None:
            before = reloader.problems
            reloader.poll()
            if reloader.problems != before:
                path.with_suffix(".problems").write_text("\n".join(reloader.problems))

        path.with_suffix(".problems").touch()
        workers, warm = [started() for _ in range(options.processes)], 0
        try:
            with repeating(poll):
                while not stop.is_set():
                    if ready.acquire(timeout=0.2):
                        warm += 1
                        if warm == len(workers):
                            _announce(listener, show)
                    for place, worker in enumerate(workers):
                        if not worker.is_alive() and not stop.is_set():
                            if warm < len(workers):
                                return False
                            show(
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


def _mapped(options: Options, path: Path, show: ShowMessage) -> Served:
    with path.open("rb") as file:
        return _served(image.read(file.fileno()), options, show)


def _work(
    options: Options,
    path: Path,
    listener: socket.socket,
    token: str | None,
    show: ShowMessage,
    ready: Any,
) -> None:
    parent, traffic = os.getppid(), Traffic(path.parent)
    reloader = Reloader(path, lambda: _mapped(options, path, show), lambda *_: None)

    def poll() -> None:
        reloader.poll()
        traffic.share()
        if os.getppid() != parent:
            os.kill(os.getpid(), signal.SIGTERM)
        reloader.problems = path.with_suffix(".problems").read_text().splitlines()

    with repeating(poll):
        _run(options, reloader, listener, token, lambda *_: ready.release(), traffic)
