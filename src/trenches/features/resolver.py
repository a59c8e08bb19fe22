"""Pairs each block of an input with an encoder, and infers the schema from the first rows."""

import dataclasses
import itertools
import re
from collections.abc import Collection, Iterator

from trenches import limits
from trenches.errors import DataError, listed, quoted, suggestion
from trenches.features.cells import calendar, decimals, times
from trenches.features.cells.respelling import READINGS, Reading, Respelling
from trenches.features.derived_columns import DerivedColumns
from trenches.features.encoder import Encoder
from trenches.features.matrices import refuse_unlabelled
from trenches.features.schema import (
    checks,
    kinds,
    namespaces,
    quantities,
    rare_columns,
    roles,
    rounded_ids,
    schema,
    spellings,
)
from trenches.features.schema.awaited import Awaited
from trenches.features.schema.sample import SAMPLE_ROWS, Lookahead, take_sample
from trenches.features.schema.schema import Schema
from trenches.features.schema.signals import used_signals
from trenches.features.slicings import Slicings
from trenches.features.sparse_names import namespaces_in
from trenches.features.stages import AllowedStages
from trenches.features.tabular import respelled_columns, with_plain_amounts
from trenches.features.wide_encoder import WideEncoder
from trenches.keys.column_names import normal_name
from trenches.notices import Notices
from trenches.readers import scattered
from trenches.readers.block import Block, Header
from trenches.readers.request import Request
from trenches.readers.scattered import Scattered
from trenches.readers.sources.dicts import DICTS
from trenches.readers.sources.matrices import MATRIX
from trenches.settings import Settings
from trenches.settings.declared import SPARSE_FORMATS

CHOSEN_COLUMNS = "the estimator's X"
"""The name of an input whose caller chose its columns, so that none is left out."""


