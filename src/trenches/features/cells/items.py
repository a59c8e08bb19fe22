"""Reads a column of items: lists, their text as frames save it, pads, and weights as in `a:0.5`."""

import ast
import contextlib
import json
import re

import numpy as np
import pyarrow as pa

from trenches.features.cells import arrays, parsing
from trenches.features.cells.spaces import with_plain_spaces
from trenches.jit.text import Grid
from trenches.readers import compute as pc

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_NULLS, _CUTS = ("None", "null", "<NA>"), ("...", "…")
_VALUE = "|".join([_QUOTED, _NUMBER, *_NULLS, r"\.\.\.|…|(?i:nan|true|false)"])
_WRAPPED = rf"(?:{_VALUE}|np\.\w+\((?:{_VALUE})\))"
LIST = rf"^\s*\[\s*(?:{_WRAPPED}(?:[\s,]+{_WRAPPED})*\s*)?\]\s*$"
"""A list as Python, NumPy, Polars or JSON writes it. A keyword such as `[red shoes]` is none."""
_ITEM = re.compile(rf"(?:np\.\w+\()?({_QUOTED}|[^\s,\[\])]+)")
_CUT_LIST = rf"^\s*\[\s*(?:{_WRAPPED}[\s,]+)+(?:\.\.\.|…)[\s,]"
WEIGHTED_ITEM = rf"^\s*(?P<name>[^:]+):(?P<weight>{_NUMBER})\s*$"


def split(array: pa.Array, separator: str | None, has_weights: bool = False) -> pa.Array:
    """Return each cell of text as the list of its items."""
    if pa.types.is_nested(array.type):
        return array
    texts = arrays.as_text(array)
    texts = pc.if_else(pc.equal(texts, ""), None, texts)
    if separator:
        return pc.split_pattern(texts, separator)
    return pc.split_pattern_regex(texts, r"[\s|,;^]+" if has_weights else r"[\s\v]+")


def parsed(array: pa.Array, separator: str | None, has_weights: bool = False) -> pa.Array:
    """Return each cell that spells a list as that list. Any other text is split."""
    if pa.types.is_nested(array.type):
        return array
    texts = arrays.as_text(array)
    is_list = pc.match_substring_regex(texts, LIST)
    if not is_list.true_count:
        return split(texts, separator, has_weights)
    cells = pc.if_else(is_list, texts, "").dictionary_encode()
    found = [_items_in(cell) for cell in arrays.as_valid_text(cells.dictionary).to_pylist()]
    lists = with_plain_spaces(pa.array(found, pa.list_(pa.string()))).take(cells.indices)
    others = split(pc.if_else(is_list, "", texts), separator, has_weights)
    return pc.if_else(is_list, lists, others.cast(lists.type))


def are_cut(array: pa.Array) -> np.ndarray:
    """Return whether each cell is a list with dots in place of some items, as NumPy prints one."""
    return np.asarray(pc.match_substring_regex(arrays.as_text(array), _CUT_LIST))


def _items_in(cell: str) -> list[str]:
    # NumPy writes 2.0 as "2.".
    found = (each for each in _ITEM.findall(cell) if each not in _NULLS + _CUTS)
    return [_unquoted(each) if each[0] in "'\"" else each.removesuffix(".") for each in found]


def _unquoted(item: str) -> str:
    if "\\" in item:
        for read in json.loads, ast.literal_eval:
            with contextlib.suppress(ValueError, SyntaxError):
                return str(read(item).encode().decode())
    return item[1:-1]


def flattened(lists: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Return the row and the canonical text of each item that is not empty."""
    rows = np.repeat(np.arange(len(lists)), arrays.list_lengths(lists))
    texts = parsing.canonical_texts(Grid.of(arrays.as_text(lists.flatten())))
    is_filled = np.diff(Grid.of(texts).bounds) > 0
    return rows[is_filled], texts.filter(is_filled)


def without(lists: pa.Array, pad: str) -> pa.Array:
    """Return the lists less each item whose canonical text is `pad`."""
    rows, texts = flattened(lists)
    is_kept = pc.not_equal(texts, pad).to_numpy(zero_copy_only=False)
    return arrays.lists_of(texts.filter(is_kept), np.bincount(rows[is_kept], minlength=len(lists)))


def weighted(lists: pa.Array) -> tuple[np.ndarray, pa.Array, np.ndarray]:
    """Return the row, name and weight of each item. One that has no weight counts 1."""
    rows, texts = flattened(lists)
    names, weights = pc.extract_regex(texts, WEIGHTED_ITEM).flatten()
    return rows, pc.coalesce(names, texts), arrays.as_floats(weights.fill_null("1").cast("f8"))
