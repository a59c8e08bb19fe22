"""The key of each kind of feature. This is permanent: `docs/keys.md` specifies it."""

import functools

import numpy as np
from numpy import uint64

from trenches.jit import inline, outline
from trenches.jit.machine import bits_of_float
from trenches.jit.text import MINUS, ZERO
from trenches.keys.column_names import normal_name
from trenches.keys.hashing import GOLDEN, as_key, combine, hash_text, mix

VERSION = 1
INTERCEPT = uint64(1 << 63)
MISSING = uint64(0)
USUAL_PER_OCTAVE = 2
_FRACTION_BITS = uint64(52)


@functools.lru_cache(maxsize=2**16)
def signal_seed(name: str, exact: bool = False) -> uint64:
    return text_key(GOLDEN, name if exact else normal_name(name))


def text_key(seed: uint64, text: str) -> uint64:
    """Return `hash_text` of a text, computed without compiling a kernel."""
    data = text.encode()
    with np.errstate(over="ignore"):
        state = seed + uint64(len(data)) * GOLDEN
        for start in range(0, max(1, len(data)), 8):
            state = mix(state ^ uint64(int.from_bytes(data[start : start + 8], "little")))
    return as_key(state)


@inline
def seed_of_text(data: np.ndarray, start: int, stop: int) -> uint64:
    return hash_text(GOLDEN, data, start, stop)


@inline
def numeric_key(seed: uint64) -> uint64:
    return combine(seed, uint64(1))


@inline
def bucket_key(seed: uint64, number: float, per_octave: int, edges_below: int) -> uint64:
    """Return the key of a number's bucket: of its sign, exponent, step in the octave and edges."""
    bits = bits_of_float(number)
    fraction = bits & ((uint64(1) << _FRACTION_BITS) - uint64(1))
    code = bits - fraction + ((fraction * uint64(per_octave)) >> _FRACTION_BITS)
    is_zero = (bits << uint64(1)) >> uint64(53) == 0
    return combine(combine(seed, uint64(2 + edges_below)), uint64(0) if is_zero else code)


@inline
def decimal_length(size: uint64, negative: bool) -> int:
    length = 1 + negative
    while size >= uint64(10):
        size //= uint64(10)
        length += 1
    return length


@outline
def integer_key(seed: uint64, size: uint64, negative: bool) -> uint64:
    """Return `hash_text` of an integer's decimal digits, without writing them to memory."""
    length = decimal_length(size, negative)
    first = second = third = uint64(0)
    for place in range(length):
        byte = (
            uint64(MINUS) if negative and place == length - 1 else size % uint64(10) + uint64(ZERO)
        )
        size //= uint64(10)
        third = (third << uint64(8)) | (second >> uint64(56))
        second = (second << uint64(8)) | (first >> uint64(56))
        first = (first << uint64(8)) | byte
    state = mix((seed + uint64(length) * GOLDEN) ^ first)
    state = mix(state ^ second) if length > 8 else state
    return as_key(mix(state ^ third) if length > 16 else state)
