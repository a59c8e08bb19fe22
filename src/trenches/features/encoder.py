"""The one path from a block of one input to batches."""

import functools
from collections import deque
from collections.abc import Iterator, Mapping

import numpy as np
from pyarrow import types

from trenches import limits
from trenches.cells import decimals, parsing, times
from trenches.cells.faults import Faults
from trenches.errors import SettingsError, quoted
from trenches.features.batch import Batch
from trenches.features.crosses import Crosser
from trenches.features.matrices import MatrixHasher
from trenches.features.naming import TabularNamer
from trenches.features.rows import Features, Targets
from trenches.features.slices import Slicer
from trenches.features.sparse import SparseText
from trenches.features.tabular import InputColumn, TabularHasher, bind_columns
from trenches.keys.feature_keys import signal_seed
from trenches.readers.block import Block, Header
from trenches.readers.sources.matrices import MATRIX
from trenches.schema.schema import CATEGORICAL, NUMERIC, WORDS, Schema
from trenches.settings import Settings

_FEATURES_IN_BATCH = 2**21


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
    ) -> None:
        self.schema = schema
        self._settings, self._labelled = settings, labelled
        self._has_label_column = labelled and not header.sparse
        by_counts = any(each.rate == "counts" for each in settings.of_variants.values())
        self._learns_by_counts = labelled and by_counts
        self._marks, self._time_format, self._slicer = marks, time_format, slicer
        self._hasher: TabularHasher | SparseText | MatrixHasher
        self._namer: TabularNamer | SparseText | MatrixHasher
        self._columns = [] if header.sparse else bind_columns(schema, header)
        if header.sparse == MATRIX:
            self._hasher = self._namer = MatrixHasher(schema, settings)
        elif header.sparse:
            self._hasher = self._namer = SparseText(schema, header.sparse, settings, labelled)
        else:
            self._hasher = TabularHasher(self._columns, settings)
            self._namer = TabularNamer(schema, self._columns, settings.buckets_per_octave)
        self._crosser = Crosser.of(schema) if schema.crosses else None

    def encode(self, block: Block) -> Iterator[Batch]:
        """One batch, or several where crosses would make it too large."""
        kept, fault, dropped = None, "", 0
        if block.sampling is not None:
            kept = np.flatnonzero((block.sampling["factor"] > 0) | block.sampling["is_bad"])
            dropped = len(block) - len(kept)
        rows = decimals.respelled(block if kept is None else block.select(kept), self._marks)
        while True:
            faults = Faults(rows)
            targets = self._targets(rows, faults) if self._has_label_column else None
            base, findings = self._hasher.hash(rows, faults)
            targets = (targets or findings.targets) if self._labelled else None
            size = self._size_after_crossing(base, faults)
            if size > _FEATURES_IN_BATCH and len(block) > 1:
                del base, findings
                yield from self._in_pieces(block, size)
                return
            features, parents = self._crossed(base, size, faults)
            if not faults.error:
                break
            if not self._settings.skip_bad_rows:
                raise faults.error
            good = np.flatnonzero(~faults.bad)
            kept, fault = good if kept is None else kept[good], fault or faults.message
            rows = rows.select(good)
        if targets and rows.sampling is not None:
            targets.weights = targets.weights * rows.sampling["factor"]
        if findings.has_numbers and self._learns_by_counts:
            raise SettingsError(
                f"{block.header.source} has features with values, which rate = counts would ignore."
            )
        name_base = functools.partial(self._namer.names, rows, base, findings.items)
        slices = (
            self._slicer.slices(rows, targets.times if targets else None) if self._slicer else {}
        )
        yield Batch(
            self.schema, block, kept, fault, features, targets, base, parents, name_base,
            findings.fractions, findings.largest, findings.bases, dropped, slices,
            functools.partial(self.queries, rows) if self.schema.query else None,
        )  # fmt: skip

    def outline(self, block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Whether each row is a click, the key of its query, and whether it is plainly bad."""
        rows = decimals.respelled(block, self._marks)
        faults = Faults(rows)
        if isinstance(self._hasher, TabularHasher):
            labels = parsing.labels(rows, rows.header.index(self.schema.label), faults)
        else:
            labels = self._hasher.labels(rows, faults)
        return (labels > 0) & ~faults.bad, self.queries(rows), faults.bad

    def queries(self, block: Block) -> np.ndarray:
        keys = np.zeros(len(block), np.uint64)
        if self.schema.query and self.schema.query in block.header:
            column = block.header.index(self.schema.query)
            parsing.hash_column(block, column, signal_seed(self.schema.query), False, keys)
        return keys

    def check(self, block: Block) -> None:
        """Raise what `encode` would, without hashing the columns of Arrow that cannot be wrong."""
        kinds = {column.kind for column in self.schema.columns}
        is_plain = block.grid is None and not self.schema.sparse and WORDS not in kinds
        if not is_plain or (self._crosser and NUMERIC in kinds):
            deque(self.encode(block), maxlen=0)
            return
        faults = Faults(block)
        if self._labelled:
            self._targets(block, faults)
        if doubtful := [each for each in self._columns if _may_be_wrong(each, block)]:
            TabularHasher(doubtful, self._settings).hash(block, faults)
        if faults.error:
            raise faults.error

    def _in_pieces(self, block: Block, size: int) -> Iterator[Batch]:
        step = max(1, len(block) * _FEATURES_IN_BATCH // (2 * size))
        for start in range(0, len(block), step):
            yield from self.encode(block.select(slice(start, start + step)))

    def _targets(self, block: Block, faults: Faults) -> Targets:
        schema, index = self.schema, block.header.index
        targets = Targets(parsing.labels(block, index(schema.label), faults), np.ones(len(block)))
        if schema.weight:
            targets.weights = parsing.weights(block, index(schema.weight), faults)
        if schema.time and self._time_format:
            targets.times = times.seconds(block, index(schema.time), self._time_format, faults)
        return targets

    def _size_after_crossing(self, base: Features, faults: Faults) -> int:
        lengths = self._crosser.lengths(base) if self._crosser else np.diff(base.offsets)
        too_long = lengths > limits.FEATURES_IN_ROW
        faults.add(
            too_long,
            lambda row: (
                f"the row has {lengths[row]:,.0f} features, crosses included; "
                f"the limit is {limits.FEATURES_IN_ROW:,}."
            ),
        )
        return 0 if too_long.any() else int(lengths.sum())

    def _crossed(
        self, base: Features, size: int, faults: Faults
    ) -> tuple[Features, np.ndarray | None]:
        features, parents = base, None
        if self._crosser and (size or not faults):
            features, parents = self._crosser.apply(base, size)
        values = features.values
        if values is not None and max(values.max(initial=0), -values.min(initial=0)) > limits.VALUE:
            places = np.flatnonzero(np.abs(values) > limits.VALUE)
            name = self.schema.signal_names[features.signals[places[0]]]
            faults.add(
                np.isin(np.arange(features.rows), features.rows_of(places)),
                lambda _: (
                    f"{quoted(name)} gives the value {values[places[0]]:g}, "
                    f"beyond the limit of ±{limits.VALUE:g}."
                ),
            )
        return features, parents


def _may_be_wrong(bound: InputColumn, block: Block) -> bool:
    kind = block.arrays[bound.place].type
    kind = kind.value_type if types.is_dictionary(kind) else kind
    is_text = types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind)
    is_safe = types.is_integer(kind) or (is_text and not bound.column.in_numbers)
    return bound.column.kind != CATEGORICAL or not is_safe
