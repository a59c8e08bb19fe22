"""Keeps a forked child from waiting for ever on a lock of a thread that it does not have.

A fork waits for other threads to finish predicting. If one is learning, the child's copy of the model
is half changed, so it refuses to be used.
"""

import os
import threading
import weakref
from typing import Any

from trenches.errors import TrenchesError

_models: weakref.WeakSet[Any] = weakref.WeakSet()
_held: dict[int, list[Any]] = {}
"""The locks that each forking thread has taken."""


class _Refusal:
    """Takes the place of a lock."""

    def __enter__(self) -> None:
        raise TrenchesError(
            "This process was forked while another thread was training the model, so its copy is "
            "incomplete. Fork before or after learning, or load a saved model here."
        )

    def __exit__(self, *_: object) -> None:
        pass


def watch(model: Any) -> None:
    _models.add(model)


def _before() -> None:
    locks = _held[threading.get_ident()] = sorted({m._own_state.lock for m in _models}, key=id)
    for lock in locks:
        lock.acquire()


def _release() -> None:
    for lock in _held.pop(threading.get_ident(), ()):
        lock.release()


def _in_child() -> None:
    _release()
    for model in list(_models):
        if model._learning.locked():
            model._learning = model._own_state.lock = _Refusal()
            _models.discard(model)


os.register_at_fork(before=_before, after_in_parent=_release, after_in_child=_in_child)
