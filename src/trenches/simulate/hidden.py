"""The hidden model's parameters. They are hashes, so they need no table and ignore the seed."""

import zlib

import numpy as np
import pyarrow as pa

# The four hexadecimal characters of every 16-bit number, packed in one integer each.
_HEX_QUADS = np.frombuffer(np.arange(1 << 16, dtype=">u2").tobytes().hex().encode(), np.uint32)


def scramble(name: str, values: np.ndarray) -> np.ndarray:
    """Map 32-bit integers one to one, and differently for each name (MurmurHash3's finaliser)."""
    bits = values.astype(np.uint32) + np.uint32(zlib.crc32(name.encode()))
    bits ^= bits >> 16
    bits *= np.uint32(0x85EBCA6B)
    bits ^= bits >> 13
    bits *= np.uint32(0xC2B2AE35)
    bits ^= bits >> 16
    return bits


def effect(name: str, values: np.ndarray) -> np.ndarray:
    """Return a fixed number for each value. Over many, the mean is 0 and the deviation 1."""
    bits = scramble(f"effect of {name}", values)
    # The difference of two uniform halves is triangular: bell-like, at a fraction of the cost.
    return ((bits >> 16).astype(np.float64) - (bits & 0xFFFF)) * (6**0.5 / 65536)


def hex_ids(name: str, values: np.ndarray) -> pa.Array:
    """Return a distinct id of 8 hexadecimal characters for each value."""
    bits = scramble(name, values)
    text = np.column_stack([_HEX_QUADS.take(bits >> 16), _HEX_QUADS.take(bits & 0xFFFF)])
    offsets = np.arange(0, 8 * len(bits) + 1, 8, dtype=np.int32)
    return pa.StringArray.from_buffers(len(bits), pa.py_buffer(offsets), pa.py_buffer(text))
