"""Finds the ids that a spreadsheet has rounded, so that several have become one."""

import re

import numpy as np

from trenches.errors import DataError, quoted
from trenches.features.cells import arrays, parsing
from trenches.notices import Notices
from trenches.readers.block import Block, take

# A spreadsheet keeps 15 digits, and shows 6 of a number that has 12 or more.
_KEPT_DIGITS, _SMALLEST = (6, 15), 1e11
_SCIENTIFIC = re.compile(r"\d[.,]\d{1,5}E\+\d\d")
_TELLING_ZEROS = 16
_MOST_CELLS = 200


def check(name: str, sample: Block, notices: Notices, is_new: bool) -> None:
    """Refuse a new column of rounded ids, and warn of one that the model has already."""
    index = sample.header.index(name)
    numbers = parsing.raw_numbers(sample, index)
    rows = np.flatnonzero((numbers >= _SMALLEST) & np.isfinite(numbers))[:_MOST_CELLS]
    if not len(rows):
        return
    texts = arrays.as_text(take(sample.array(index), rows)).to_pylist()
    ids = [text.strip().removesuffix(".0") for text in texts]
    shown = [bool(_SCIENTIFIC.fullmatch(each)) for each in ids]
    if not any(shown) and not _end_in_zeros(set(filter(str.isdecimal, ids))):
        return
    first = int(np.argmax(shown))
    message = (
        f"{sample.where(rows[first], index)}: {quoted(ids[first])} looks like an id that a "
        "spreadsheet has rounded, so different ids have become one. Export the file again, and "
        "import that column into the spreadsheet as text."
    )
    if not is_new:
        notices.warn(message, about=f"rounded {name}")
        return
    as_it_is = f", --categorical {quoted(name)} to learn it as it is" * bool(
        numbers[rows].max() <= 2**53 or not any(shown)
    )
    raise DataError(
        f"{message} Or say --ignore {quoted(name)} to leave it out{as_it_is}, "
        f"or --bucket {quoted(name)} if it is a quantity."
    )


def _end_in_zeros(ids: set[str]) -> bool:
    """Return whether all the ids stop at the digit where a spreadsheet does, beyond chance."""
    digits = max((len(each.rstrip("0")) for each in ids), default=0)
    zeros = sum(max(len(each) - digits, 0) for each in ids)
    return digits in _KEPT_DIGITS and len(ids) > 2 and zeros >= _TELLING_ZEROS
