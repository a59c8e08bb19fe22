"""Parses lines of sparse text straight to keys. `docs/input.md` has the grammar."""

import math
from typing import NamedTuple

import numpy as np
from numpy import uint64

from trenches import limits
from trenches.features.cells.cell_kernels import parse_label
from trenches.features.cells.rows import FeatureRows
from trenches.features.schema.schema import INTERCEPT_SIGNAL
from trenches.jit import inline, kernel, outline
from trenches.jit.machine import (
    load_byte,
    load_word,
    match_64_bytes,
    signed,
)
from trenches.jit.text import (
    MINUS,
    PLUS,
    POINT,
    SPACE,
    TAB,
    ZERO,
    Grid,
    is_digit,
    list_matches,
    trimmed,
)
from trenches.keys import feature_keys as key_of
from trenches.keys.hashing import hash_text, hash_two_words
from trenches.keys.numbers import parse_number
from trenches.readers.formats.sparse import BAR, BODY, COLON, HEAD, word_end

# A format's number is how many colons each of its features has.
VW, LIBSVM, LIBFFM = range(3)
# What can be wrong with a word.
FINE, BAD_NUMBER, BAD_FEATURE, BAD_LABEL, NO_LABEL, BAD_WEIGHT, SURPLUS = range(7)
LEFT_OUT = -1
SPARE_STOPS = 80
MOST_UNNAMED = 1024


class Namespaces(NamedTuple):
    seeds: np.ndarray
    """Sorted."""
    signals: np.ndarray
    """One for each seed, then one for all other namespaces. LEFT_OUT for an unused one."""


class Unnamed(NamedTuple):
    """The namespaces found so far that the schema does not name, numbered from 1."""

    seeds: np.ndarray
    """A hash table, like `numbers`."""
    numbers: np.ndarray
    spans: np.ndarray
    """Where each one's name is in the text. `spans[0, 0]` is how many there are."""

    @classmethod
    def empty(cls) -> "Unnamed":
        slots, spans = 4 * MOST_UNNAMED, np.zeros((MOST_UNNAMED + 1, 2), np.int64)
        return cls(np.zeros(slots, uint64), np.zeros(slots, np.uint16), spans)


@inline
def _signal_of(spaces: Namespaces, unnamed: Unnamed, seed: uint64, start: int, stop: int) -> int:
    """Return a namespace's signal. An unnamed one has the last signal, plus its own number."""
    low, high = 0, len(spaces.seeds)
    while low < high:
        middle = (low + high) >> 1
        if spaces.seeds[middle] == seed:
            return spaces.signals[middle]
        low, high = (middle + 1, high) if spaces.seeds[middle] < seed else (low, middle)
    if spaces.signals[len(spaces.seeds)] == LEFT_OUT:
        return LEFT_OUT
    slot, mask = seed & uint64(4 * MOST_UNNAMED - 1), uint64(4 * MOST_UNNAMED - 1)
    while unnamed.numbers[slot] and unnamed.seeds[slot] != seed:
        slot = (slot + uint64(1)) & mask
    if not unnamed.numbers[slot] and unnamed.spans[0, 0] < MOST_UNNAMED:
        number = unnamed.spans[0, 0] + 1
        unnamed.seeds[slot], unnamed.numbers[slot], unnamed.spans[0, 0] = seed, number, number
        unnamed.spans[number, 0], unnamed.spans[number, 1] = start, stop
    return spaces.signals[len(spaces.seeds)] + signed(unnamed.numbers[slot])


@inline
def _find_stops(data: np.ndarray, start: int, stop: int, stops: np.ndarray) -> None:
    """List where the blanks, colons and bars are, and last the end."""
    at = 0
    while start < stop and start + 64 <= len(data):
        found = match_64_bytes(data, start, SPACE) | match_64_bytes(data, start, TAB)
        found |= match_64_bytes(data, start, COLON) | match_64_bytes(data, start, BAR)
        found &= ~uint64(0) >> uint64(max(0, 64 - (stop - start)))
        at = list_matches(found, start, stops, at, 16)
        start += 64
    for place in range(start, stop):
        stops[at] = place
        at += load_byte(data, place) in (SPACE, TAB, COLON, BAR)
    stops[at] = stop


@inline
def _number(data: np.ndarray, start: int, stop: int) -> float:
    """NaN for what is no number within the limit."""
    if stop - start == 1 and is_digit(load_byte(data, start)):
        return float(load_byte(data, start) - ZERO)
    number, is_number = parse_number(data, start, stop)
    return number if is_number and abs(number) <= limits.VALUE else math.nan


@outline
def is_text(data: np.ndarray, start: int, stop: int) -> bool:
    """Whether what follows a colon is a category, rather than a number or a spoiled one."""
    at = start
    while at < stop and load_byte(data, at) in (PLUS, MINUS, POINT):
        at += 1
    return (
        at < stop and not is_digit(load_byte(data, at)) and not parse_number(data, start, stop)[1]
    )


