"""A search-advertising log with readable columns, interactions and drift."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trenches.simulate.hidden import effect, hex_ids
from trenches.simulate.rows import SimulatedRows, draw_clicks
from trenches.simulate.vocabulary import COUNTRIES, DEVICES, ENDINGS, QUALIFIERS, SUBJECTS
from trenches.simulate.zipf import draw_zipf

TOPICS = tuple(SUBJECTS)
SUBJECTS_PER_TOPIC = len(SUBJECTS[TOPICS[0]])
ADS_PER_TOPIC = 100
ADS_PER_ADVERTISER = 5
ADS = len(TOPICS) * ADS_PER_TOPIC
USERS = 2_000_000
MOST_ADS_SHOWN = 6
BLOCK_QUERIES = 1 << 14
START = np.datetime64("2025-01-06T00:00:00")
SECONDS_PER_QUERY = 1.2  # about four days in a million rows
DAY = 86_400
DRIFT_DAYS = 14
INTERCEPT = -2.8


class Queries(NamedTuple):
    """Who asked for what, and when. Categories are indices into the vocabulary."""

    number: np.ndarray
    seconds: np.ndarray
    user: np.ndarray
    country: np.ndarray
    device: np.ndarray
    topic: np.ndarray
    qualifier: np.ndarray  # one past the last index means none; likewise `ending`
    subject: np.ndarray
    ending: np.ndarray


class Placements(NamedTuple):
    """Which ad was shown where, at what price."""

    ad: np.ndarray
    position: np.ndarray
    bid: np.ndarray


def draw_block(rng: np.random.Generator, block: int) -> SimulatedRows:
    """Draw the next queries, with a row for each ad that they showed."""
    queries = _draw_queries(rng, block)
    shown = rng.integers(1, MOST_ADS_SHOWN + 1, BLOCK_QUERIES)
    rows = Queries(*(field.repeat(shown) for field in queries))
    position = np.arange(shown.sum()) - (shown.cumsum() - shown).repeat(shown) + 1
    ad = rows.topic * ADS_PER_TOPIC + draw_zipf(rng, ADS_PER_TOPIC, 0.9, len(position))
    bid = np.exp(0.5 * effect("bid", ad) + rng.normal(-0.3, 0.3, len(ad))).round(2)
    placements = Placements(ad, position, bid)
    return draw_clicks(rng, _log_odds(rows, placements), _columns(rows, placements))


def _draw_queries(rng: np.random.Generator, block: int) -> Queries:
    def common_first(values: int) -> np.ndarray:
        return draw_zipf(rng, values, 0.9, BLOCK_QUERIES)

    def optional(words: int) -> np.ndarray:
        return np.where(rng.random(BLOCK_QUERIES) < 0.5, common_first(words), words)

    number = block * BLOCK_QUERIES + np.arange(BLOCK_QUERIES)
    topic = common_first(len(TOPICS))
    return Queries(
        number=number,
        seconds=((number + rng.random(BLOCK_QUERIES)) * SECONDS_PER_QUERY).astype(np.int64),
        user=common_first(USERS),
        country=common_first(len(COUNTRIES)),
        device=common_first(len(DEVICES)),
        topic=topic,
        qualifier=optional(len(QUALIFIERS)),
        subject=topic * SUBJECTS_PER_TOPIC + common_first(SUBJECTS_PER_TOPIC),
        ending=optional(len(ENDINGS)),
    )


def _log_odds(query: Queries, placement: Placements) -> np.ndarray:
    ad, position, bid = placement
    signals = (
        0.30 * effect("user", query.user)
        + 0.25 * effect("country", query.country)
        + 0.20 * effect("device", query.device)
        + 0.25 * effect("topic", query.topic)
        + 0.20 * effect("qualifier", query.qualifier)
        + 0.30 * effect("subject", query.subject)
        + 0.15 * effect("ending", query.ending)
        + 0.30 * effect("advertiser", ad // ADS_PER_ADVERTISER)
        + 0.40 * effect("ad", ad)
        + 0.25 * np.log(bid)
        - 0.70 * np.log(position)
    )
    country_by_ad = 0.50 * effect("country:ad", query.country * ADS + ad)
    device_by_topic = 0.25 * effect("device:topic", query.device * len(TOPICS) + query.topic)
    # Each ad's click rate rises and falls slowly, with its own phase.
    turn = 2 * np.pi * query.seconds / DAY
    drift = 0.35 * np.sin(turn / DRIFT_DAYS + np.pi * effect("fashion", ad))
    time_of_day = -0.10 * np.sin(turn)
    return INTERCEPT + signals + country_by_ad + device_by_topic + drift + time_of_day


def _columns(query: Queries, placement: Placements) -> dict[str, pa.Array]:
    advertisers = (f"brand{number:03}" for number in range(ADS // ADS_PER_ADVERTISER))
    return {
        "time": pa.array(START + query.seconds),
        "query_id": pa.array(query.number + 1),
        "user": hex_ids("user", query.user),
        "country": _named(COUNTRIES, query.country),
        "device": _named(DEVICES, query.device),
        "topic": _named(TOPICS, query.topic),
        "query": _query_text(query),
        "advertiser": _named(advertisers, placement.ad // ADS_PER_ADVERTISER),
        "ad": _named((f"ad{number:03}" for number in range(ADS)), placement.ad),
        "position": pa.array(placement.position),
        "bid": pa.array(placement.bid),
    }


def _query_text(query: Queries) -> pa.Array:
    subjects = (subject for topic in TOPICS for subject in SUBJECTS[topic])
    return pc.binary_join_element_wise(
        _named([*QUALIFIERS, None], query.qualifier),
        _named(subjects, query.subject),
        _named([*ENDINGS, None], query.ending),
        " ",
        null_handling="skip",
    )


def _named(names: Iterable[str | None], indices: np.ndarray) -> pa.Array:
    return pa.array(names, pa.string()).take(indices)
