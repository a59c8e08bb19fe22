"""How a column's name is compared and hashed."""

import functools
import unicodedata


@functools.lru_cache(maxsize=2**15)
def normal_name(name: str) -> str:
    """Return the name in NFC, trimmed and in lower case. Columns are matched by this form."""
    return unicodedata.normalize("NFC", name).strip().lower()