@outline
def _add_plain_words(
    data: np.ndarray,
    start: int,
    stops: np.ndarray,
    stop: int,
    seed: uint64,
    keys: np.ndarray,
    origins: np.ndarray,
    tails: np.ndarray,
) -> int:
    """Hash words while each is a short, bare name that one space follows. Returns how many."""
    count, stop = uint64(0), min(stop, len(data) - 2 * 8)
    while True:
        end = signed(stops[count])
        if end >= stop or not 0 < end - start <= 2 * 8 or load_byte(data, end) != SPACE:
            break
        keys[count], tails[count] = load_word(data, start), load_word(data, start + 8)
        origins[count], start, count = start, end + 1, count + uint64(1)
    for i in range(count):
        keys[i] = hash_two_words(seed, keys[i], tails[i], stops[i] - origins[i])
    return signed(count)


@kernel
def parse_features(
    grid: Grid,
    form: int,
    spaces: Namespaces,
    unnamed: Unnamed,
    intercept: bool,
    scratch: tuple[np.ndarray, np.ndarray],
    out: FeatureRows,
    origins: np.ndarray,
    problems: np.ndarray,
) -> bool:
    """Fill `out`, and return whether values were needed. `origins` gets where each word starts.

    A bad row gets its problem and where that starts.
    """
    data, (stops, tails), (offsets, keys, signals, values), at = grid.data, scratch, out, 0
    default_seed, has_values = key_of.seed_of_text(data, 0, 0), False
    default_signal = _signal_of(spaces, unnamed, default_seed, 0, 0)
    for row in range(len(grid.firsts)):
        start, stop = grid.span(row, BODY)
        _find_stops(data, start, stop, stops)
        keys[at], signals[at], origins[at] = key_of.INTERCEPT, INTERCEPT_SIGNAL, 0
        if has_values:
            values[at] = 1.0
        at += intercept
        seed, signal, scale = default_seed, default_signal, 1.0
        following, turn, nameless, after_bar = start, 0, 0, False
        while following < stop:
            start, earlier = following, turn
            end = name_end = signed(stops[uint64(turn)])
            while end < stop and load_byte(data, end) == COLON:
                turn += 1
                end = signed(stops[uint64(turn)])
            colons, opens, value = turn - earlier, after_bar, scale
            following, turn, after_bar = end + 1, turn + 1, end < stop and data[uint64(end)] == BAR
            is_plain = not (opens or colons or form) and start < end
            if is_plain:
                key = hash_text(seed, data, start, end)
            elif not opens and start == end:
                continue
            else:
                last = signed(stops[turn - 2]) if colons else start
                value = _number(data, last + 1, end) if colons else 1.0
                key, problem = key_of.MISSING, BAD_NUMBER if math.isnan(value) else FINE
                has_text = form == VW and colons and not opens and name_end > start
                if (
                    has_text
                    and (problem or colons > 1)
                    and is_text(data, name_end + 1, signed(stops[earlier + 1]))
                ):
                    key, value, problem = hash_text(seed, data, start, end), 1.0, FINE
                elif colons > 1 if form == VW else colons != form or opens or name_end == start:
                    problem = BAD_FEATURE
                elif opens or form == LIBFFM:
                    seed = key_of.seed_of_text(data, start, name_end)
                    signal = _signal_of(spaces, unnamed, seed, start, name_end)
                    scale, nameless = value if opens else 1.0, 0
                    key = key if opens else hash_text(seed, data, name_end + 1, last)
                elif name_end == start:
                    key = key_of.integer_key(seed, uint64(nameless), False)
                    value, nameless = value * scale, nameless + 1
                else:
                    key, value = hash_text(seed, data, start, last), value * scale
                if problem:
                    problems[row, 0], problems[row, 1] = problem, start
                    break
            if value == 0 or key == key_of.MISSING or signal == LEFT_OUT:
                continue
            if value != 1 and not has_values:
                has_values = True
                for before in range(at):
                    values[before] = 1.0
            place = uint64(at)
            keys[place], signals[place], origins[place] = key, signal, start
            if has_values:
                values[place] = value
            at += 1
            if is_plain and not after_bar and following < stop:
                # More such words are likely, and are hashed together.
                count = _add_plain_words(
                    data, following, stops[turn:], stop, seed, keys[at:], origins[at:], tails
                )
                for i in range(uint64(at), uint64(at + count)):
                    signals[i] = signal
                    if has_values:
                        values[i] = value
                at, turn = at + count, turn + count
                following = stops[turn - 1] + 1
        offsets[row + 1] = at
    return has_values


@kernel
def parse_heads(
    grid: Grid, form: int, labelled: bool, out: np.ndarray, problems: np.ndarray
) -> None:
    """Fill in the label, the importance and the base of each row that gives them."""
    for row in range(len(grid.firsts)):
        grid.fetch_ahead(row, HEAD)
        start, stop = grid.span(row, HEAD)
        start, stop = trimmed(grid.data, start, stop)
        part, problem = 0, NO_LABEL if labelled and start == stop else FINE
        while start < stop and not problem:
            end = word_end(grid.data, start, stop)
            value = _number(grid.data, start, end) if part or not labelled else math.nan
            if part == 0:
                value = parse_label(grid.data, start, end) if math.isnan(value) else value
            if part > (2 if form == VW else 0):
                problem = SURPLUS
            elif math.isnan(value) or (part == 1 and not 0 <= value <= limits.WEIGHT):
                problem = (BAD_LABEL, BAD_WEIGHT, BAD_NUMBER)[part]
            else:
                out[part, row] = value
                part, start = part + 1, trimmed(grid.data, end, stop)[0]
        problems[row, 0], problems[row, 1] = problem, start
