"""Numbers as spreadsheets write them: 12,5 and 1.234,5 and 1,234.5, $1.50 and 2.06%."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np
import pyarrow as pa

from trenches.errors import DataError, quoted
from trenches.features.cells import arrays
from trenches.jit.text import Grid
from trenches.readers import compute as pc
from trenches.readers.block import Block

_GROUPING = {".": "[, '\u00a0\u202f]", ",": "[. '\u00a0\u202f]"}
_PATTERNS = {
    mark: rf"^[+-]?(\d+|[1-9]\d{{0,2}}({grouping}\d{{3}})+)([{mark}]\d+)?([eE][+-]?\d+)?$"
    for mark, grouping in _GROUPING.items()
}
# A placeholder is a bad row later, but must not hide the decimal mark of the numbers around it.
_MISSING = r"(?i)^(|nan?|null|#?n/a|none|unknown|missing|[-–—?]+|#[a-z/0]+[!?])$"
NUMBER_OR_PLACEHOLDER = rf"^[+-]?[\d.]+(e-2)?$|{_MISSING}"

_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|JPY|CNY|INR|CAD|AUD|CHF|SEK|kr|zł)"
_DIGITS = r"([.,]?\d(?:[\d.,' ]*\d)?)"
_UNITS = {
    rf"^\(({_CURRENCY} ?{_DIGITS})\)$": r"-\1",  # As accountants write a loss.
    rf"^(?:([+-]?){_CURRENCY} ?|{_CURRENCY} ?([+-])){_DIGITS}$": r"\1\2\3",
    rf"^([+-]?){_DIGITS} ?{_CURRENCY}$": r"\1\2",
    rf"^(?:[<>] ?)?([+-]?){_DIGITS} ?%$": r"\1\2e-2",
}
EVIDENT_AMOUNT = "|".join([*_UNITS, r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$"])


def find_marks(
    sample: Block,
    columns: Iterable[int],
    given: str | None,
    has_units: bool = False,
    counts: Collection[int] = (),
) -> dict[int, str]:
    """Return the decimal mark of each of the columns whose numbers may need rewriting.

    With `has_units` a number may have a currency or a percent sign. Some columns may be `counts`.
    """
    if sample.delimiter is None:
        return {}
    # A context's columns are no part of the file's text.
    texts = {column: sample.array(column) for column in columns}
    texts = {column: cells for column, cells in texts.items() if pa.types.is_string(cells.type)}
    with_commas = [column for column, cells in texts.items() if _contains_any(cells, ",")]
    if not with_commas and not given and sample.delimiter != ";":
        return {}
    bare = (
        {column: _without_units(cells) for column, cells in texts.items()} if has_units else texts
    )
    fitting = {column: _fitting_marks(cells) for column, cells in bare.items()}
    if given:
        return {column: given for column, marks in fitting.items() if given in marks}
    evident = {marks[0] for marks in fitting.values() if len(marks) == 1}
    usual = evident.pop() if len(evident) == 1 else None
    found = {}
    for column, marks in fitting.items():
        if len(marks) == 1:
            found[column] = marks[0]
        elif marks and usual:
            found[column] = usual
        elif marks and column in counts and (column in with_commas or sample.delimiter == ";"):
            found[column] = "." if column in with_commas else ","  # No count has three decimals.
        elif marks and _contains_any(texts[column], "$£"):
            found[column] = "."
        elif marks and sample.delimiter == ";" and not _contains_any(texts[column], "."):
            found[column] = ","
        elif marks and column in with_commas:
            raise _ambiguous(sample, column)
    return found


def normalised(block: Block, marks: Mapping[int, str]) -> Block:
    """Return the block with those columns rewritten as plain numbers, such as 1234.5."""
    changed = {}
    for column, mark in marks.items():
        texts = block.array(column)
        if _contains_any(texts, ", '\u00a0\u202f" if mark == "." else ",. '\u00a0\u202f"):
            changed[column] = _with_point(texts, mark)
    return block.with_arrays(changed)


def plain_numbers(texts: pa.Array, mark: str | None) -> pa.Array:
    """Return each amount as a plain number. `mark` is the decimal mark of those that fit either."""
    texts = pc.ascii_trim_whitespace(texts)
    numbers = _with_point(_without_units(texts), mark or ".")
    if not mark:
        numbers = pc.if_else(pc.match_substring(numbers, ","), _with_point(numbers, ","), numbers)
    # In a count or a weight, none is 0. In a feature it is missing, and has been blanked out.
    numbers = pc.if_else(pc.equal(texts, "--"), "0", numbers)
    return pc.if_else(pc.match_substring_regex(texts, r"^[+-]?[\d]*\.?\d*$"), texts, numbers)


def _without_units(texts: pa.Array) -> pa.Array:
    for pattern, plain in _UNITS.items():
        texts = pc.replace_substring_regex(texts, pattern, plain)
    return texts


def _with_point(texts: pa.Array, mark: str) -> pa.Array:
    plain = pc.replace_substring_regex(texts, _GROUPING[mark], "")
    fits = pc.match_substring_regex(texts, _PATTERNS[mark])
    return pc.if_else(fits, pc.replace_substring(plain, ",", "."), texts)


def _contains_any(texts: pa.Array, characters: str) -> bool:
    grid = Grid.of(texts)
    data = grid.data[grid.bounds[0] : grid.bounds[-1]].tobytes()
    return any(character.encode() in data for character in characters)


def _fitting_marks(texts: pa.Array) -> list[str]:
    """Return the decimal marks under which every cell is a number."""
    if _contains_any(texts, " ") and not _contains_any(texts, ",."):
        return []  # "101 205" is more likely two ids than one number.
    return [
        mark
        for mark, pattern in _PATTERNS.items()
        if pc.all(pc.match_substring_regex(texts, f"{pattern}|{_MISSING}"), min_count=0).as_py()
    ]


def _ambiguous(sample: Block, column: int) -> DataError:
    row = int(np.argmax(["," in text for text in sample.array(column).to_pylist()]))
    return DataError(
        f"{sample.where(row, column)}: the comma in {quoted(arrays.cell_text(sample, row, column))} "
        "may mark thousands or decimals. Give the decimal mark with --decimal . or --decimal , "
        "or take the column as it stands with --categorical."
    )
