"""A loaded model as a file that other processes map, so that they share its memory.

The file is temporary: it lasts for at most one run of the server.
"""

import copy
import mmap
import os
import pickle
import tempfile
from typing import BinaryIO, NamedTuple

import numpy as np

from trenches.engine.blend.blend import Blend
from trenches.state.state import State

_ALIGNMENT = 64
_LENGTH_BYTES = 8


class Image(NamedTuple):
    state: State
    digest: str
    changed_at: float | None


def anonymous_file() -> BinaryIO:
    """Return a file without a name. Where it can be, it is in memory, which a full disk spares."""
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("trenches"), "w+b")
    return tempfile.TemporaryFile()


def write(image: Image, file: BinaryIO) -> None:
    state, arrays = image.state, list[pickle.PickleBuffer]()
    engine = copy.copy(state.engine)
    engine.blend = engine.blend and Blend(engine.blend.weights, engine.blend.active)
    engine.sample = engine.history = None
    parts = state.settings, engine, state.schema, state.history, state.layer, image[1:]
    frame, spans = pickle.dumps(parts, 5, buffer_callback=arrays.append), []
    for array in arrays:
        start = file.seek(-file.tell() % _ALIGNMENT, 1)
        spans.append((start, start + file.write(array.raw())))
    length = file.write(pickle.dumps((frame, spans)))
    file.write(length.to_bytes(_LENGTH_BYTES))
    file.flush()


def read(descriptor: int) -> Image:
    # Pages stay shared until they are written, and predicting writes only to small buffers.
    data = memoryview(mmap.mmap(descriptor, 0, access=mmap.ACCESS_COPY))
    np.frombuffer(data, np.uint8)[:: mmap.PAGESIZE].max()  # So that no request waits for a page.
    length = int.from_bytes(data[-_LENGTH_BYTES:])
    frame, spans = pickle.loads(data[-_LENGTH_BYTES - length : -_LENGTH_BYTES])
    arrays = [data[start:stop] for start, stop in spans]
    settings, engine, schema, history, layer, rest = pickle.loads(frame, buffers=arrays)
    return Image(State(settings, engine, schema, history=history, layer=layer), *rest)
