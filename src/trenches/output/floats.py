"""Writes float columns as CSV lines, with the same text as Arrow's cast, several times faster.

A number is written with the fewest digits that read back as the same float64, and of those the
nearest. Only numbers from 1e-6 to below 10 are handled, for which 128-bit arithmetic is exact.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy import uint64

from trenches.jit import inline, kernel
from trenches.jit.machine import bits_of_float, high_product, leading_zeros, signed, store_word
from trenches.jit.memory import pooled
from trenches.jit.text import NEWLINE, POINT, ZERO, as_arrow

_SMALLEST, _LARGEST = 1e-6, 10.0
_LONGEST = len("0.0000012345678901234567,")
_POWERS_OF_5 = 5 ** np.arange(23, dtype=np.uint64)
_ZEROS = uint64(0x3030303030303030)


def float_lines(columns: Sequence[pa.Array], delimiter: str) -> pa.Array | None:
    """Return a line of text for each row, or None if any value is null or out of range."""
    if any(column.null_count for column in columns):
        return None
    values = pooled(len(columns) * len(columns[0]), np.float64).reshape(len(columns), -1)
    np.stack([column.to_numpy() for column in columns], out=values)
    if not (values.min() >= _SMALLEST and values.max() < _LARGEST):
        return None
    text, offsets = pooled(_LONGEST * values.size, np.uint8), np.zeros(len(values.T) + 1, np.int32)
    _write_lines(values, ord(delimiter), text, offsets)
    return as_arrow(text, offsets)


@inline
def _shortest(value: float) -> tuple[int, int]:
    """Return 16 or 17 digits, which end in zeros if fewer suffice, and how many are decimals."""
    # value = mantissa / 2^power. Times 10^decimals, neighbouring floats are 1 to 10 apart.
    bits = bits_of_float(value)
    mantissa, power = bits & uint64(2**52 - 1) | uint64(2**52), 1075 - signed(bits >> uint64(52))
    decimals = (power * 78913 >> 18) + 1  # 78913 / 2^18 is log10(2).
    gap, shift = _POWERS_OF_5[uint64(decimals)], power - decimals
    high, low = high_product(mantissa, gap), mantissa * gap
    whole = signed(high << uint64(64 - shift) | low >> uint64(shift))
    fraction = signed(low) & ((1 << shift) - 1)
    # Integers above `below` and up to `highest` read back as the value. At most one ends in 0.
    below = whole + ((2 * fraction - signed(gap)) >> (shift + 1))
    highest = whole + ((2 * fraction + signed(gap)) >> (shift + 1))
    shorter = signed(uint64(highest) // uint64(10)) * 10
    nearest = whole + ((2 * fraction + (whole & 1) + (1 << shift) - 1) >> (shift + 1))
    # A mask picks between them, because a branch would be mispredicted.
    return nearest + ((shorter - nearest) & ((below - shorter) >> 63)), decimals


@inline
def _eight_digits(number: uint64) -> uint64:
    """Return a word with one digit in each byte, the first digit in the lowest."""
    fours = number // uint64(10_000) | number % uint64(10_000) << uint64(32)
    upper = fours * uint64(10486) >> uint64(20) & uint64(0x7F0000007F)  # Each divided by 100.
    twos = upper | fours - uint64(100) * upper << uint64(16)
    tens = twos * uint64(103) >> uint64(10) & uint64(0x000F000F000F000F)  # Each divided by 10.
    return tens | twos - uint64(10) * tens << uint64(8)


@inline
def _write_number(value: float, text: np.ndarray, at: int) -> int:
    digits, decimals = _shortest(value)
    upper, end = uint64(digits) // uint64(10**8), at + decimals + 2
    last = _eight_digits(uint64(digits) % uint64(10**8))
    store_word(text, at, _ZEROS)
    text[uint64(end - 17)] = uint64(ZERO) + upper // uint64(10**8)
    store_word(text, end - 16, _eight_digits(upper % uint64(10**8)) | _ZEROS)
    store_word(text, end - 8, last | _ZEROS)
    text[uint64(at)], text[uint64(at + 1)] = text[uint64(at + 1)], POINT
    end -= leading_zeros(last) >> 3
    if last == 0:
        while text[end - 1] == ZERO:
            end -= 1
        end -= 1 if text[end - 1] == POINT else 0
    return end


@kernel
def _write_lines(values: np.ndarray, delimiter: int, text: np.ndarray, offsets: np.ndarray) -> None:
    at = 0
    for row in range(values.shape[1]):
        for column in range(len(values)):
            at = _write_number(values[column, row], text, at) + 1
            text[uint64(at - 1)] = delimiter
        text[uint64(at - 1)], offsets[row + 1] = NEWLINE, at
