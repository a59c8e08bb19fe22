"""Text in composed form (NFC), so that é is one value however it was typed."""

import unicodedata

import numpy as np


def is_composed(data: np.ndarray) -> bool:
    """Return whether text is in NFC. Raise UnicodeDecodeError if it is not UTF-8."""
    if data.max(initial=0) < 0x80:
        return True
    # Of ASCII, only a letter just before another character can combine with it.
    matters = data >= 0x80
    matters[:-1] |= matters[1:]
    return unicodedata.is_normalized("NFC", str(data.compress(matters).data, "utf-8"))


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)
