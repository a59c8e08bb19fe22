"""Names in sparse text: of features, such as `user^age`, and of namespaces."""

import numpy as np
import pyarrow as pa
from numpy import uint64

from trenches import limits
from trenches.features.schema.schema import INTERCEPT_NAME, INTERCEPT_SIGNAL
from trenches.features.sparse_kernels import LIBFFM, VW, is_text
from trenches.jit import inline, kernel
from trenches.jit.machine import load_byte, signed
from trenches.jit.text import Grid, as_arrow, copy_bytes, is_blank
from trenches.keys.canonical import write_integer
from trenches.keys.feature_keys import seed_of_text
from trenches.readers.block import take
from trenches.readers.formats.sparse import BAR, BODY, COLON

_CARET = ord("^")
_LONGEST_NUMBER = 20


def names(
    grid: Grid, form: int, signals: np.ndarray, origins: np.ndarray, places: np.ndarray
) -> pa.Array:
    """Return the names of some features. `origins` has where each feature starts in the text."""
    written = np.flatnonzero(signals[places] != INTERCEPT_SIGNAL)
    written = written[np.argsort(origins[places[written]])]
    chosen = origins[places[written]]
    spans = np.empty((len(chosen), 5), np.int64)
    rows = np.searchsorted(grid.bounds[grid.firsts], chosen, "right") - 1
    _find_parts(grid.rows(rows), form, chosen, spans)
    size = (spans[:, 1] - spans[:, 0] + spans[:, 3] - spans[:, 2] + 1 + _LONGEST_NUMBER).sum()
    data, offsets = np.empty(size, np.uint8), np.zeros(len(chosen) + 1, np.int32)
    _write_names(grid.data, spans, data, offsets)
    order = np.full(len(places), len(chosen))
    order[written] = np.arange(len(chosen))
    return take(pa.concat_arrays([as_arrow(data, offsets), pa.array([INTERCEPT_NAME])]), order)


def namespaces_in(grid: Grid, form: str) -> set[str]:
    if form == "libsvm":
        return {""}
    found = np.empty((grid.size(BODY) + 1, 2), np.int32)
    seeds = np.empty(len(found), np.uint64)
    count = _find_namespaces(grid, form == "vw", found, seeds)
    distinct = found[np.unique(seeds[:count], return_index=True)[1]]
    return {str(grid.data[start:stop].data, "utf-8") for start, stop in distinct}


@inline
def _name_end(data: np.ndarray, at: int, stop: int) -> int:
    while at < stop and not is_blank(load_byte(data, at)) and data[at] not in (COLON, BAR):
        at += 1
    return at


@kernel
def _find_namespaces(grid: Grid, is_vw: bool, spans: np.ndarray, seeds: np.ndarray) -> int:
    data, count = grid.data, 0
    for row in range(len(grid.firsts)):
        start, stop = grid.span(row, BODY)
        for at in range(start + is_vw, stop + is_vw):
            if is_vw:
                opens = load_byte(data, at - 1) == BAR
            else:
                opens = (at == start or is_blank(data[at - 1])) and not is_blank(data[at])
            if opens:
                end = _name_end(data, at, stop)
                spans[count, 0], spans[count, 1] = at, end
                seeds[count] = seed_of_text(data, at, end)
                count += 1
    return count


@kernel
def _find_parts(grid: Grid, form: int, origins: np.ndarray, spans: np.ndarray) -> None:
    """Find each word's namespace and name, or its number if it has none. `origins` are sorted."""
    data = grid.data
    cursor = space = space_end = nameless = 0
    for i in range(len(origins)):
        start, stop = grid.span(i, BODY)
        cursor, name = max(cursor, start), signed(origins[i])
        while form == VW and cursor < name:
            if load_byte(data, cursor) == BAR:
                space, space_end, nameless = cursor + 1, _name_end(data, cursor + 1, stop), 0
            elif load_byte(data, cursor) == COLON:
                nameless += is_blank(load_byte(data, cursor - 1))
            cursor += 1
        if form == LIBFFM:
            space, space_end = name, _name_end(data, name, stop)
            name = space_end + 1
        end = _name_end(data, name, stop)
        if form == VW and end < stop and data[end] == COLON:
            value_end = _name_end(data, end + 1, stop)
            if is_text(data, end + 1, value_end):
                end = value_end
                while end < stop and data[end] == COLON:  # As in url:http://x
                    end = _name_end(data, end + 1, stop)
        shown = min(space_end, space + limits.NAME_BYTES)
        while shown < space_end and data[shown] >> 6 == 0b10:  # Inside a UTF-8 character.
            shown -= 1
        spans[i, 0], spans[i, 1], spans[i, 2], spans[i, 3] = space, shown, name, end
        spans[i, 4] = nameless


@kernel
def _write_names(data: np.ndarray, spans: np.ndarray, out: np.ndarray, offsets: np.ndarray) -> None:
    for i in range(len(spans)):
        at = copy_bytes(data, spans[i, 0], spans[i, 1], out, offsets[i])
        out[uint64(at)] = _CARET
        at += at > offsets[i]
        if spans[i, 2] < spans[i, 3]:
            offsets[i + 1] = copy_bytes(data, spans[i, 2], spans[i, 3], out, at)
        else:
            offsets[i + 1] = write_integer(spans[i, 4], out, at)
