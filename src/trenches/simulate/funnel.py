"""Three logs of thirty days: impressions, their clicks, and the purchases that follow days later.

Better ads are put higher, and new ads keep coming. Those for food convert in hours, the others in days.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trenches.simulate.ads import DAY, START
from trenches.simulate.hidden import effect
from trenches.simulate.vocabulary import COUNTRIES, DEVICES

DAYS, LIVE_ADS, NEW_ADS_IN_DAY, POSITIONS = 30, 40, 2, 4
TOPICS, MEAN_DELAYS = ("food", "travel"), np.array([3 * 3600, 3 * DAY])
"""The delays are in seconds."""
_ROWS_IN_BLOCK = 2**16


class Funnel(NamedTuple):
    impressions: pa.RecordBatch
    clicks: pa.RecordBatch
    conversions: pa.RecordBatch
    """Those that have come by the end of the last day."""
    truth: pa.RecordBatch
    """For each impression: its chance of a click, there and at the top, and then of ever converting."""


def funnel(rows: int, seed: int) -> Iterator[Funnel]:
    for block, first in enumerate(range(0, rows, _ROWS_IN_BLOCK)):
        numbers = np.arange(first, min(first + _ROWS_IN_BLOCK, rows))
        yield _draw(np.random.default_rng([block, seed]), numbers, numbers * DAYS * DAY // rows)


def _draw(rng: np.random.Generator, numbers: np.ndarray, seconds: np.ndarray) -> Funnel:
    size = len(numbers)
    ad = seconds * NEW_ADS_IN_DAY // DAY + rng.integers(0, LIVE_ADS, size)
    country, device = rng.integers(0, 6, size), rng.integers(0, len(DEVICES), size)
    appeal = 0.5 * effect("appeal", ad)
    position = np.clip(np.rint(2.5 - 1.5 * appeal + rng.normal(0, 1, size)), 1, POSITIONS).astype(
        int
    )
    at_top = -1.5 + appeal + 0.2 * effect("country", country) + 0.2 * effect("device", device)
    converts = -2.2 + 0.6 * effect("offer", ad) + 0.2 * effect("spending", country)
    truth = {
        name: 1 / (1 + np.exp(-log_odds))
        for name, log_odds in [
            ("probability", at_top - 0.9 * np.log(position)),
            ("at_top", at_top),
            ("conversion", converts),
        ]
    }
    clicked_at = seconds + rng.integers(1, 60, size)
    bought_at = clicked_at + rng.exponential(MEAN_DELAYS[ad % 2]).astype(np.int64)
    clicked = rng.random(size) < truth["probability"]
    bought = clicked & (rng.random(size) < truth["conversion"]) & (bought_at < DAYS * DAY)
    ids, click_ids = (np.char.add(letter, numbers.astype(str)) for letter in "ic")
    amounts = np.exp(3.5 + 0.5 * effect("price", ad) + rng.normal(0, 0.3, size)).round(2)
    impressions = {
        "id": ids,
        "time": START + seconds,
        "country": np.array(COUNTRIES)[country],
        "device": np.array(DEVICES)[device],
        "ad": np.char.add("ad", ad.astype(str)),
        "topic": np.array(TOPICS)[ad % 2],
        "position": position,
    }
    clicks = {"id": ids, "click_id": click_ids, "time": START + clicked_at}
    conversions = {"click_id": click_ids, "time": START + bought_at, "amount": amounts}
    return Funnel(
        pa.record_batch(impressions),
        pa.record_batch(clicks).filter(clicked),
        pa.record_batch(conversions).filter(bought),
        pa.record_batch(truth),
    )
