"""The canonical text of dates and times, which libraries format differently. It never changes."""

import numpy as np
from numpy import uint64

from trenches.jit import inline, outline
from trenches.jit.machine import load_byte, load_word
from trenches.jit.text import MINUS, PLUS, POINT, SPACE, ZERO, is_digit, word
from trenches.keys.hashing import GOLDEN, mix

COLON, _T, _Z = b":TZ"
_DATE, _CLOCK, _MIDNIGHT = word("0000-00-"), word("00:00:00"), word("00:00:00")
_DATE_BYTES, _CLOCK_BYTES, _ZONE_BYTES = 10, 8, 5


@inline
def _has_shape(data: np.ndarray, at: int, shape: uint64, length: int) -> bool:
    """Return whether the text matches `shape`, in which a zero stands for any digit."""
    fits = True
    for i in range(length):
        byte, wanted = load_byte(data, at + i), np.int64(shape >> uint64(8 * i)) & 0xFF
        fits &= is_digit(byte) if wanted == ZERO else byte == wanted
    return fits


@inline
def _zone(data: np.ndarray, at: int, stop: int) -> int:
    """Return the bytes of `+hhmm` as a number: 0 for UTC or no zone, and -1 if it is invalid."""
    size = stop - at
    if size == 0 or (size == 1 and load_byte(data, at) == _Z):
        return 0
    is_long = size == 5 or (size == 6 and load_byte(data, at + 3) == COLON)
    if not (is_long or size == 3) or load_byte(data, at) not in (PLUS, MINUS):
        return -1
    zone, is_utc = load_byte(data, at), True
    for i in range(1, _ZONE_BYTES):
        digit = ZERO
        if i < 3 or is_long:
            digit = load_byte(data, at + i if i < 3 else stop - _ZONE_BYTES + i)
        if not is_digit(digit):
            return -1
        zone, is_utc = zone | digit << 8 * i, is_utc and digit == ZERO
    return 0 if is_utc else zone


@outline
def parse(data: np.ndarray, start: int, stop: int) -> tuple[int, int]:
    """Return the end of the canonical text before its zone (-1 if it is no time), and the zone."""
    clock = start + _DATE_BYTES + 1
    if not (
        clock < stop
        and _has_shape(data, start, _DATE, 8)
        and _has_shape(data, start + 8, _DATE, 2)
        and load_byte(data, clock - 1) in (SPACE, _T)
    ):
        clock = start
    end = at = seconds = clock + _CLOCK_BYTES
    if seconds > stop or not _has_shape(data, clock, _CLOCK, _CLOCK_BYTES):
        return -1, 0
    if at + 1 < stop and load_byte(data, at) == POINT and is_digit(load_byte(data, at + 1)):
        at += 1
        while at < stop and is_digit(load_byte(data, at)):
            at += 1
            end = end if load_byte(data, at - 1) == ZERO else at
    zone = _zone(data, at, stop)
    if zone < 0:
        return -1, 0
    is_date = clock > start and not zone and end == seconds and load_word(data, clock) == _MIDNIGHT
    return clock - 1 if is_date else end, zone


@inline
def length(start: int, end: int, zone: int) -> int:
    return end - start + (_ZONE_BYTES if zone else 0)


@inline
def byte_at(data: np.ndarray, start: int, end: int, zone: int, place: int) -> int:
    if start + place >= end:
        return zone >> 8 * (start + place - end) & 0xFF
    byte = load_byte(data, start + place)
    return SPACE if byte == _T else byte


@outline
def key(seed: uint64, data: np.ndarray, start: int, end: int, zone: int) -> uint64:
    """Return `hash_text` of the canonical text, without writing it to memory."""
    size = length(start, end, zone)
    state = seed + uint64(size) * GOLDEN
    for first in range(0, size, 8):
        letters = uint64(0)
        for i in range(min(8, size - first)):
            letters |= uint64(byte_at(data, start, end, zone, first + i)) << uint64(8 * i)
        state = mix(state ^ letters)
    return max(state, uint64(1))
