"""An array of any shape in a model file, in chunks of a bounded size."""

import math

import numpy as np

from trenches.state.file.container import Reader, Writer
from trenches.state.file.fields import Json

_NUMBERS_IN_CHUNK = 2**22


def write_array(array: np.ndarray, writer: Writer) -> Json:
    pieces = np.split(array.ravel(), range(_NUMBERS_IN_CHUNK, array.size, _NUMBERS_IN_CHUNK))
    chunks = writer.chunks({"number": piece} for piece in pieces if len(piece))
    return {"type": array.dtype.str, "shape": array.shape, "chunks": chunks}


def read_array(stored: Json, reader: Reader) -> np.ndarray:
    array, at = np.empty(math.prod(stored["shape"]), stored["type"]), 0
    for chunk in reader.chunks(stored["chunks"]):
        numbers = chunk["number"]
        array[at : at + len(numbers)] = numbers
        at += len(numbers)
    return array.reshape(stored["shape"])
