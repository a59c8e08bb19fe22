"""What a leak looks like in a sample of rows. No honest feature, however strong, should come near."""

from collections.abc import Iterator

import numpy as np

from trenches.features.cells.numbering import numbered
from trenches.features.cells.rows import FeatureRows

BY_THRESHOLD = "one threshold on it tells the clicks from the other rows"

_MOST_WRONG = 0.02
"""The share of the clicks, and of the non-clicks, that a leak may get wrong."""
_FEWEST_OF_A_CLASS = 50
_ODDS_RATIO, _ODDS_RATIO_OF_A_CLICK = 500, 15
_EXPECTED_NON_CLICKS = 200
_MOST_NOISE = 0.1


def in_features(
    features: FeatureRows, is_clicked: np.ndarray, are_clicks: np.ndarray
) -> Iterator[tuple[int, int, str]]:
    """Yield the signal, the key of its feature or 0, and the words for each sign of a leak.

    `are_clicks` says of each signal whether its name is that of a click.
    """
    rows = np.repeat(np.arange(features.rows), np.diff(features.offsets))
    numbers, keys, firsts = numbered(features.keys)
    codes = numbers.astype(np.intp)
    signals = np.append(0, features.signals[firsts[1:]]).astype(np.intp)
    of_entries, labels = signals[codes], is_clicked[rows]
    totals = np.bincount(is_clicked, minlength=2)[:, None]
    by_code = _counts(codes, labels, len(signals))
    present = _rows_with(of_entries, rows, labels, len(are_clicks))
    ratios = np.where(are_clicks, _ODDS_RATIO_OF_A_CLICK, _ODDS_RATIO)

    common = np.flatnonzero(by_code.sum(axis=0) >= 10)
    having, own = by_code[:, common], signals[common]
    is_telling = _has_all_clicks(having, totals, ratios[own])
    is_telling |= _has_all_clicks(totals - having, totals, ratios[own])
    is_telling |= _has_only_clicks(totals - having, totals)
    # A few rows in a row, as of one user, may well be all clicks.
    is_telling |= _has_only_clicks(having, totals) & (2 * having[1] > totals[1])
    for code in common[is_telling]:
        how = "one value is found almost only with clicks, or almost never with them"
        yield signals[code], keys[code], how

    is_telling = _has_all_clicks(present, totals, ratios) | _has_only_clicks(present, totals)
    for signal in np.flatnonzero(is_telling | _has_all_clicks(totals - present, totals, ratios)):
        yield int(signal), 0, "whether it is empty tells the clicks from the other rows"

    # The values of the clicks are picked in the first half of the rows, and tried on the second.
    half = np.searchsorted(rows, features.rows // 2)
    early = _counts(codes[:half], labels[:half], len(signals))
    is_picked = early[1] * totals[0] > 10 * early[0] * totals[1]
    picked = half + np.flatnonzero(is_picked[codes[half:]])
    found = _rows_with(of_entries[picked], rows[picked], labels[picked], len(are_clicks))
    late = _rows_with(of_entries[half:], rows[half:], labels[half:], len(are_clicks))
    for signal in np.flatnonzero(
        _are_few(found[0], late[0]) & _are_few(late[1] - found[1], late[1])
    ):
        yield int(signal), 0, "its values tell the clicks from the other rows"

    if len(features.values):
        order = np.argsort(codes, kind="stable")
        ends, sizes = by_code.sum(axis=0).cumsum(), by_code.sum(axis=0)
        for code in np.flatnonzero(by_code.min(axis=0) >= _FEWEST_OF_A_CLASS):
            entries = order[ends[code] - sizes[code] : ends[code]]
            if has_threshold(features.values[entries], labels[entries]):
                yield signals[code], keys[code], BY_THRESHOLD


def has_threshold(numbers: np.ndarray, is_clicked: np.ndarray) -> bool:
    """Return whether nearly all the clicks have higher numbers, or lower, than nearly all others."""
    is_known = ~np.isnan(numbers)
    ranges = []
    for own in numbers[is_known & is_clicked], numbers[is_known & ~is_clicked]:
        if len(own) < _FEWEST_OF_A_CLASS:
            return False
        outlying = int(_MOST_WRONG * len(own)) - 1
        ranges.append(np.sort(own)[[outlying, -1 - outlying]])
    (low, high), (other_low, other_high) = ranges
    return bool(low > other_high or high < other_low)


def repeats_the_clicks(numbers: np.ndarray, clicks: np.ndarray, impressions: np.ndarray) -> bool:
    """Return whether numbers follow the rows' clicks or click rates more closely than chance allows.

    Even a row's true click rate misses its clicks by the binomial variance.
    """
    rows = ~np.isnan(numbers) & (impressions > 0)
    numbers, clicks, impressions = np.abs(numbers[rows]), clicks[rows], impressions[rows]
    clicked_rows = np.count_nonzero(clicks)
    if clicked_rows < _FEWEST_OF_A_CLASS or not numbers.any() or np.ptp(numbers) == 0:
        return False
    for fitted in numbers, numbers * impressions:
        expected = fitted * clicks.sum() / fitted.sum()
        mean = (clicks + expected) / 2
        variance = np.maximum(mean * (1 - mean / impressions), 1e-3)
        if ((clicks - expected) ** 2 / variance).sum() < _MOST_NOISE * clicked_rows:
            return True
    return False


def _counts(groups: np.ndarray, labels: np.ndarray, size: int) -> np.ndarray:
    """Return each group's non-clicks, and in a second row its clicks."""
    return np.bincount(groups + size * labels, minlength=2 * size).reshape(2, size)


def _rows_with(signals: np.ndarray, rows: np.ndarray, labels: np.ndarray, size: int) -> np.ndarray:
    """Return `_counts` of the rows in which each signal has any of some entries."""
    pairs = rows * size + signals
    if (pairs[1:] > pairs[:-1]).all():
        return _counts(signals, labels, size)
    firsts = np.unique(pairs, return_index=True)[1]
    return _counts(signals[firsts], labels[firsts], size)


def _are_few(wrong: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return wrong + 1 <= _MOST_WRONG * rows


def _has_all_clicks(part: np.ndarray, totals: np.ndarray, ratios: np.ndarray) -> np.ndarray:
    """Return whether a part of the rows has nearly every click, and the rest would have had many."""
    rest = totals - part
    is_named = ratios < _ODDS_RATIO
    has_all = np.where(is_named, rest[1] <= 0.1 * totals[1], _are_few(rest[1], totals[1]))
    return has_all & (part[1] * rest[0] >= ratios * (part[0] + 1) * (rest[1] + 1))


def _has_only_clicks(part: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return whether a part of the rows has no non-click, where it would have had many."""
    expected = part[1] * totals[0] / totals[1]
    return (part[0] == 0) & (part[1] >= 20) & (expected >= _EXPECTED_NON_CLICKS)
