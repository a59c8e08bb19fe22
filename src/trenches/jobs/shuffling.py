"""Shuffles tables in memory whose rows are sorted by label."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from trenches import draws
from trenches.readers.block import take
from trenches.readers.request import Request
from trenches.readers.sources.dicts import Dicts
from trenches.readers.sources.frames import Frame
from trenches.readers.sources.matrices import Matrix
from trenches.readers.sources.source import Source


def shuffled(sources: Sequence[Source], request: Request) -> Source | None:
    """Return the sources' rows in an order that the seed decides, or None if that cannot be done."""
    rows = np.arange(sum(source.size for source in sources))
    order = np.argsort(
        draws.for_rows(draws.salt_of(request.settings.seed, "shuffle"), rows), kind="stable"
    )
    first = sources[0]
    if len(sources) == 1 and isinstance(first, Matrix):
        return first.take(order)
    if len(sources) == 1 and isinstance(first, Dicts):
        return Dicts([first.rows[row] for row in order])
    tables = [source.as_read(request) for source in sources if isinstance(source, Frame)]
    if len(tables) < len(sources):
        return None
    try:
        table = pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException:
        return None
    columns = [take(column.combine_chunks(), order) for column in table.columns]
    return Frame(pa.table(columns, table.column_names), shuffled_from=sources)