class SchemaResolver:
    """Matches a job's inputs to the schema, in order. Only a job that `learns` changes the schema."""

    def __init__(
        self,
        known: Schema | None,
        settings: Settings,
        notices: Notices,
        labelled: bool,
        learns: bool = False,
        also: Collection[str] = (),
        unused: Collection[str] = (),
        slicings: Slicings | None = None,
        takes_new_columns: bool = False,
        stages: int = limits.STAGES,
    ) -> None:
        """`also` has names or patterns of extra columns to read. `unused` columns may be absent."""
        self._takes_new_columns, self._stages = takes_new_columns, AllowedStages(stages, learns)
        self.schema = known
        self._settings, self._notices = settings, notices
        self._labelled, self._learns, self._also = labelled, learns, also
        self._is_new, self._unused, self._source = known is None, unused, ""
        self.slicings = slicings or Slicings(settings, ())
        dropped = [name for each in settings.of_variants.values() for name in each.without]
        crosses = [*map(":".join, settings.cross), *dropped]
        self.awaited = Awaited(self._given_names() if learns else (), crosses)
        self._namespaces = {c.name for c in known.columns[:-1]} if known and known.sparse else set()
        labels = frozenset([normal_name(known.label)]) if known and known.label else None
        if labels and settings.impressions:
            labels |= self._usual_labels()
        expected = known.known_names if known else frozenset(map(normal_name, settings.ignore))
        sparse = known.sparse if known and known.sparse in SPARSE_FORMATS else None
        given = known.roles.values() if known else [settings.label]
        features = frozenset(normal_name(each.name) for each in known.columns) if known else None
        self.request = Request(
            settings,
            notices,
            labels or roles.label_names(settings),
            expected,
            sparse,
            reads_nested=self._reads.converts_types,
            missing=self._respelling.missing,
            takes_text=not also,
            roles=tuple(filter(None, given)) if labelled else (),
            features=None if labelled else features,
        )

    def _given_names(self) -> list[str]:
        """Return the names that this job's rows must have: a new model's, or those of new columns."""
        known, settings = self.schema, self._settings
        if known is None:
            return [*roles.given_names(settings), *settings.slice]
        empty = [known.columns[place].name for place in known.unsettled]
        named = [name for name in empty if name in settings.signal_patterns]
        return named if self._takes_new_columns else []

    def finish(self) -> None:
        """Refuse a name in the settings that no row had. Call it when all the input is read."""
        # A short list of dicts may be one of many, and a key may come with a later one.
        is_short = self._source == DICTS and self.awaited.rows < limits.FEWEST_ROWS
        if not is_short or self.awaited.has_typo:
            self.awaited.refuse()

    def _see_names(self, block: Block, is_stream: bool) -> None:
        header, self._source = block.header, block.header.source
        if self.awaited.patterns:
            self.awaited.see(header, names_in(block), len(block))
            if is_stream:
                self.awaited.check_stream(self._notices)

    def _usual_labels(self) -> frozenset[str]:
        return roles.label_names(dataclasses.replace(self._settings, label=None))

    def with_derived_columns(self, blocks: Iterator[Block]) -> Iterator[Block]:
        return itertools.chain.from_iterable(map(DerivedColumns(self._settings).pieces, blocks))

    def check(self, header: Header) -> Schema:
        """Return the schema for a header. Raise if the input lacks a column that the job needs."""
        known = self.schema = self._schema_for(header)
        if self._is_new:
            for variant in self._settings.of_variants.values():
                used_signals(known, variant)  # Refuses a name that is none of them.
        kept = {n for p in self._also for n in roles.matching(p, header, header.names, "keep")}
        self.slicings.check(header, known)
        if header.sparse:
            return known
        names = [column.name for column in known.columns if not header.may_lack(column.name)]
        needed = {name: "which the model uses" for name in names if name not in self._unused}
        if self._settings.calendar and known.time and not header.may_lack(known.time):
            needed[known.time] = "from which the model takes its calendar"
        for role, name in known.roles.items() if self._labelled else ():
            if role != "time" or self._settings.time:  # A time that was only found may be absent.
                needed[name] = f"which is the model's {role}"
        for name, purpose in needed.items():
            if name not in header:
                raise self._missing(header, name, purpose)
            header.index(name)
        others = [*self.slicings.columns, *kept, self.slicings.group, self._settings.impressions]
        others.append(schema.PROPENSITY)
        expected = known.known_names | self.request.labels | {normal_name(n or "") for n in others}
        if extra := [name for name in header.plain_names if normal_name(name) not in expected]:
            said = f"not in the model, so not used: {listed(extra)}."
            is_resumed = self._learns and not self._is_new and header.source != DICTS
            advice = " To learn them from later rows, say --amend." if is_resumed else ""
            where = "Some keys of a row are" if header.source == DICTS else f"{header.source}:"
            self._notices.standing_note(f"{where} {said}{advice}", about=said)
        return known

    def _missing(self, header: Header, name: str, purpose: str) -> DataError:
        assert self.schema is not None
        if name in (self.schema.position, self.schema.stage):
            role = "stage" if name == self.schema.stage else "position"
            return roles.missing_column(header, name, f"which is the model's {role}")
        error = roles.missing_column(header, name, purpose)
        if not self._learns or self._is_new or name == self.schema.label:
            return error
        if any(column.name == name and not column.holds for column in self.schema.columns):
            return roles.missing_column(header, name, "which the settings name")
        return DataError(f"{error} To drop it from the model, say --amend --ignore {quoted(name)}.")

    def check_first_blocks(self, firsts: Iterator[Block]) -> None:
        """Check each input's header. If the first input is short, sample its like with it."""
        alike: list[Block] = []
        rows, is_sampling = 0, self._learns and self._labelled
        for block in firsts:
            self.check(block.header)
            first = alike[0] if alike else block
            is_sampling &= len(first) < limits.FEWEST_ROWS and rows < SAMPLE_ROWS
            is_sampling &= block.header.names == first.header.names
            is_sampling &= block.delimiter == first.delimiter
            if is_sampling and not block.header.sparse:
                alike.append(dataclasses.replace(block, header=first.header))
                rows += len(block)
        if rows >= limits.FEWEST_ROWS:
            self._table_encoder(alike[0], Lookahead(iter(alike[1:])), False, infers_kinds=True)

    def resolve(
        self, source: Iterator[Block], is_stream: bool = False
    ) -> Iterator[tuple[Encoder, Block]]:
        """Yield each block of one input with its encoder.

        A block is cut where an empty column gets its first value, and a new sample is taken from
        that row on. So no value is missed, wherever the edges of the blocks fall.
        """
        blocks, encoder, header = Lookahead(self.with_derived_columns(source)), None, None
        sampled = 0  # How many of the coming rows the last sample of kinds covered.
        for block in blocks:
            is_new_header = block.header is not header
            if is_new_header:
                header = block.header
                self.check(header)
            if block.header.sparse:
                if encoder is None or is_new_header or self._has_new_namespace(block):
                    encoder = self._sparse_encoder(block)
                self._see_names(block, is_stream)
                yield encoder, block
                continue
            cut = 0 if encoder is None else self._next_sample_row(block, sampled, is_stream)
            if encoder is None or is_new_header or cut == 0:
                encoder = self._table_encoder(block, blocks, is_stream, infers_kinds=cut == 0)
                block = next(blocks)
                if cut == 0:
                    sampled = min(len(block), SAMPLE_ROWS) if is_stream else SAMPLE_ROWS
                header, cut = block.header, self._next_sample_row(block, sampled, is_stream)
            if cut:
                blocks.put_back([block.select(slice(cut, None))])
                block = block.select(slice(cut))
            sampled = max(0, sampled - len(block))
            self._see_names(block, is_stream)
            yield encoder, block

    def _schema_for(self, header: Header) -> Schema:
        known, settings = self.schema, self._settings
        if known is None and header.sparse:
            return namespaces.plan_schema(header, settings)
        if known is None:
            return roles.plan_schema(header, settings, self._labelled)
        if bool(known.sparse) != bool(header.sparse):
            raise DataError(
                f"{header.source} is read as {header.sparse or 'a table'}, but the model takes "
                f"{known.sparse or 'tables'}: their features have nothing in common. "
                "If it is misread, say --format."
            )
        if self._labelled and settings.impressions and not known.sparse:
            known = self._with_counts(known, header, settings.impressions)
        is_growing = self._takes_new_columns or (self._learns and known.is_open and header.is_open)
        names = map(normal_name, header.plain_names)
        if is_growing and not known.sparse and not known.known_names.issuperset(names):
            known = roles.extended(known, header, settings)
        if self._labelled and not known.label and not known.sparse:
            known = dataclasses.replace(known, label=roles.label_in(header, settings))
        return known

    def _with_counts(self, known: Schema, header: Header, column: str) -> Schema:
        """Return the schema for an input whose rows may be counts, or else single impressions."""
        impressions = header.names[header.index(column)] if column in header else None
        labels = [name for name in header.names if normal_name(name) in self._usual_labels()]
        label = labels[0] if known.label not in header and len(labels) == 1 else known.label
        if not impressions:
            names = known.known_names | {normal_name(label)}
            others = [name for name in header.plain_names if normal_name(name) not in names]
            if label != known.label:  # Such as click for clicks: this is another kind of log.
                others = [name for name in others if re.search(roles.LIKE_IMPRESSIONS, name, re.I)]
            roles.check_single_impressions(header, column, others)
            self._notices.standing_note(
                f"{header.source} has no column {quoted(column)}, so each row is one impression.",
                about="single impressions",
            )
        if (impressions, label) == (known.impressions, known.label):
            return known
        return dataclasses.replace(known, impressions=impressions, label=label)

    def _next_sample_row(self, block: Block, start: int, is_stream: bool) -> int | None:
        """Return the first row, from `start` on, in which a column without a kind has a value."""
        assert self.schema is not None
        if not (self._learns and self.schema.unsettled) or start >= len(block):
            return None
        names = [self.schema.columns[place].name for place in self.schema.unsettled]
        columns = [block.header.index(name) for name in names if name in block.header]
        rest = block.select(slice(start, None)) if start else block
        row = self._first_value_row(rest, columns)
        if row is None:
            return None
        # A stream is not waited for, so its sample starts early enough to be full.
        return max(start, min(start + row, len(block) - SAMPLE_ROWS)) if is_stream else start + row

    def _first_value_row(self, block: Block, columns: list[int]) -> int | None:
        cells = block.arrays
        if not isinstance(cells, Scattered):
            return kinds.first_value_row(self._respelling.applied(block, columns), columns)
        rows, texts = cells.cells_in(columns)
        cell = self._first_value_row(Block(block.header, rows, arrays={0: texts}), [0])
        whole = [column for column in columns if column in cells.whole]
        row = self._first_value_row(dataclasses.replace(block, arrays=cells.whole), whole)
        return row if cell is None else min(int(rows[cell]), len(block) if row is None else row)

    @property
    def _reads(self) -> Reading:
        return self.schema.reads if self.schema else READINGS[-1]

    @property
    def _respelling(self) -> Respelling:
        return Respelling(self._reads, self._settings.missing)

    def _has_new_namespace(self, block: Block) -> bool:
        """Return whether the block has a new namespace, which a pattern might match."""
        has_patterns = self._learns and namespaces.has_patterns(self._settings)
        return has_patterns and not _namespaces_in(block) <= self._namespaces

    def _sparse_encoder(self, block: Block) -> Encoder:
        header, settings = block.header, self._settings
        if header.sparse == MATRIX and self._labelled:
            refuse_unlabelled(block)
        if self._learns and (self._is_new or namespaces.has_patterns(settings)):
            self._namespaces |= _namespaces_in(block)
            if self._is_new and any(self._namespaces):
                shown = sorted(name or schema.DEFAULT_NAMESPACE for name in self._namespaces)
                self._notices.note(f"Namespaces in the first rows: {listed(shown, 40)}.")
            self.schema = namespaces.plan_schema(header, settings, self._namespaces)
            self._is_new = False
        assert self.schema is not None
        slicer = self.slicings.slicer(self.schema, block)
        grouper = self.slicings.grouper(header, self.schema)
        return Encoder(self.schema, header, settings, self._labelled, {}, None, slicer, grouper)

    def _table_encoder(
        self, first: Block, rest: Lookahead, is_stream: bool, infers_kinds: bool
    ) -> Encoder:
        """Return an encoder from a sample of the coming rows. `first` is put back before `rest`."""
        has_labels = self.schema and self._labelled and not self.schema.impressions
        label = self.schema.label if self.schema and has_labels else None
        sample = take_sample(first, rest, label, wait=not is_stream)
        settings, header, known = self._settings, sample.header, self.check(sample.header)
        needed = self._needed_columns(known, header)
        sample, twins = rare_columns.narrowed(sample, known, needed)
        sample = self._respelling.applied(
            sample, respelled_columns(known, sample.header, self.slicings.columns)
        )
        marks = self._decimal_marks(known, sample)
        sample, settled = decimals.normalised(sample, marks), known
        is_settling, fresh = infers_kinds and self._learns and known.unsettled, []
        if is_settling and known.reads.reads_spellings:
            settled, sample = spellings.found_in(known, sample, settings, self._notices)
            sample = with_plain_amounts(sample, settled, marks, settings)
        if is_settling:
            settled = kinds.settled(settled, sample)
            if settings.buckets_per_octave is None:
                settled = quantities.with_edges(settled, known.unsettled, sample)
            fresh = [settled.columns[place] for place in known.unsettled]
            for column in fresh if self._labelled else ():
                checks.note_items(column, sample, settings, self._notices)
            if self._labelled and header.source != CHOSEN_COLUMNS:
                settled = checks.without_non_features(
                    settled, fresh, sample, settings, self._notices
                )
                self.slicings.columns.pop(settled.time or "", None)
            settled = rare_columns.with_twins(settled, twins)
            known = self.schema = known if settled == known else settled
        for column in known.columns if fresh or header.source != DICTS else ():
            is_of_ids = column.kind == schema.CATEGORICAL and column.name in sample.header
            if is_of_ids and not any(roles.matches(p, column.name) for p in settings.categorical):
                rounded_ids.check(column.name, sample, self._notices, column in fresh)
        if header.is_open and header.source != DICTS:
            self._warn_of_absent_keys(known, header)
        time_format, slicer = self._time_format(known, sample), self.slicings.slicer(known, sample)
        grouper = self.slicings.grouper(header, known)
        given = known, header, settings, self._labelled, marks, time_format, slicer, grouper
        if header.is_open and len(header.names) > scattered.FEWEST_COLUMNS:
            return WideEncoder(self._needed_columns(known, header), *given, self._stages)
        return Encoder(*given, self._stages)

    def _needed_columns(self, known: Schema, header: Header) -> set[int]:
        """Return the columns that are read for more than their features."""
        names = [*known.roles.values(), *self.slicings.columns, self.slicings.group or ""]
        names += filter(None, [known.stage])
        names += map(calendar.column_name, self._settings.calendar)
        return {header.index(name) for name in names if name and name in header}

    def _time_format(self, known: Schema, sample: Block) -> str | None:
        header, is_needed = sample.header, self._labelled or self._settings.calendar
        if not (is_needed and known.time and known.time in header):
            return None
        column = header.index(known.time)
        try:
            found = self._settings.time_format or times.find_format(sample, column)
        except DataError:
            if self._settings.time:
                raise
            return None
        if times.are_relative(sample, column, found):
            self._notices.standing_note(
                f"{header.source}: the numbers in {quoted(known.time)} are read as seconds from 1970, "
                "which puts them before 1990. If they spell dates, give --time-format.",
                about="relative times",
            )
        return found

    def _decimal_marks(self, known: Schema, sample: Block) -> dict[int, str]:
        header, has_units = sample.header, known.reads.reads_spellings
        names = (known.label, known.impressions) if known.impressions and has_units else ()
        counts = [header.index(name) for name in names if name in header]
        columns = self._number_columns(known, sample)
        return decimals.find_marks(sample, columns, self._settings.decimal, has_units, counts)

    def _number_columns(self, known: Schema, sample: Block) -> list[int]:
        """Return the columns whose commas may be decimal marks. In a category they rarely are."""
        comma_is_decimal = sample.delimiter == ";" or self._settings.decimal == ","
        names = [
            column.name
            for column in known.columns
            if (
                column.kind in (None, schema.BUCKET, schema.NUMERIC)
                and column.holds != schema.VECTORS
            )
            or (column.kind == schema.CATEGORICAL and column.in_numbers)
            or (column.kind == schema.CATEGORICAL and column.holds is None and comma_is_decimal)
        ]
        names += self.slicings.may_be_numbers(known)
        if self._labelled:
            names += filter(None, [known.label, known.weight, known.impressions])
        return [sample.header.index(name) for name in names if name in sample.header]

    def _warn_of_absent_keys(self, known: Schema, header: Header) -> None:
        absent = [c.name for c in known.columns if c.holds and c.name not in header]
        absent = [name for name in absent if name not in self._unused]
        absent = [name for name in absent if not header.parents or not header.may_lack(name)]
        if absent:
            self._notices.warn(
                f"{header.source}: the first rows have no key {listed(absent)}, which the model "
                f"uses.{suggestion(absent[0], header.names)}",
                about=f"absent {absent}",
            )


def names_in(block: Block) -> Collection[str]:
    """Return the block's columns, or its namespaces."""
    return _namespaces_in(block) if block.header.sparse else block.header.names


def _namespaces_in(block: Block) -> set[str]:
    return {""} if block.grid is None else namespaces_in(block.grid, block.header.sparse or "")
