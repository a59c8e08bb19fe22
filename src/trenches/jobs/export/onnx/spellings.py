"""A graph cannot tidy a text before it looks it up, so it lists a value's usual spellings."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from trenches.features.cells.coder import key_column
from trenches.features.schema.schema import CATEGORICAL, WORDS, Column
from trenches.keys.feature_keys import MISSING
from trenches.readers.block import Block, Header

_WORDS = ["true", "false", "t", "f", "yes", "no", "y", "n", "nan", "na", "n/a", "null"]
_COMMON = [case(word) for word in _WORDS for case in (str.lower, str.title, str.upper)]
_COMMON += ["NaN", "1", "0", "1.0", "0.0", "-0", "-0.0"]
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,15}")
_LARGEST_EXACT = 2**53


def with_spellings(
    column: Column, numbers: dict[str, int], missing: Sequence[str], separator: str | None
) -> dict[str, int]:
    """Return `numbers`, which is by canonical text, with the texts that `predict` takes alike.

    The empty text has the number of a missing value.
    """
    found = dict.fromkeys(missing, numbers[""])
    for text, number in numbers.items():
        if _WHOLE.fullmatch(text) and abs(int(text)) <= _LARGEST_EXACT:
            found |= {f"{text}.0": number, f"{text}.00": number}
        if column.kind == WORDS and separator:
            found |= dict.fromkeys([f" {text}", f"{text} ", f" {text} "], number)
    keys = dict(zip(_COMMON, _keys_of(column, _COMMON), strict=True))
    by_key = {key: numbers[text] for text, key in keys.items() if text in numbers}
    by_key[int(MISSING)] = numbers[""]
    return {text: by_key[key] for text, key in keys.items() if key in by_key} | found | numbers


def _keys_of(column: Column, texts: list[str]) -> list[int]:
    block = Block(Header([column.name], ""), np.arange(len(texts)), arrays={0: pa.array(texts)})
    return key_column(block, dataclasses.replace(column, kind=CATEGORICAL).as_input())[0].tolist()
