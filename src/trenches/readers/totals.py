"""Leaves out the rows of a report of counts that sum its other rows, such as "Total".

A title alone proves nothing, since an advertiser may be called Total. The sums must agree too.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from trenches.notices import Notices
from trenches.readers import compute as pc
from trenches.readers.block import Block
from trenches.readers.read_ahead import ReadAhead
from trenches.readers.request import Request

Read = Callable[[Any, Request], Iterator[Block]]

# How much a row's cells suggest a total, from least to most.
_ORDINARY, _UNIQUE, _BLANK, _TITLED, _LABELLED = range(5)
_WORD = (
    "(grand |sub-?)?(totals?|totale|totaal|totalt|totaux|sum|summe|summary|gesamt(summe|ergebnis)?"
    "|all|overall|итого|всего|合計|合计|总计|總計|합계)"
)
_TITLES = {
    _BLANK: r"^[-–— ]*$",
    _TITLED: rf"^(.* )?{_WORD}:?$|^{_WORD} [-–—(]|^total (of|for) ",
    _LABELLED: rf"^{_WORD} ?[:\x{{ff1a}}] ?\S",
}
# Without a title, a sum of few or small rows may be chance.
_FEWEST_ROWS = {_UNIQUE: 10, _BLANK: 3, _TITLED: 1, _LABELLED: 1}
_FEWEST_IMPRESSIONS = 100
# Among its subtotals and copies, a total still has this share of all the impressions.
_LEAST_SHARE = 0.1


def without_totals(read: Read) -> Read:
    """Decorate a source's `blocks`. Rows to be scored are all kept, and so are those of other logs."""

    @functools.wraps(read)
    def blocks(source: Any, request: Request) -> Iterator[Block]:
        if not request.settings.impressions or request.features is not None:
            return read(source, request)
        quiet = dataclasses.replace(request, notices=Notices(), pool=ReadAhead())
        again = None if source.is_stream else functools.partial(read, source, quiet)
        return _filtered(read(source, request), again, request)

    return blocks


def _filtered(
    blocks: Iterator[Block], again: Callable[[], Iterator[Block]] | None, request: Request
) -> Iterator[Block]:
    """Only a large row starts a search: of the whole input `again`, or else of its own block."""
    totals: np.ndarray | None = None
    done, earlier = 0, np.zeros(2)
    for block in blocks:
        counts = _counts(block, request)
        has_large_row = counts[:, 1].max(initial=0) > _LEAST_SHARE * (earlier + counts.sum(0))[1]
        is_total = np.zeros(len(block), bool)
        if has_large_row and not again:
            rows = np.vstack([earlier, counts])
            is_total = _find(rows, np.append(_ORDINARY, _signs(block, request)), done)[1:]
        elif has_large_row and again and totals is None:
            parts = [(_counts(each, request), _signs(each, request)) for each in again()]
            totals = _find(np.vstack([c for c, _ in parts]), np.hstack([s for _, s in parts]))
            if totals[:done].any():
                request.notices.warn(
                    f"{block.header.source}: subtotals in its first {done:,} rows were counted "
                    "as rows. Export it without subtotals."
                )
        if totals is not None:
            found = totals[done : done + len(block)]
            is_total[: len(found)] = found  # The file may have grown.
        done, earlier = done + len(block), earlier + counts[~is_total].sum(0)
        if is_total.any():
            request.notices.standing_note(
                f"{block.where(int(is_total.argmax()))}: this row sums others, so it is left out, "
                "as is any other total.",
                about="totals",
            )
            block = block.select(np.flatnonzero(~is_total))
        if len(block):
            yield block


def _find(counts: np.ndarray, signs: np.ndarray, rows_before: int = 0) -> np.ndarray:
    """Return which rows are totals, given each row's clicks and impressions."""
    is_labelled, is_used = signs == _LABELLED, counts[:, 1] > 0
    for sign in _TITLED, _BLANK, _UNIQUE:
        may_be_total = signs >= sign
        if sign == _UNIQUE:
            may_be_total &= counts[:, 1] == counts[~is_labelled, 1].max(initial=0)
            may_be_total |= is_labelled
        whole = counts[~may_be_total].sum(0)
        rows = rows_before + np.count_nonzero(is_used & ~may_be_total)
        is_grand = may_be_total & np.isclose(counts, whole, rtol=1e-9).all(1)
        least = _FEWEST_IMPRESSIONS if sign < _TITLED else 1
        if rows < _FEWEST_ROWS[sign] or whole[1] < least:
            continue
        if np.allclose(counts[may_be_total & ~is_grand].sum(0), whole, rtol=1e-9):
            return may_be_total  # Subtotals that cover all the rows.
        # "Total: Account" also counts the rows that a filter hid.
        is_wider = rows >= _FEWEST_ROWS[_BLANK] and (counts[is_labelled] >= whole).all(1).any()
        if is_grand.any() or is_wider:
            return is_grand | is_labelled
    # Some true rows may look like the total.
    top = counts[:, 1].argmax()
    is_sum = np.allclose(2 * counts[top], counts.sum(0), rtol=1e-9)
    is_sure = signs[top] >= _BLANK and is_used.sum() > _FEWEST_ROWS[_BLANK]
    return (np.arange(len(counts)) == top) & is_sum & is_sure & (counts[top, 1] >= least)


def _count_columns(block: Block, request: Request) -> list[int]:
    header, impressions = block.header, request.settings.impressions or ""
    labels = sorted(name for name in request.labels if name in header)
    if not labels or impressions not in header:
        return []
    return [header.index(labels[0]), header.index(impressions)]


def _counts(block: Block, request: Request) -> np.ndarray:
    """Return each row's clicks and impressions, with 0 for anything that is no number."""
    counts = np.zeros((len(block), 2))
    for place, column in enumerate(_count_columns(block, request)):
        texts = _texts(block, column)
        if not pc.all(pc.ascii_is_decimal(texts)).as_py():
            texts = pc.replace_substring_regex(texts, r"[,.'\pZ](\d{3})\b", r"\1")
            texts = pc.replace_substring(texts, ",", ".")
            texts = pc.if_else(pc.match_substring_regex(texts, r"^\d{1,20}(\.\d*)?$"), texts, "0")
        counts[:, place] = texts.cast(pa.float64())
    return counts


def _signs(block: Block, request: Request) -> np.ndarray:
    signs = np.full(len(block), _ORDINARY, np.int8)
    for column in set(range(block.header.stored)) - set(_count_columns(block, request)):
        cells = _texts(block, column).dictionary_encode()
        codes = cells.indices.to_numpy()
        of_values = np.where(np.bincount(codes) == 1, _UNIQUE, _ORDINARY)
        for sign, pattern in _TITLES.items():
            fits = pc.match_substring_regex(cells.dictionary, pattern, ignore_case=True)
            of_values[fits.to_numpy(zero_copy_only=False)] = sign
        if len(of_values) > 1 or len(block) == 1:
            signs = np.maximum(signs, of_values[codes])
    return signs


def _texts(block: Block, column: int) -> pa.Array:
    try:
        return block.array(column).cast(pa.string()).fill_null("")
    except pa.ArrowException:  # Lists, structs and binary ids.
        return pa.repeat("", len(block))
