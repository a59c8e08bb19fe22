"""A quick test that text is UTF-8 in composed form (NFC), so that é is one value however typed."""

import unicodedata

import numpy as np

from trenches.jit import inline, kernel
from trenches.jit.machine import load_word, unsigned
from trenches.jit.memory import pooled
from trenches.jit.text import read_only

_HIGH_BITS = np.uint64(0x8080808080808080)


def is_composed(data: np.ndarray) -> bool:
    """Return whether text is in NFC. Raise UnicodeDecodeError if it is not UTF-8."""
    if data.max(initial=0) < 0x80:
        return True
    runs = pooled(len(data), np.uint8)
    return unicodedata.is_normalized(
        "NFC", str(runs[: _copy_runs(read_only(data), runs)].data, "utf-8")
    )


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


@inline
def _high_bits(data: np.ndarray, at: int) -> np.uint64:
    first, second = load_word(data, at) | load_word(data, at + 8), load_word(data, at + 16)
    return (first | second | load_word(data, at + 24)) & _HIGH_BITS


@kernel
def _copy_runs(data: np.ndarray, out: np.ndarray) -> int:
    """Copy the bytes beyond ASCII, each run with the letter before it that it may combine with."""
    count = i = 0
    while i < len(data):
        while i + 32 <= len(data) and not _high_bits(data, i):
            i += 32
        stop = min(i + 32, len(data))
        for at in range(unsigned(i), unsigned(stop)):
            if data[at] >= 0x80:
                if at and data[at - unsigned(1)] < 0x80:
                    out[count], count = data[at - unsigned(1)], count + 1
                out[count], count = data[at], count + 1
        i = stop
    return count
