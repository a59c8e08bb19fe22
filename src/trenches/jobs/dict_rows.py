"""Reads a few dicts for a model: as a small block of text where they are plain, else as a source."""

import copy
import math
import time
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from trenches import limits
from trenches.engine.plain_linear import MOST_KEYS, PlainLinear
from trenches.errors import DataError, quoted
from trenches.features.auctions import Auction, AuctionCoder
from trenches.features.batch import Batch
from trenches.features.cells import times
from trenches.features.cells.rows import FeatureRows
from trenches.features.dicts import DictCoder
from trenches.features.schema.schema import Column, Schema
from trenches.jit.text import Grid
from trenches.jobs.context import JobContext
from trenches.keys.column_names import normal_name
from trenches.notices import Notices
from trenches.readers.objects import array_of
from trenches.readers.sources.dicts import Dicts, Row
from trenches.state.state import State


class DictRows:
    """For one thread at a time, since it reuses its buffers."""

    def __init__(self, state: State, notices: Notices) -> None:
        self._state, self._notices = state, notices
        self._coder: DictCoder | None = None
        self._schema: Schema | None = None
        self._auctions: AuctionCoder | None = None
        self.linear = PlainLinear.of(state.engine, state.settings)

    @property
    def coder(self) -> DictCoder | None:
        schema = self._state.schema
        if schema is not self._schema:
            is_plain = schema and DictCoder.can_code(schema, self._state.settings)
            self._coder = DictCoder(schema, self._state.settings) if schema and is_plain else None
            self._schema, self._auctions = schema, None
        return self._coder

    def on(self, state: State) -> Self:
        """Return a copy for a later state of the same model, with the very same schema."""
        later = copy.copy(self)
        later._state, later.linear = state, PlainLinear.of(state.engine, state.settings)
        return later

    def auctions(self, by: Column | None) -> AuctionCoder | None:
        coder = self.coder
        if coder and (self._auctions is None or self._auctions.by != by):
            self._auctions = AuctionCoder(coder, by)
        return self._auctions

    def plain_auction(
        self, rows: Sequence[Row], by: Column | None, context: Row | None = None
    ) -> Auction | None:
        if not (auctions := self.auctions(by)):
            return None
        is_lone = len(rows) == 1 and by is None and context is None
        if is_lone and (coded := auctions.whole.code_dict(rows[0])):
            return Auction(coded[1])
        text = auctions.text_of_dicts(rows, context)
        return text and auctions.code(text)

    def plain_probability(self, row: FeatureRows) -> float | None:
        """Return one row's probability before calibration, if the model is plain. Hold its lock."""
        if not self.linear or len(row.keys) > MOST_KEYS:
            return None
        log_odds: Any = self.linear.score(row)
        return float(self._state.probabilities(log_odds))

    def batches(self, rows: Sequence[Row], by: Column | None, **options: bool) -> Iterator[Batch]:
        """`by` is a column to slice by, and the `options` are those of `JobContext.resolver`."""
        settings = self._state.settings.changed({"skip_bad_rows": False})
        resolver = JobContext(self._state, (), settings, self._notices).resolver(
            False, by, **options
        )
        for encoder, block in resolver.resolve(Dicts(rows).blocks(resolver.request)):
            yield from encoder.encode(block)
        for row in rows if self._coder else ():
            self._coder.accept(row)  # type: ignore[union-attr]


def value_in(row: Row, column: str | None) -> Any:
    """Return the row's value under any spelling of a column's name, or None."""
    if column is None:
        return None
    wanted = normal_name(column)
    return next((value for key, value in row.items() if normal_name(str(key)) == wanted), None)


def weight_of(row: Row, column: str | None, given: Any = None) -> float:
    """Return the `given` weight, else that in the row's `column`, else 1."""
    given = value_in(row, column) if given is None else given
    return 1.0 if given is None else _amount(given, "weight")


def counts_of(clicks: Any, impressions: Any) -> tuple[float, float]:
    clicks, impressions = _amount(clicks, "count"), _amount(impressions, "count")
    if clicks > impressions:
        raise DataError(f"There are more clicks than impressions: {clicks:g} in {impressions:g}.")
    return clicks, impressions


def _amount(given: Any, kind: str) -> float:
    try:
        amount = float(given)
    except (TypeError, ValueError, OverflowError):
        amount = math.nan
    if not 0 <= amount <= limits.WEIGHT:
        raise DataError(f"{quoted(str(given))} is not a {kind} from 0 to {limits.WEIGHT:g}.")
    return amount


def times_of(rows: Sequence[Row], state: State, notices: Notices) -> np.ndarray | None:
    """Return the rows' seconds if the model forgets by time. A time that is no use is NaN."""
    if not state.settings.forgets_by_time:
        return None
    column, given = state.settings.time, state.settings.time_format
    cells = [value_in(row, column) for row in rows]
    grid = Grid.of(array_of(["" if cell is None else str(cell) for cell in cells]))
    found = np.full(len(rows), np.nan)
    for time_format in [given] if given else (times.EPOCH, times.ISO):
        seconds = times.seconds_of(grid, 0, time_format)
        found = np.where(np.isfinite(seconds), seconds, found)
    # One wrong clock among the senders must not make the model forget everything.
    found[found > time.time() + times.SECONDS_IN_DAY] = np.nan
    if np.isnan(found).any():
        notices.warn(
            f"A row's {quoted(column or '')} is missing, is not a time, or lies in the future. The "
            "model's half-life is a time, so it does not forget during such rows."
        )
    return found
