"""The one path from a block of one input to batches."""

import functools
from collections import deque
from collections.abc import Iterator, Mapping

import numpy as np
from pyarrow import types

from trenches import limits
from trenches.errors import SettingsError, quoted
from trenches.features.batch import BaseFeatures, Batch, Targets
from trenches.features.cells import arrays, calendar, cell_keys, decimals, parsing, times
from trenches.features.cells.coder import InputColumn, key_column
from trenches.features.cells.faults import Faults
from trenches.features.cells.respelling import Respelling
from trenches.features.cells.rows import FeatureNames, FeatureRows
from trenches.features.crosses import Crosser
from trenches.features.matrices import MatrixCoder
from trenches.features.schema.schema import NUMERIC, WORDS, Column, Schema
from trenches.features.slicer import Slicer
from trenches.features.sparse import SparseCoder
from trenches.features.stages import AllowedStages
from trenches.features.tabular import (
    TableCoder,
    input_columns,
    respelled_columns,
    with_plain_amounts,
)
from trenches.readers.block import Block, Header
from trenches.readers.sources.matrices import MATRIX
from trenches.settings import Settings

_FEATURES_IN_BATCH = 2**21


class _TooLargeError(Exception):
    """The rows must be taken in about `pieces` parts."""

    def __init__(self, pieces: int) -> None:
        self.pieces = pieces


