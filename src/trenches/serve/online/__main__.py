"""The learner's process. Its arguments are the descriptors of its two connections to the server."""

import os
import signal
import sys
import threading
import traceback
from multiprocessing.connection import Connection
from multiprocessing.reduction import send_handle
from typing import TYPE_CHECKING, BinaryIO

from trenches.errors import MissingExtraError, TrenchesError
from trenches.process import prepare_process, resume_collecting

if TYPE_CHECKING:
    from trenches.serve.online.learner import OnlineLearner, Report


def main(events: Connection, updates: Connection) -> bool:
    prepare_process()
    options, show = updates.recv()
    # The server sends nothing more there, so this ends the learner when the server is killed.
    threading.Thread(target=lambda: os._exit(updates.poll(None)), daemon=True).start()
    from trenches.serve.online.learner import OnlineLearner

    def send(report: "Report", image: BinaryIO | None) -> None:
        updates.send((report, image is not None))
        if image:
            send_handle(updates, image.fileno(), os.getppid())

    resume_collecting()
    try:
        learner, stop = OnlineLearner(options, show), threading.Event()
        signal.signal(signal.SIGTERM, lambda *_: stop.set())
        threading.Thread(target=_store_events, args=(learner, events), daemon=True).start()
        return learner.run(stop, send)
    except (TrenchesError, MissingExtraError, OSError, MemoryError) as error:
        updates.send((error, False))
        return False


def _store_events(learner: "OnlineLearner", events: Connection) -> None:
    from trenches.serve.bodies import RefusalError

    while True:
        try:
            kind, body = events.recv()
        except (EOFError, OSError):
            return
        outcome: object
        try:
            outcome = learner.store(kind, body)
        except RefusalError as refusal:
            outcome = refusal
        except Exception as error:
            outcome = RefusalError(500, "The learner could not read this request.")
            traceback.print_exception(error)
        events.send((learner.report(), outcome))


if __name__ == "__main__":
    os._exit(0 if main(*(Connection(int(each)) for each in sys.argv[1:])) else 1)
