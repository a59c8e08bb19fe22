"""A quick test that text is UTF-8 in composed form (NFC), so that é is one value however typed."""

import unicodedata

import numpy as np

from trenches.jit import kernel
from trenches.jit.machine import load_word
from trenches.jit.text import read_only

_HIGH_BITS = np.uint64(0x8080808080808080)


def is_composed(data: np.ndarray) -> bool:
    """Return whether text is in NFC. Raise UnicodeDecodeError if it is not UTF-8."""
    if data.max(initial=0) < 0x80:
        return True
    runs = np.empty(len(data), np.uint8)
    return unicodedata.is_normalized(
        "NFC", str(runs[: _copy_runs(read_only(data), runs)].data, "utf-8")
    )


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


@kernel
def _copy_runs(data: np.ndarray, out: np.ndarray) -> int:
    """Copy the bytes beyond ASCII, each run with the letter before it that it may combine with."""
    count = i = 0
    while i < len(data):
        if i + 9 <= len(data) and not (load_word(data, i) | load_word(data, i + 1)) & _HIGH_BITS:
            i += 8
            continue
        if data[i] >= 0x80 or (i + 1 < len(data) and data[i + 1] >= 0x80):
            out[count] = data[i]
            count += 1
        i += 1
    return count
