"""Text in composed form (NFC), so that é is one value however it was typed."""

import unicodedata

import numpy as np

# In UTF-8, the first character that can combine with another, U+0300, starts with this byte.
_FIRST_COMBINING = 0xCC


def is_composed(data: np.ndarray) -> bool:
    """Return whether text is in NFC. Raise UnicodeDecodeError if it is not UTF-8."""
    highest = data.max(initial=0)
    if highest < 0x80:
        return True
    if highest >= _FIRST_COMBINING:
        # Of ASCII, only a letter just before another character can matter.
        matters = data >= 0x80
        matters[:-1] |= matters[1:]
        data = data[matters]
    text = str(data.data, "utf-8")
    return bool(highest < _FIRST_COMBINING) or unicodedata.is_normalized("NFC", text)


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)
