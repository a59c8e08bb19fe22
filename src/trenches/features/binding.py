"""Pairs each block of an input with an encoder, settling the schema on the way."""

from collections.abc import Collection, Iterator

from trenches.errors import listed
from trenches.features import decimals, kinds, roles, schema, times
from trenches.features.encoder import Encoder
from trenches.features.sample import take_sample
from trenches.features.schema import Schema
from trenches.features.suspects import warn_of_suspects
from trenches.notices import Notices
from trenches.readers.block import Block, Header, folded
from trenches.readers.request import Request
from trenches.settings import Settings


class Binder:
    """Works through the inputs of one job, in order. Only a job that `learns` changes the schema."""

    def __init__(
        self,
        known: Schema | None,
        settings: Settings,
        notices: Notices,
        labelled: bool,
        learns: bool = False,
        also: Collection[str] = (),
    ) -> None:
        """`also` has the names or patterns of further columns that the job uses."""
        self.schema = known
        self._settings, self._notices = settings, notices
        self._labelled, self._learns, self._also = labelled, learns, also
        if known:
            labels, expected = frozenset([folded(known.label)]), known.known_names
        else:
            labels, expected = roles.label_names(settings), frozenset(map(folded, settings.ignore))
        self.request = Request(settings, notices, labels, expected)

    def check(self, header: Header) -> Schema:
        """Refuse an input that lacks a column which the job needs."""
        known = self.schema = self.schema or roles.plan_schema(header, self._settings)
        needed = {column.name: "which the model uses" for column in known.columns}
        for role in roles.ROLES if self._labelled else ():
            if name := getattr(known, role):
                needed[name] = f"which is the model's {role}"
        for name, purpose in needed.items():
            if name not in header:
                raise roles.missing_column(header, name, purpose)
            header.index(name)
        used = {
            name
            for each in self._also
            for name in roles.matching(each, header, header.names, "keep")
        }
        extra = [
            n for n in header.names if n and folded(n) not in known.known_names and n not in used
        ]
        if extra:
            said = f"not in the model, so not used: {listed(extra)}."
            self._notices.note(f"{header.source}: {said}", about=said)
        return known

    def bind(
        self, blocks: Iterator[Block], is_stream: bool = False
    ) -> Iterator[tuple[Encoder, Block]]:
        encoder, header = None, None
        while (block := next(blocks, None)) is not None:
            if encoder is None or block.header is not header or self._has_first_values(block):
                known, header = self.check(block.header), block.header
                label = known.label if self._labelled else None
                sample, blocks = take_sample(block, blocks, label, wait=not is_stream)
                encoder, block = self._encoder(known, sample), next(blocks)
            yield encoder, block

    def _has_first_values(self, block: Block) -> bool:
        assert self.schema is not None
        waiting = (self.schema.columns[place].name for place in self.schema.unsettled)
        return self._learns and any(kinds.has_values(block, block.header.index(n)) for n in waiting)

    def _encoder(self, known: Schema, sample: Block) -> Encoder:
        settings, header = self._settings, sample.header
        marks = decimals.find_marks(sample, self._number_columns(known, sample), settings.decimal)
        sample = decimals.respelled(sample, marks)
        if self._learns and known.unsettled:
            self.schema = kinds.settled(known, sample, self._notices)
            fresh = [self.schema.columns[place] for place in known.unsettled]
            warn_of_suspects(fresh, sample, known.label, self._notices)
            known = self.schema
        time_format = None
        if known.time and self._labelled:
            time_format = settings.time_format or times.find_format(
                sample, header.index(known.time)
            )
        return Encoder(known, header, settings, self._labelled, marks, time_format)

    def _number_columns(self, known: Schema, sample: Block) -> list[int]:
        """Those whose commas may be decimal marks. In a category they rarely are."""
        comma_is_decimal = sample.delimiter == ";" or self._settings.decimal == ","
        names = [
            column.name
            for column in known.columns
            if column.kind in (None, schema.BUCKET, schema.NUMERIC)
            or (column.kind == schema.CATEGORICAL and column.in_numbers)
            or (column.kind == schema.CATEGORICAL and column.holds is None and comma_is_decimal)
        ]
        if self._labelled:
            names += filter(None, [known.label, known.weight])
        return [sample.header.index(name) for name in names]
