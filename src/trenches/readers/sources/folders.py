"""Folders of parts, and the columns that Hive-style folder names (`day=3`) stand for."""

import dataclasses
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from trenches.errors import DataError, Place
from trenches.readers.block import Block, Header

Partition = Mapping[str, str | None]

_NULL = "__HIVE_DEFAULT_PARTITION__"
_NOT_DATA = re.compile(
    r"\..*|_[^=]*|~\$.*|readme(\.\w+)?|thumbs\.db|desktop\.ini"
    r"|.*(\.crc|\.tmp|\.inprogress|\.crdownload|\._copying_|\$folder\$|~)",
    re.IGNORECASE,
)


def is_passed_over(name: str) -> bool:
    return bool(_NOT_DATA.fullmatch(name))


def parts_of(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Yield the files at any depth, in natural order: part-2 comes before part-10."""
    place = Place(str(folder))
    if folder.resolve() in above:
        raise DataError("this link leads to a folder that holds it.", place=place)
    if (folder / "_delta_log").is_dir():
        raise DataError(
            "this is a Delta table, whose files include rows that were deleted. "
            "Export it to Parquet.",
            place=place,
        )
    try:
        entries = [entry for entry in folder.iterdir() if not is_passed_over(entry.name)]
    except OSError as error:
        raise DataError(f"{error.strerror}.", place=place) from None
    for entry in sorted(entries, key=_natural):
        yield from parts_of(entry, above | {folder.resolve()}) if entry.is_dir() else [entry]


def _natural(path: Path) -> tuple[list[str | int], str]:
    pieces = re.split(r"([0-9]+)", unquote(path.name))
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)], path.name


def partition_of(part: Path) -> Partition:
    pairs = (name.partition("=") for name in part.parent.parts)
    return {_decoded(k): None if v == _NULL else _decoded(v) for k, is_pair, v in pairs if is_pair}


def _decoded(name: str) -> str:
    return unquote(name.encode(errors="backslashreplace"))


def with_partition(blocks: Iterator[Block], partition: Partition) -> Iterator[Block]:
    """Yield the blocks with a constant column for each name that the part does not hold itself."""
    if not partition:
        yield from blocks
        return
    own = None
    for block in blocks:
        if block.header is not own:
            own = block.header
            added = {} if own.sparse else {k: v for k, v in partition.items() if k not in own}
            header = Header([*own.names, *added], own.source, own.is_open, own.sparse, len(added))
        constants = {
            column: pa.repeat(pa.scalar(value, pa.string()), len(block))
            for column, value in enumerate(added.values(), len(own.names))
        }
        yield dataclasses.replace(block.with_arrays(constants), header=header)
