"""A loaded model as a file that several processes map, so that they share its memory.

The file is temporary: it lives in a private folder for one run of the server.
"""

import mmap
import pickle
from pathlib import Path

from trenches.state.state import State

_ALIGNMENT = 64
_LENGTH_BYTES = 8


def write(state: State, digest: str, path: Path) -> None:
    arrays: list[pickle.PickleBuffer] = []
    parts = state.settings, state.engine, state.schema, state.history, state.layer, digest
    frame, spans = pickle.dumps(parts, 5, buffer_callback=arrays.append), []
    with path.with_suffix(".new").open("wb") as file:
        for array in arrays:
            start = file.seek(-file.tell() % _ALIGNMENT, 1)
            spans.append((start, start + file.write(array.raw())))
        length = file.write(pickle.dumps((frame, spans)))
        file.write(length.to_bytes(_LENGTH_BYTES))
    path.with_suffix(".new").replace(path)


def read(path: Path) -> tuple[State, str]:
    with path.open("rb") as file:
        # Pages stay shared until they are written, and predicting writes only to small buffers.
        data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    length = int.from_bytes(data[-_LENGTH_BYTES:])
    frame, spans = pickle.loads(data[-_LENGTH_BYTES - length : -_LENGTH_BYTES])
    arrays = [data[start:stop] for start, stop in spans]
    settings, engine, schema, history, layer, digest = pickle.loads(frame, buffers=arrays)
    return State(settings, engine, schema, history=history, layer=layer), digest
