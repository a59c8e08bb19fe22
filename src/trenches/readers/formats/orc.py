"""ORC files, one stripe at a time."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.orc

from trenches.errors import DataError, Place
from trenches.readers.block import Block, Header
from trenches.readers.byte_streams import arrow_file
from trenches.readers.tables import blocks_of, coalesced, column_names
from trenches.stores.locations import Location


def read_orc(path: Location) -> Iterator[Block]:
    try:
        with arrow_file(path) as file:
            orc = pyarrow.orc.ORCFile(file)
            stripes = map(orc.read_stripe, range(orc.nstripes))
            header = Header(column_names(orc.schema), str(path))
            yield from blocks_of(coalesced(stripes), header, orc.nrows)
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"cannot be read as ORC: {error}", place=Place(str(path))) from None
