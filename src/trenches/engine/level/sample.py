"""A sample of the rows that were learned last, with their features."""

import itertools
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from trenches.engine.family import TrainingBatch
from trenches.engine.level.schedule import Schedule
from trenches.features.cells.rows import ABSENT, FeatureRows
from trenches.features.schema.schema import Schema

FACTS = np.dtype([("number", "<i8"), ("label", "<f8"), ("weight", "<f8"), ("initial", "<f8")])
"""A row's weight counts the rows that it stands for, and its log-odds start from `initial`."""

_LARGE_BATCH, _SPARSE_STEP = 2**16, 4
_SMALL_PIECE, _MOST_SMALL_PIECES = 256, 32


class SampledRows(NamedTuple):
    features: FeatureRows
    schema: Schema
    tags: np.ndarray
    facts: np.ndarray

    @property
    def last_number(self) -> int:
        return int(self.facts["number"][-1]) if len(self.facts) else 0

    def take(self, rows: np.ndarray) -> "SampledRows":
        features, places = self.features.take(rows)
        return SampledRows(features, self.schema, self.tags[places], self.facts[rows])

    def without(self, is_erased: np.ndarray) -> "SampledRows":
        """Return the rows without the marked features."""
        kept = np.flatnonzero(~is_erased)
        return self._replace(features=self.features.only(kept), tags=self.tags[kept])

    def under(self, schema: Schema) -> "SampledRows":
        """Return the rows under another schema, without the signals that it lacks."""
        if schema is self.schema:
            return self
        numbers = signal_numbers(self.schema, schema)[self.features.signals]
        rows = self._replace(
            features=self.features._replace(signals=numbers.astype(np.uint16)), schema=schema
        )
        return rows.without(numbers < 0) if (numbers < 0).any() else rows

    @classmethod
    def joined(cls, parts: Sequence["SampledRows"]) -> "SampledRows":
        schema = parts[-1].schema
        parts = [each.under(schema) for each in parts]
        features = FeatureRows.joined([each.features for each in parts])
        tags = np.concatenate([each.tags for each in parts])
        return cls(features, schema, tags, np.concatenate([each.facts for each in parts]))


class _Unsampled(NamedTuple):
    """Some of a batch's rows, and the schedule from before them."""

    batch: TrainingBatch
    initial: np.ndarray | None
    places: np.ndarray
    schedule: Schedule

    @property
    def last_number(self) -> int:
        return self.schedule.rows + len(self.places)

    def sampled(self) -> SampledRows:
        batch = self.batch
        stands_for = self.schedule.stands_for(batch.labels[self.places] > 0)
        chosen = np.flatnonzero(stands_for)
        rows, facts = self.places[chosen], np.zeros(len(chosen), FACTS)
        facts["number"] = self.schedule.rows + 1 + chosen
        facts["label"] = batch.labels[rows]
        facts["weight"] = batch.weights[rows] * stands_for[chosen]
        facts["initial"] = 0 if self.initial is None else self.initial[rows]
        features, places = batch.features.take(rows)
        return SampledRows(features, batch.schema, batch.tags(places), facts)


class RecentSample:
    def __init__(self, schedule: Schedule | None = None, rows: SampledRows | None = None) -> None:
        self.schedule = schedule or Schedule()
        self.pieces: list[SampledRows | _Unsampled] = [rows] if rows else []

    def add(self, batch: TrainingBatch, initial: np.ndarray | None) -> None:
        """Follow a batch that is learned."""
        places, offsets = np.flatnonzero(batch.weights > 0), batch.features.offsets
        while len(places):
            before = self.schedule
            room = before.next_plan - before.rows
            own, places = places[:room], places[room:]
            rows = slice(own[0], own[-1] + 1) if own[-1] - own[0] < len(own) else own
            clicks = np.count_nonzero(batch.labels[rows] > 0)
            features = offsets[1:][rows].sum() - offsets[rows].sum()
            self.schedule = before.after(len(own), int(clicks), int(features))
            # Where much of a batch is sampled, it is soon old. Copying its rows would be wasted.
            is_dense = max(before.other_step, before.click_step) < _SPARSE_STEP
            piece = _Unsampled(batch._replace(lookup=None), initial, own, before)
            self.pieces.append(
                piece if is_dense and offsets[-1] > _LARGE_BATCH else piece.sampled()
            )
        while self.pieces and self.pieces[0].last_number <= self.schedule.oldest:
            del self.pieces[0]
        self._join_small_pieces()

    def _join_small_pieces(self) -> None:
        def is_small(piece: SampledRows | _Unsampled) -> bool:
            return isinstance(piece, SampledRows) and len(piece.facts) < _SMALL_PIECE

        small = list(itertools.takewhile(is_small, reversed(self.pieces)))
        if len(small) >= _MOST_SMALL_PIECES:
            self.pieces[-len(small) :] = [SampledRows.joined(list(map(_sampled, small[::-1])))]

    def rows(self) -> SampledRows | None:
        """Return the sample, in one form however the rows came in batches."""
        if not self.pieces:
            return None
        rows = SampledRows.joined(list(map(_sampled, self.pieces)))
        numbers = rows.facts["number"]
        order = np.argsort(numbers, kind="stable")  # Those of a cluster's workers are interleaved.
        rows = rows.take(order[numbers[order] > self.schedule.oldest])
        if (rows.features.values == 1).all():
            rows = rows._replace(features=rows.features._replace(values=ABSENT))
        self.pieces = [rows] if len(rows.facts) else []
        return rows if self.pieces else None

    def erase(self, signals: Collection[int], tags: Collection[int], schema: Schema) -> None:
        """Erase the features that have some tags, or are of some of the `schema`'s signals."""
        if rows := self.rows():
            rows = rows.under(schema)
            is_erased = np.isin(rows.features.signals, list(signals))
            self.pieces = [rows.without(is_erased | np.isin(rows.tags, list(tags)))]


def _sampled(piece: SampledRows | _Unsampled) -> SampledRows:
    return piece if isinstance(piece, SampledRows) else piece.sampled()


def signal_numbers(old: Schema, new: Schema) -> np.ndarray:
    """Return the number that each of the `old` schema's signals has in the `new` one, or -1."""
    numbers = {parts: number for number, parts in enumerate(new.signal_parts)}
    return np.array([numbers.get(parts, -1) for parts in old.signal_parts])
