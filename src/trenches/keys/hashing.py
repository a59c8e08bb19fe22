"""The hash functions under every key. Model files depend on them: they never change.

`docs/keys.md` specifies them.
"""

import numpy as np
from numpy import uint64

from trenches.jit import inline
from trenches.jit.machine import load_byte, load_word

GOLDEN = uint64(0x9E3779B97F4A7C15)


@inline
def mix(word: uint64) -> uint64:
    """Return the word scrambled by the finaliser of SplitMix64."""
    word = (word ^ (word >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> uint64(27))) * uint64(0x94D049BB133111EB)
    return word ^ (word >> uint64(31))


@inline
def as_key(hashed: uint64) -> uint64:
    """Return the hash as a key. 0 becomes 1, because 0 marks empty slots and missing cells."""
    return max(hashed, uint64(1))


@inline
def combine(left: uint64, right: uint64) -> uint64:
    return as_key(mix(left * GOLDEN + right))


@inline
def short_word(data: np.ndarray, start: int, length: int) -> uint64:
    """Return one to eight bytes as a little-endian number."""
    if start + 8 <= len(data):
        return load_word(data, start) & (~uint64(0) >> uint64(64 - 8 * length))
    word = uint64(0)
    while length > 0:
        length -= 1
        word = word << uint64(8) | uint64(load_byte(data, start + length))
    return word


@inline
def hash_short(seed: uint64, word: uint64, length: int) -> uint64:
    """Return `hash_text` of up to eight bytes that are already in a word."""
    return as_key(mix((seed + uint64(length) * GOLDEN) ^ word))


@inline
def hash_two_words(seed: uint64, head: uint64, tail: uint64, length: int) -> uint64:
    """Return `hash_text` of the first 1 to 16 bytes of two words. Loops over it vectorise."""
    state = seed + uint64(length) * GOLDEN
    state, last = (mix(state ^ head), tail) if length > 8 else (state, head)
    return as_key(mix(state ^ (last & (~uint64(0) >> uint64(-8 * length & 63)))))


@inline
def unmixed_hash(seed: uint64, data: np.ndarray, start: int, stop: int) -> uint64:
    """Return `hash_text` before its last `mix`. Two texts share it only if they share their key."""
    state = seed + uint64(stop - start) * GOLDEN
    while stop - start > 8:
        state = mix(state ^ load_word(data, start))
        start += 8
    return state ^ (short_word(data, start, stop - start) if stop > start else uint64(0))


@inline
def hash_text(seed: uint64, data: np.ndarray, start: int, stop: int) -> uint64:
    return as_key(mix(unmixed_hash(seed, data, start, stop)))