class Encoder:
    """It keeps no state, so several threads may use it at once."""

    def __init__(
        self,
        schema: Schema,
        header: Header,
        settings: Settings,
        labelled: bool,
        marks: Mapping[int, str],
        time_format: str | None,
        slicer: Slicer | None = None,
        grouper: Slicer | None = None,
        stages: AllowedStages | None = None,
    ) -> None:
        self.schema, self._stages = schema, stages
        self._settings, self._labelled = settings, labelled
        self._has_label_column = labelled and not header.sparse
        by_counts = any(each.rate == "counts" for each in settings.of_variants.values())
        self._learns_by_counts = labelled and by_counts
        self._marks, self._time_format, self._slicer = marks, time_format, slicer
        self._columns = [] if header.sparse else input_columns(schema, header)
        self._respelling = Respelling(schema.reads, settings.missing)
        self._grouper = grouper
        sliced = [name for each in (slicer, grouper) if each for name in each.names]
        self._respelled = respelled_columns(schema, header, sliced)
        self._coder: TableCoder | SparseCoder | MatrixCoder
        if header.sparse == MATRIX:
            self._coder = MatrixCoder(schema, settings)
        elif header.sparse:
            self._coder = SparseCoder(schema, header.sparse, settings, labelled)
        else:
            self._coder = TableCoder(schema, self._columns, settings)
        self._crosser = Crosser.of(schema) if schema.crosses else None

    def encode(self, block: Block) -> Iterator[Batch]:
        """Yield one batch, or several where crosses would make it too large."""
        try:
            batch = self._batch(block)
        except _TooLargeError as error:
            step = max(1, len(block) // error.pieces)
        else:
            yield batch
            return
        for start in range(0, len(block), step):
            yield from self.encode(block.select(slice(start, start + step)))

    def _batch(self, block: Block) -> Batch:
        kept, fault, dropped = None, None, 0
        if block.sampling is not None:
            kept = np.flatnonzero((block.sampling["factor"] > 0) | block.sampling["is_bad"])
            dropped = len(block) - len(kept)
        rows = self._normalised(block if kept is None else block.select(kept))
        may_have_amounts = self.schema.reads.reads_spellings and not block.header.sparse
        while True:
            faults = Faults(rows)
            targets = self._targets(rows, faults) if self._has_label_column else None
            rows = self._with_calendar(rows, targets, faults)
            if self._stages and self.schema.stage:
                self._stages.check(rows, self.schema.stage, faults)
            base = self._coder.code(rows, faults)
            features, names = self._crossed(base, faults)
            if not faults.error:
                break
            if may_have_amounts:  # Tried only now, so that plain numbers cost nothing.
                rows = with_plain_amounts(rows, self.schema, self._marks, self._settings)
                may_have_amounts = False
                continue
            if not self._settings.skip_bad_rows:
                raise faults.error
            good = np.flatnonzero(~faults.bad)
            kept, fault = good if kept is None else kept[good], fault or faults.error
            rows = rows.select(good)
        targets = (targets or base.targets) if self._labelled else None
        if targets and rows.sampling is not None:
            targets.weights = targets.weights * rows.sampling["factor"]
        if base.has_numbers and self._learns_by_counts:
            raise SettingsError(
                f"{block.header.source} has features with values, which rate = counts would ignore."
            )
        seconds = targets.times if targets else None
        slices = self._slicer.slices(rows, seconds) if self._slicer else {}
        queries = functools.partial(self.queries, rows) if self.schema.query else None
        groups = None
        for own in self._grouper.slices(rows, None).values() if self._grouper else ():
            groups = own.keys[own.codes]
        return Batch(
            self.schema,
            block,
            features,
            names,
            base,
            targets,
            kept,
            fault,
            dropped,
            slices,
            queries,
            groups,
            rows,
        )

    def _normalised(self, block: Block) -> Block:
        if self._respelled:
            block = self._respelling.applied(block, self._respelled)
        return decimals.normalised(block, self._marks)

    def _with_calendar(self, block: Block, targets: Targets | None, faults: Faults) -> Block:
        if not self._settings.calendar or block.header.sparse:
            return block
        index, seconds = block.header.index, targets.times if targets else None
        if seconds is None and self.schema.time and self._time_format:
            seconds = times.seconds(block, index(self.schema.time), self._time_format, faults)
        seconds = np.full(len(block), np.nan) if seconds is None else seconds
        parts = calendar.parts(seconds, self._settings.time_zone)
        return block.with_arrays(
            {index(calendar.column_name(part)): parts[part] for part in self._settings.calendar}
        )

    def outline(self, block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return whether each row is a click, the key of its query, and whether it is plainly bad."""
        rows = self._normalised(block)
        faults = Faults(rows)
        if isinstance(self._coder, TableCoder):
            labels = parsing.labels(rows, rows.header.index(self.schema.label), faults)
        else:
            labels = self._coder.labels(rows, faults)
        return (labels > 0) & ~faults.bad, self.queries(rows), faults.bad

    def queries(self, block: Block) -> np.ndarray:
        """Return the key of each row's query, or MISSING."""
        name = self.schema.query
        if not name or name not in block.header:
            return np.zeros(len(block), np.uint64)
        return key_column(block, Column(name).as_input(block.header.index(name)))[0]

    def check(self, block: Block) -> None:
        """Raise what `encode` would, without coding the Arrow columns that cannot be wrong."""
        kinds = {column.kind for column in self.schema.columns}
        is_plain = block.grid is None and not (self.schema.sparse or self.schema.stage)
        is_plain = is_plain and WORDS not in kinds
        if not is_plain or self.schema.has_vectors or (self._crosser and NUMERIC in kinds):
            deque(self.encode(block), maxlen=0)
            return
        rows = self._normalised(block)
        faults = Faults(rows)
        if self._labelled:
            self._targets(rows, faults)
        if doubtful := [each for each in self._columns if _may_be_wrong(each, rows)]:
            TableCoder(self.schema, doubtful, self._settings).code(rows, faults)
        if faults.error:
            deque(self.encode(block), maxlen=0)

    def _targets(self, block: Block, faults: Faults) -> Targets:
        schema, index = self.schema, block.header.index
        if schema.impressions:
            columns = index(schema.label), index(schema.impressions)
            clicks, shown = parsing.counts(block, *columns, faults)
            targets = Targets(clicks, np.ones(len(block)), impressions=shown)
        else:
            labels = parsing.labels(block, index(schema.label), faults)
            targets = Targets(labels, np.ones(len(block)))
        if schema.weight:
            targets.weights = parsing.weights(block, index(schema.weight), faults)
        if schema.time and self._time_format:
            # A time that no setting asked for makes no row bad.
            noted = faults if self._settings.time else Faults(block)
            targets.times = times.seconds(block, index(schema.time), self._time_format, noted)
        return targets

    def _crossed(self, base: BaseFeatures, faults: Faults) -> tuple[FeatureRows, FeatureNames]:
        """Return the features with their crosses, and note the rows that are past a limit."""
        features, names = base.features, base.names
        lengths = self._crosser.lengths(features) if self._crosser else np.diff(features.offsets)
        too_long = lengths > limits.FEATURES_IN_ROW
        faults.add(
            too_long,
            lambda row: (
                f"the row has {lengths[row]:,.0f} features, crosses included; "
                f"the limit is {limits.FEATURES_IN_ROW:,}."
            ),
        )
        if self._crosser and not too_long.any():
            size = int(lengths.sum())
            if size > _FEATURES_IN_BATCH and features.rows > 1:
                raise _TooLargeError(2 * size // _FEATURES_IN_BATCH)
            features, names, base.sources = self._crosser.apply(features, names, size)
        values = features.values
        if len(values) and max(values.max(), -values.min()) > limits.VALUE:
            places = np.flatnonzero(np.abs(values) > limits.VALUE)
            name = self.schema.signal_names[features.signals[places[0]]]
            faults.add(
                features.has_any(places),
                lambda _: (
                    f"{quoted(name)} gives the value {values[places[0]]:g}, "
                    f"beyond the limit of ±{limits.VALUE:g}."
                ),
            )
        return features, names


def _may_be_wrong(column: InputColumn, block: Block) -> bool:
    array = block.arrays[column.place]
    kind = array.type
    if types.is_float64(kind) and column.kind <= cell_keys.CATEGORY:  # As pandas holds integers.
        numbers = arrays.stored_numbers(array)
        return bool((numbers > 2.0**53).any() or (numbers < -(2.0**53)).any())
    kind = kind.value_type if types.is_dictionary(kind) else kind
    is_safe = types.is_integer(kind) or (arrays.is_text(kind) and column.kind == cell_keys.CATEGORY)
    return column.kind > cell_keys.CATEGORY or not is_safe
