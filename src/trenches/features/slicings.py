"""Which columns a job slices by, and whether by value or by bucket, as its first input decides."""

import dataclasses
import fnmatch
from collections.abc import Iterable, Sequence

from trenches import limits
from trenches.errors import SettingsError, quoted
from trenches.features.schema import kinds, roles, schema
from trenches.features.schema.schema import Column, Schema
from trenches.features.slicer import Slicer
from trenches.features.slices import HOUR
from trenches.keys.column_names import normal_name
from trenches.readers.block import Block, Header
from trenches.settings import Settings

_WITH_NAMESPACES = ("vw", "libffm")


class Slicings:
    def __init__(
        self,
        settings: Settings,
        patterns: Sequence[str],
        settled: Iterable[Column] = (),
        group: str | None = None,
    ) -> None:
        self.group = group
        self._settings, self._patterns = settings, patterns
        self.columns = {column.name: column for column in settled}
        """By name. A column's `holds` is None until its kind is inferred."""

    def check(self, header: Header, known: Schema) -> None:
        """Refuse an input that lacks one of the columns."""
        for pattern in self._patterns:
            for name in _matching(pattern, header):
                is_time = known.time is not None and normal_name(name) == normal_name(known.time)
                if not is_time and normal_name(name) not in map(normal_name, self.columns):
                    self.columns[name] = Column(name)
        self._patterns = ()
        if len(self.columns) > limits.SLICINGS:
            raise SettingsError(
                f"slice names {len(self.columns):,} columns; the limit is {limits.SLICINGS}."
            )
        for name in filter(None, [*self.columns, self.group]):
            if name in header:
                header.index(name)
            elif not header.is_open and header.sparse not in _WITH_NAMESPACES:
                how = "sliced or calibrated" if name in self.columns else "grouped"
                raise roles.missing_column(header, name, f"which rows are {how} by")

    def grouper(self, header: Header, known: Schema) -> Slicer | None:
        """Return a slicer whose slices are the groups. Even numbers are groups by their value."""
        if self.group is None:
            return None
        if header.sparse:
            return Slicer([_in_sparse_rows(self.group, header)], header, self._settings, None)
        own = known.column(self.group)
        holds = schema.FRACTIONS if own and own.in_numbers else schema.TEXT
        return Slicer([Column(self.group, schema.CATEGORICAL, holds)], header, self._settings, None)

    def may_be_numbers(self, known: Schema) -> list[str]:
        """Return the slicing columns that are not features and may hold numbers."""
        return [
            n for n, c in self.columns.items() if c.holds != schema.TEXT and not known.column(n)
        ]

    def slicer(self, known: Schema, sample: Block) -> Slicer:
        for name, column in self.columns.items():
            if column.holds is None:
                self.columns[name] = self._settled(name, known, sample)
        is_taken = HOUR in map(normal_name, self.columns)
        hours = known.time and (f"{HOUR} of {known.time}" if is_taken else HOUR)
        return Slicer(list(self.columns.values()), sample.header, self._settings, hours)

    def _settled(self, name: str, known: Schema, sample: Block) -> Column:
        if sample.header.sparse:
            return _in_sparse_rows(name, sample.header)
        column = known.column(name)
        if column is None:
            # Without the label, so that any two inputs have the same slices.
            alone = dataclasses.replace(
                known, label="", columns=(Column(name, self._given_kind(name)),)
            )
            (column,) = kinds.settled(alone, sample).columns
        is_quantity = column.kind in (schema.BUCKET, schema.NUMERIC)
        kind = schema.BUCKET if is_quantity else schema.CATEGORICAL
        return Column(
            name, kind, column.holds or schema.TEXT, edges=column.edges, booleans=column.booleans
        )

    def _given_kind(self, name: str) -> str | None:
        given = [(p, kind) for kind in schema.KINDS for p in getattr(self._settings, kind)]
        exact = [kind for pattern, kind in given if normal_name(pattern) == normal_name(name)]
        loose = [k for p, k in given if fnmatch.fnmatchcase(normal_name(name), normal_name(p))]
        return next(iter(exact + loose), None)


def _in_sparse_rows(name: str, header: Header) -> Column:
    return Column(name, schema.CATEGORICAL if name in header else schema.NAMESPACE, schema.TEXT)


def _matching(pattern: str, header: Header) -> list[str]:
    is_awaited = header.is_open or header.sparse in _WITH_NAMESPACES
    if is_awaited and pattern not in header and not roles.is_pattern(pattern):
        return [pattern]
    if header.sparse and pattern not in header:
        raise SettingsError(
            f"{header.source} is {header.sparse}, so it cannot be sliced by {quoted(pattern)}. "
            "Only vw and libffm have namespaces to slice by, each by its full name."
        )
    return roles.matching(pattern, header, list(filter(None, header.names)), "the slicing")
