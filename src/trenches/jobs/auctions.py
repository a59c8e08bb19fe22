"""Predicts for an auction in Python, without the fixed costs of a job.

The first auction with some columns runs as an ordinary job, which checks them and gives any warning.
"""

from collections.abc import Hashable, Sequence

from trenches import limits
from trenches.jobs.dict_rows import DictRows
from trenches.jobs.predictor import Predicted, Predictor
from trenches.readers.sources.contexts import WithContext
from trenches.readers.sources.dicts import Dicts
from trenches.readers.sources.frames import Frame
from trenches.readers.sources.source import Source

_MOST_REMEMBERED = 2**14


class Auctions:
    """Call its methods with the state's lock held."""

    def __init__(self, rows: DictRows) -> None:
        self._rows = rows
        self._accepted: set[Hashable] = set()

    def accept(self, sources: Sequence[Source], predictor: Predictor) -> None:
        """Remember that a job has taken these columns."""
        if not (source := auction_in(sources)):
            return
        if len(self._accepted) < _MOST_REMEMBERED:
            self._accepted.add(_columns_of(source, predictor))
        if coder := self._rows.coder:
            for row in (
                source.context,
                *(source.inner.rows if isinstance(source.inner, Dicts) else ()),
            ):
                coder.accept(row)

    def predict(self, sources: Sequence[Source], predictor: Predictor) -> Predicted | None:
        """Return None if it takes a job."""
        if not (source := auction_in(sources)):
            return None
        inner, auctions = source.inner, self._rows.auctions(predictor.column)
        if not auctions or not 0 < inner.size <= limits.ROWS_IN_REQUEST:
            return None
        if _columns_of(source, predictor) not in self._accepted:
            return None
        text = None
        if isinstance(inner, Frame):
            text = auctions.text_of_table(inner.table, source.context)
        elif isinstance(inner, Dicts):
            source.check_rows()
            text = auctions.text_of_dicts(inner.rows, source.context)
        auction = text and auctions.code(text)
        return predictor.of_auction(auction) if auction else None


def auction_in(sources: Sequence[Source]) -> WithContext | None:
    return sources[0] if len(sources) == 1 and isinstance(sources[0], WithContext) else None


def _columns_of(source: WithContext, predictor: Predictor) -> Hashable:
    """Dicts may leave out any column, so all auctions of dicts are alike."""
    if not isinstance(source.inner, Frame):
        return type(source.inner)
    names = tuple(source.inner.table.column_names), frozenset(source.context)
    return (
        *names,
        *predictor.variants,
        predictor.column,
        len(predictor.state.trained_schema.columns),
    )
