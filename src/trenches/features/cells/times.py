"""The time column, as seconds since 1970 in UTC. A time without a zone is taken as UTC."""

import math
import re
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
from pyarrow import types

from trenches.errors import DataError, quoted
from trenches.features.cells import arrays, cell_kernels, parsing
from trenches.features.cells.faults import Faults
from trenches.jit.text import Grid
from trenches.readers.block import Block

EPOCH, ISO = "epoch", "iso"
LIKELY_EPOCH = "likely epoch"
"""Numbers that were not said to count from 1970. One that would be far in the future is refused."""
YEAR_1990, _YEAR_2100 = 631_152_000, 4_102_444_800
# Tried only where the digits are no likely count from 1970.
_PACKED = {6: ["%y%m%d", "%Y%m"], 10: ["%y%m%d%H%M"], 12: ["%y%m%d%H%M%S"]}
_PACKED |= {length: ["%Y%m%d%H%M%S%f"] for length in range(15, 21)}
SECONDS_IN_DAY = 86_400
UNITS_IN_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_LAST_SECOND = 253402300799  # Of the year 9999.
_RECENT = 946_684_800, 2_208_988_800  # From 2000 to 2040.
_MISSING = ("", "nan", "nat", "na", "null")
_COMPACT = {8: ["%y%m%d%H", "%Y%m%d"], 10: ["%Y%m%d%H"], 12: ["%Y%m%d%H%M"], 14: ["%Y%m%d%H%M%S"]}
_DATES = ("%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d %b %Y", "%b %d, %Y")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")


def find_format(sample: Block, column: int) -> str:
    """Return the time format of a column. Raise if the sample fits several that disagree."""
    if column in sample.arrays and types.is_temporal(arrays.plain(sample.arrays[column]).type):
        return ISO
    texts = parsing.canonical_texts(*arrays.text_cells(sample, column)).unique().to_pylist()
    texts = [text for text in texts if text]
    if not texts or not math.isnan(_parse(texts[0], ISO)):
        return ISO

    def fitting(formats: list[str]) -> list[str]:
        return [f for f in formats if all(not math.isnan(_parse(text, f)) for text in texts)]

    row = next(i for i in range(len(sample)) if arrays.cell_text(sample, i, column))
    start = f"{sample.where(row, column)}: {quoted(texts[0])}"
    first = parsing.raw_numbers(sample, column)[row]
    if math.isfinite(first):
        as_count = _from_epoch(np.array([first]))[0]
        packed = [] if _RECENT[0] <= as_count <= _RECENT[1] else _PACKED.get(len(texts[0]), [])
        formats = fitting([*_COMPACT.get(len(texts[0]), []), *packed])
        dated = [each for each in formats if _is_recent(texts[0], each)]
        if dated and len(texts[0]) > 14 and as_count > _YEAR_2100:
            return dated[0]
        if dated:
            raise DataError(
                f"{start} may be a date or a count of seconds. Say --time-format "
                f"{' or '.join(dated)}, or --time-format epoch."
            )
        if 30_000 < first < 60_000:
            raise DataError(
                f"{start} may be a spreadsheet's serial date. Save the column as dates, or say "
                "--time-format epoch if it counts seconds."
            )
        return LIKELY_EPOCH
    formats = fitting([date + clock for date in _DATES for clock in _CLOCKS])
    if len({tuple(_parse(text, each) for text in texts) for each in formats}) > 1:
        options = " or ".join(map(repr, formats))
        raise DataError(
            f"{start} may have the day or the month first. Say --time-format {options}."
        )
    return formats[0] if formats else ISO


def is_date(text: str) -> bool:
    """Return whether a text is a recent date in a usual spelling, perhaps with a time of day."""
    if text.isdecimal():
        formats = _COMPACT.get(len(text), [])
    elif re.search(r"\d[-/. ]\w+[-/., ]+\d|^[A-Za-z]{3} \d+, \d", text):
        formats = [ISO, "%Y-%m-%d-%H", *(date + clock for date in _DATES for clock in _CLOCKS)]
    else:
        return False
    return any(_RECENT[0] <= _parse(text, each) <= _RECENT[1] for each in formats)


