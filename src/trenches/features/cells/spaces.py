"""Makes plain spaces of no-break spaces and their like, and drops the marks that cannot be seen."""

import numpy as np
import pyarrow as pa

from trenches.features.cells import arrays
from trenches.jit import kernel
from trenches.jit.machine import unsigned
from trenches.readers import compute as pc

_SPACES = "[\u00a0\u2000-\u200a\u202f\u3000]"
_INVISIBLE = "[\u200b\u200e\u200f\ufeff]"
_GROUPED_DIGITS = rf"^\s*[+-]?[1-9]\d{{0,2}}({_SPACES}\d{{3}})+\s*$"


def has_odd_spaces(data: np.ndarray) -> bool:
    """Return False for nearly all UTF-8 that `with_plain_spaces` would leave as it is."""
    return bool(data.max(initial=0) >= 0x80) and _has_odd_spaces(data)


def with_plain_spaces(array: pa.Array) -> pa.Array:
    """Return the array itself unless it has text with such characters, be that in lists."""
    if pa.types.is_dictionary(array.type):
        own = with_plain_spaces(array.dictionary)
        return array if own is array.dictionary else own.take(array.indices)
    if arrays.is_list(array.type):
        items = array.flatten()
        own = with_plain_spaces(items)
        return array if own is items else arrays.lists_of(own, arrays.list_lengths(array))
    if not arrays.is_text(array.type) or not any(map(has_odd_spaces, arrays.text_buffers(array))):
        return array
    texts = pc.replace_substring_regex(arrays.plain(array), _INVISIBLE, "")
    joined, spaced = (pc.replace_substring_regex(texts, _SPACES, each) for each in ("", " "))
    return pc.if_else(pc.match_substring_regex(texts, _GROUPED_DIGITS), joined, spaced)


@kernel
def _has_odd_spaces(data: np.ndarray) -> bool:
    # It has no branch and no early exit, so that it is vectorised.
    found = len(data) > 1 and data[-2] == 0xC2 and data[-1] == 0xA0
    for at in range(unsigned(max(len(data) - 2, 0))):
        a, b, c = data[at], data[at + unsigned(1)], data[at + unsigned(2)]
        found |= (a == 0xC2) & (b == 0xA0)
        found |= (a == 0xE2) & (b == 0x80) & ((c < 0x90) | (c == 0xAF))
        found |= (a == 0xE3) & (b == 0x80) & (c == 0x80)
        found |= (a == 0xEF) & (b == 0xBB) & (c == 0xBF)
    return found
