"""A dictionary that numbers distinct 64-bit hashes 1, 2, 3, ... in the order that they come.

With 2^b slots, a hash's home slot is the top b bits of hash * GOLDEN. A slot holds

    the product's other 64 - b bits | 1 bit, set if the hash is not at home | its code, in b - 1 bits

so one load tells for certain whether a hash is at home, and gives its code. The hash 0 stands for a
missing cell. It has the code 0, and slot 0.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy import uint64

from trenches import limits
from trenches.jit import inline, kernel, outline
from trenches.jit.machine import mark_at_least, prefetch, signed, trailing_zeros, unlikely, unsigned
from trenches.keys.hashing import GOLDEN

TILE = 1024
"""How many hashes are looked up together, so that their waits for memory overlap."""

# The places in a dictionary's `sizes`: the next code; the last code from before it was cleared, which
# the slots count from; log2 of the slots in use; and the most that has been.
COUNT, BASE, BITS, MOST_BITS = range(4)
_FEWEST_BITS = 12
_EMPTY = ~uint64(0)


class Dictionary(NamedTuple):
    slots: np.ndarray
    """Only as many are used as the codes need."""
    hashes: np.ndarray
    """By code."""
    sizes: np.ndarray
    misses: np.ndarray

    @classmethod
    def with_room(cls, most: int) -> Self:
        slots = np.empty(1 << max(_FEWEST_BITS, (2 * most + 4).bit_length()), uint64)
        misses = np.empty(TILE + limits.COLUMNS, np.uint32)
        return cls(
            slots, np.zeros(most + 1, uint64), np.array([1, 0, _FEWEST_BITS, _FEWEST_BITS]), misses
        )


@inline
def _empty_slots(dictionary: Dictionary, bits: int) -> None:
    sizes = dictionary.sizes
    sizes[BITS], sizes[MOST_BITS] = bits, max(bits, sizes[MOST_BITS])
    for slot in range(unsigned(1 << bits)):
        dictionary.slots[slot] = _EMPTY
    dictionary.slots[0] = 0


@inline
def clear(dictionary: Dictionary, expected: int) -> None:
    """Forget the hashes, but go on numbering. Start with room for the `expected`, or as many as ever."""
    bits = 4
    while 1 << bits < 4 * expected and bits < dictionary.sizes[MOST_BITS]:
        bits += 1
    dictionary.sizes[BASE] = dictionary.sizes[COUNT] - 1
    _empty_slots(dictionary, bits)


@inline
def _find_or_add(dictionary: Dictionary, hashed: uint64, new_code: uint64) -> uint64:
    slots, bits, base = (
        dictionary.slots,
        unsigned(dictionary.sizes[BITS]),
        unsigned(dictionary.sizes[BASE]),
    )
    away, product = uint64(1) << (bits - uint64(1)), hashed * GOLDEN
    slot = home = product >> (uint64(64) - bits)
    while slots[slot] != _EMPTY:
        if (slots[slot] ^ (product << bits)) >> bits == 0:
            code = base + (slots[slot] & (away - uint64(1))) if slot else uint64(0)
            if dictionary.hashes[code] == hashed:
                return code
        slot = (slot + uint64(1)) & (away + away - uint64(1))
    slots[slot] = (product << bits) | (away if slot != home else uint64(0)) | (new_code - base)
    return new_code


@outline
def _grow(dictionary: Dictionary) -> None:
    count, base, bits = dictionary.sizes[COUNT], dictionary.sizes[BASE], dictionary.sizes[BITS]
    while 2 * (count - base + 1) >= 1 << bits:
        bits += 1
    _empty_slots(dictionary, bits)
    for code in range(unsigned(base + 1), unsigned(count)):
        _find_or_add(dictionary, dictionary.hashes[code], unsigned(code))


@inline
def code_of(dictionary: Dictionary, hashed: uint64) -> tuple[int, bool]:
    """Return the code of a hash, and whether the hash is new."""
    count = dictionary.sizes[COUNT]
    if unlikely(2 * (count - dictionary.sizes[BASE] + 1) >= 1 << dictionary.sizes[BITS]):
        _grow(dictionary)
    code = signed(_find_or_add(dictionary, hashed, unsigned(count)))
    if code == count:
        dictionary.hashes[unsigned(count)], dictionary.sizes[COUNT] = hashed, count + 1
    return code, code == count


@inline
def prefetch_home(slots: np.ndarray, bits: int, hashed: uint64) -> None:
    prefetch(slots, 8 * signed((hashed * GOLDEN) >> unsigned(64 - bits)))


@inline
def look_up(dictionary: Dictionary, hashes: np.ndarray, codes: np.ndarray) -> int:
    """Fill in the codes of the hashes that are at home. Return how many `misses` need `code_of`.

    No branch or address depends on what a slot holds, so the waits for memory overlap.
    """
    slots, bits, count = dictionary.slots, unsigned(dictionary.sizes[BITS]), uint64(0)
    away, shift = uint64(1) << (bits - uint64(1)), uint64(64) - bits
    for i in range(unsigned(len(hashes))):
        product = hashes[i] * GOLDEN
        codes[i] = min(slots[product >> shift] ^ (product << bits), away)
    for start in range(0, len(hashes), 64):
        missed = mark_at_least(codes, start, len(hashes), signed(away))
        while missed:
            dictionary.misses[count], count = start + trailing_zeros(missed), count + uint64(1)
            missed &= missed - uint64(1)
    base = np.uint32(dictionary.sizes[BASE])
    for i in range(unsigned(len(hashes) if base else 0)):
        codes[i] += base if codes[i] else np.uint32(0)
    return signed(count)


def numbered(hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each hash's code, the hash of each code, and the place where each first occurs."""
    dictionary = Dictionary.with_room(len(hashes))
    codes, firsts = np.empty(len(hashes), np.uint32), np.zeros(len(hashes) + 1, np.int64)
    count = _number(dictionary, hashes, codes, firsts)
    return codes, dictionary.hashes[:count].copy(), firsts[:count].copy()


@kernel
def _number(
    dictionary: Dictionary, hashes: np.ndarray, codes: np.ndarray, firsts: np.ndarray
) -> int:
    clear(dictionary, len(hashes))
    for start in range(0, len(hashes), TILE):
        for i in dictionary.misses[
            : look_up(dictionary, hashes[start : start + TILE], codes[start:])
        ]:
            codes[start + i], is_new = code_of(dictionary, hashes[start + i])
            if is_new:
                firsts[codes[start + i]] = start + i
    return dictionary.sizes[COUNT]