def seconds(block: Block, column: int, time_format: str, faults: Faults) -> np.ndarray:
    """Return the times in seconds, with NaN where one is missing or invalid."""
    array = arrays.plain(block.arrays[column]) if column in block.arrays else None
    if array is not None and (types.is_timestamp(array.type) or types.is_date(array.type)):
        array = array if types.is_timestamp(array.type) else array.cast(pa.timestamp("s"))
        return arrays.as_floats(array.cast(pa.int64())) / UNITS_IN_SECOND[array.type.unit]
    if is_guess := time_format == LIKELY_EPOCH:
        time_format = EPOCH
    if time_format == EPOCH and array is not None and arrays.is_number(array.type):
        times = _from_epoch(arrays.as_floats(array))
    else:
        times = seconds_of(*arrays.text_cells(block, column), time_format)
    bad = np.isinf(times)
    usual = {EPOCH: "a count of seconds", ISO: "an ISO time"}
    expected = usual.get(time_format, f"a time like {time_format}")
    faults.add_cells(bad, column, f"is not {expected}. Give the spelling with --time-format.")
    is_far = (times > _YEAR_2100) & ~bad
    if is_guess and is_far.any():
        faults.add_cells(
            is_far,
            column,
            "would be after the year 2100 if it counted from 1970. Give its spelling with "
            "--time-format, such as %Y%m%d%H%M%S, or epoch if that is so.",
        )
        bad |= is_far
    return np.where(bad, np.nan, times)


def are_relative(sample: Block, column: int, time_format: str) -> bool:
    """Return whether numbers that were guessed to count from 1970 lie before any click log."""
    if time_format != LIKELY_EPOCH:
        return False
    return bool((seconds(sample, column, time_format, Faults(sample)) < YEAR_1990).any())


def seconds_of(grid: Grid, column: int, time_format: str) -> np.ndarray:
    """Return the times in a column of text: NaN where one is missing, infinity where invalid."""
    if time_format == EPOCH:
        counts = np.empty(len(grid.firsts))
        cell_kernels.parse_numbers(grid, column, counts)
        return _from_epoch(counts)
    texts = parsing.canonical_texts(grid, column)
    bulk = _iso_in_bulk(texts) if time_format == ISO else None
    times = _parse_each(texts, time_format) if bulk is None else bulk
    return np.where(np.abs(times) > _LAST_SECOND, np.inf, times)


def _from_epoch(counts: np.ndarray) -> np.ndarray:
    if not np.fmax.reduce(np.abs(counts), initial=0) >= 1e11:
        return counts
    for _ in "milli", "micro", "nano":
        counts = np.where(np.abs(counts) >= 1e11, counts / 1000, counts)
    return np.where(np.abs(counts) > _LAST_SECOND, np.inf, counts)


def _iso_in_bulk(texts: pa.Array) -> np.ndarray | None:
    """Return ISO times as parsed by Arrow, or None unless all have a zone or all lack one."""
    for zone in None, "UTC":
        try:
            texts[:1].cast(pa.timestamp("us", zone))
            return arrays.as_floats(texts.cast(pa.timestamp("us", zone)).cast(pa.int64())) / 1e6
        except pa.ArrowInvalid:
            continue
    return None


def _parse_each(texts: pa.Array, time_format: str) -> np.ndarray:
    encoded = texts.dictionary_encode()
    distinct = encoded.dictionary.to_pylist()
    times = np.nan_to_num(np.array([_parse(text, time_format) for text in distinct]), nan=np.inf)
    times[[text.lower() in _MISSING for text in distinct]] = np.nan
    return times[arrays.stored_numbers(encoded.indices)]


def _parse(text: str, time_format: str) -> float:
    try:
        if time_format != ISO:
            time = datetime.strptime(text, time_format)
        elif text[4:5] == "-":
            time = datetime.fromisoformat(text.removesuffix(" UTC"))
        else:
            return math.nan
        return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        return math.nan


def _is_recent(text: str, time_format: str) -> bool:
    return 1990 <= datetime.strptime(text, time_format).year <= 2060
