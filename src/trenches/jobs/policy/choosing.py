"""Chooses ads in each auction of a job's inputs."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trenches.engine.vocabulary.table import Table
from trenches.errors import DataError, SettingsError, quoted
from trenches.features.batch import Batch
from trenches.features.cells import arrays
from trenches.features.cells.coder import key_column
from trenches.features.cells.faults import Faults
from trenches.features.cells.numbering import numbered
from trenches.features.schema.roles import missing_column
from trenches.features.schema.schema import Column
from trenches.jobs import scoring
from trenches.jobs.auctions import auction_in
from trenches.jobs.context import JobContext
from trenches.jobs.kept_columns import KeptColumns, beside
from trenches.jobs.policy import amounts, thompson
from trenches.jobs.policy.thompson import NO_CHOICES, Candidates, Choices
from trenches.jobs.predictor import Predicted, Predictor
from trenches.keys.column_names import normal_name
from trenches.readers.sources.dicts import Dicts
from trenches.readers.sources.frames import Frame
from trenches.settings import values as parsers
from trenches.state.state import State

_MOST_FEATURES_HELD = 2**23
"""Among so many, an auction's rows may lie anywhere."""


@dataclasses.dataclass
class Policy:
    explore: float
    value: str | None = None
    top: int = 1
    seed: int | None = None
    """With None, each policy draws anew."""

    def __post_init__(self) -> None:
        for name, least in ("top", 1), ("seed", 0):
            try:
                given = getattr(self, name)
                if given is not None or least:
                    setattr(self, name, parsers.whole(least)(given))
            except ValueError as expected:
                raise SettingsError(
                    f"{name} must be {expected}, not {quoted(str(given))}."
                ) from None
        self._uniforms = (
            _fresh_uniforms if self.seed is None else np.random.default_rng(self.seed).random
        )

    def predictor(self, state: State, variant: int, calibrated: bool) -> Predictor:
        return Predictor(state, [variant], calibrated, explores=bool(self.explore))

    def choose(self, candidates: Candidates, bounds: np.ndarray | None = None) -> Choices:
        """Without `bounds`, the candidates are one auction."""
        bounds = np.array([0, len(candidates.values)]) if bounds is None else bounds
        return thompson.choose(candidates, bounds, self.top, self.explore, self._uniforms)


def _fresh_uniforms(count: int) -> np.ndarray:
    """Unlike a generator's, they need no setting up, and differ in forked processes."""
    return (np.frombuffer(os.urandom(8 * count), np.uint64) >> np.uint64(11)) * 2.0**-53


def in_one_auction(job: JobContext, predicted: Predicted, policy: Policy) -> pa.Table | None:
    """Choose among rows that were predicted without a job. Return None if a value needs one."""
    auction, values = auction_in(job.sources), None
    assert auction
    if policy.value:
        rows, cells = auction.inner, None
        if isinstance(rows, Dicts):
            cells = amounts.cells_of(rows.rows, policy.value)
        elif isinstance(rows, Frame) and policy.value in rows.table.column_names:
            cells = rows.table[policy.value]
        values = amounts.plain_values(cells)
        if values is None:
            return None
    return pa.table(policy.choose(Candidates.of(predicted, values)).columns())


class _Held(NamedTuple):
    """Candidates whose auctions may have more rows to come."""

    candidates: Candidates
    auctions: np.ndarray
    rows: np.ndarray
    kept: pa.Table

    def take(self, rows: np.ndarray) -> "_Held":
        return _Held(
            self.candidates.take(rows),
            self.auctions[rows],
            self.rows[rows],
            self.kept.take(rows) if self.kept.num_columns else self.kept,
        )

    @classmethod
    def joined(cls, parts: list["_Held"]) -> "_Held":
        candidates, auctions, rows, kept = zip(*parts, strict=True)
        if len({each.schema for each in kept}) > 1:
            kept = tuple(
                pa.table(
                    [arrays.formatted(c.combine_chunks()) for c in each.columns], each.column_names
                )
                for each in kept
            )
        return cls(
            Candidates.joined(candidates),
            np.concatenate(auctions),
            np.concatenate(rows),
            pa.concat_tables(kept),
        )


def choose(
    job: JobContext,
    predictor: Predictor,
    policy: Policy,
    group: str | None,
    keep: Sequence[str] = (),
) -> Iterator[pa.RecordBatch]:
    """Yield the choices, with the auctions in the order of their first rows."""
    if group and normal_name(group) in NO_CHOICES.columns():
        raise SettingsError(
            f"The group cannot be called {quoted(group)}: the choices have a column of that name. "
            "Rename it in the input."
        )
    kept, done = KeptColumns([*filter(None, [group]), *keep]), Table([])
    parts: list[_Held] = []
    rows = features = 0
    for batch, predicted in scoring.predict(
        job, predictor, [*filter(None, [group, policy.value]), *keep]
    ):
        parts.append(_held(job, batch, predicted, policy, group, kept, done))
        parts[-1].rows[:] += rows
        rows, features = rows + len(batch.block), features + len(batch.features.keys)
        if group and features > _MOST_FEATURES_HELD:
            held = _Held.joined(parts)
            is_open = held.auctions == held.auctions[-1]
            yield _chosen(held.take(np.flatnonzero(~is_open)), policy)
            done.admit(held.auctions[~is_open])
            parts, features = [held.take(np.flatnonzero(is_open))], 0
    yield _chosen(_Held.joined(parts), policy) if parts else pa.record_batch(NO_CHOICES.columns())


def _held(
    job: JobContext,
    batch: Batch,
    predicted: Predicted,
    policy: Policy,
    group: str | None,
    kept: KeptColumns,
    done: Table,
) -> _Held:
    places = np.arange(batch.rows) if batch.kept is None else batch.kept
    block = batch.block if batch.kept is None else batch.block.select(places)
    is_candidate = ~block.has_only_separators()
    faults, values, auctions = Faults(block), None, np.ones(len(block), np.uint64)
    if policy.value:
        values = amounts.numbers_in(block, policy.value, "value", job.settings.decimal)
        is_bad = is_candidate & ~amounts.are_values(values)
        faults.add_cells(is_bad, block.header.index(policy.value), amounts.NO_VALUE)
    if group:
        if group not in block.header:
            raise missing_column(block.header, group, "which is given as the group")
        place = block.header.index(group)
        auctions = key_column(block, Column(group).as_input(place))[0]
        faults.add_cells(is_candidate & (auctions == 0), place, "names no auction.")
        for row in np.flatnonzero(done.find(auctions).ids)[:1]:
            reason = f"this auction had rows long before. Sort the rows by {quoted(group)}."
            raise DataError(reason, place=block.where(row, place))
    held = _Held(
        Candidates.of(predicted, values), auctions, places.copy(), pa.table(kept.of(block))
    )
    if faults.error and not job.settings.skip_bad_rows:
        raise faults.error
    if faults.error:
        job.notices.warn(f"Skipping bad rows, such as {faults.error}", about="bad rows")
    is_candidate &= ~faults.bad
    return held if is_candidate.all() else held.take(np.flatnonzero(is_candidate))


def _chosen(held: _Held, policy: Policy) -> pa.RecordBatch:
    numbers = numbered(held.auctions)[0]
    if (numbers[1:] < numbers[:-1]).any():
        held = held.take(np.argsort(numbers, kind="stable"))
    choices = policy.choose(held.candidates, np.bincount(numbers, minlength=1).cumsum())
    kept = {
        name: held.kept[name].take(choices.rows).combine_chunks() for name in held.kept.column_names
    }
    return beside(kept, choices._replace(rows=held.rows[choices.rows]).columns())
