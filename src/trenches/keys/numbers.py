"""Decimal text to the nearest float64, so that a number is the same from CSV as from Parquet."""

import math

import numpy as np
from numpy import uint64

from trenches.jit import inline, outline
from trenches.jit.machine import float_of_bits, high_product, leading_zeros, load_byte
from trenches.jit.text import MINUS, PLUS, POINT, ZERO, is_digit, word
from trenches.keys.hashing import short_word

_LEAST, _MOST = -342, 308
_EXACT_TENS = 10.0 ** np.arange(23)
_INF, _INFINITY, _NAN = word("inf"), word("infinity"), word("nan")
_EXPONENT = ord("e")


def _leading_bits_of_power_of_five(power: int) -> tuple[int, int]:
    five = 5 ** abs(power)
    if power < 0:
        five = (
            2 ** (five.bit_length() * (1 if power >= -27 else 2) + 127 + (power < -27)) // five + 1
        )
    bits = (five << 128) >> five.bit_length()
    return bits >> 64, bits & (2**64 - 1)


_FIVES = np.array([_leading_bits_of_power_of_five(p) for p in range(_LEAST, _MOST + 1)], np.uint64)


@inline
def lower_word(data: np.ndarray, start: int, stop: int) -> uint64:
    """Return one to eight bytes as a word, in lower case. Return 0 for any other length."""
    if not 0 < stop - start <= 8:
        return uint64(0)
    letters = short_word(data, start, stop - start)
    return letters | ((letters & uint64(0x4040404040404040)) >> uint64(1))


@outline
def _scaled(digits: uint64, power: int) -> float:
    """Return digits * 10^power, rounded by the Eisel-Lemire method. Subnormals become 0."""
    if digits == 0 or power < _LEAST:
        return 0.0
    if power > _MOST:
        return math.inf
    zeros = leading_zeros(digits)
    digits <<= uint64(zeros)
    upper, lower = _FIVES[power - _LEAST, 0], _FIVES[power - _LEAST, 1]
    high, low = high_product(digits, upper), digits * upper
    if high & uint64(0x1FF) == 0x1FF:
        carried = high_product(digits, lower)
        low += carried
        high += uint64(low < carried)
    top = high >> uint64(63)
    mantissa = high >> (top + uint64(9))
    exponent = ((217706 * power) >> 16) + 1086 + np.int64(top) - zeros
    is_tie = low <= 1 and -4 <= power <= 23 and mantissa << (top + uint64(9)) == high
    if is_tie and mantissa & uint64(3) == 1:
        mantissa -= uint64(1)
    mantissa = (mantissa + uint64(1)) >> uint64(1)
    if not 0 < exponent < 2047:
        return 0.0 if exponent <= 0 else math.inf
    # The mantissa's leading bit, and any carry out of it, add into the exponent.
    return float_of_bits((uint64(exponent - 1) << uint64(52)) + mantissa)


@inline
def _exponent(data: np.ndarray, at: int, stop: int) -> tuple[int, int]:
    """Return the value of an exponent such as e-5 and its end, or 0 and `at` if there is none."""
    if at + 1 >= stop or load_byte(data, at) | 32 != _EXPONENT:
        return 0, at
    sign = load_byte(data, at + 1)
    first = end = at + 1 + ((sign == MINUS) | (sign == PLUS))
    value = 0
    while end < stop and is_digit(load_byte(data, end)):
        value = min(value * 10 + load_byte(data, end) - ZERO, 10**9)
        end += 1
    return (-value if sign == MINUS else value), (end if end > first else at)


@outline
def parse_number(data: np.ndarray, start: int, stop: int) -> tuple[float, bool]:
    """Return the number in a span, and whether it is one. Digits after the 19th are dropped."""
    first = load_byte(data, start) if start < stop else 0
    sign = -1.0 if first == MINUS else 1.0
    at = start = start + ((first == MINUS) | (first == PLUS))
    digits, power, points = uint64(0), 0, 0
    while at < stop:
        byte = load_byte(data, at)
        if not is_digit(byte):
            if byte != POINT or points:
                break
            points = 1
        elif digits < uint64(10**18):
            digits = digits * uint64(10) + uint64(byte - ZERO)
            power -= points
        else:
            power += 1 - points
        at += 1
    if at - start == points:
        name = lower_word(data, start, stop)
        if name in (_INF, _INFINITY):
            return sign * math.inf, True
        return math.nan, name == _NAN
    exponent, at = _exponent(data, at, stop)
    power += exponent
    if digits <= uint64(2**53) and -22 <= power <= 22:
        size = digits * _EXACT_TENS[power] if power >= 0 else digits / _EXACT_TENS[-power]
    else:
        size = _scaled(digits, power)
    return sign * size, at == stop
