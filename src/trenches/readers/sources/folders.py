"""Folders of parts, and the columns that Hive-style folder names (`day=3`) stand for."""

import dataclasses
import fnmatch
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from trenches.errors import DataError, Place
from trenches.readers.block import Block
from trenches.readers.sources import table_formats
from trenches.stores.locations import Location

Partition = Mapping[str, str | None]

_NULL = "__HIVE_DEFAULT_PARTITION__"
_NOT_DATA = re.compile(
    r"\..*|_[^=]*|~\$.*|readme(\.\w+)?|thumbs\.db|desktop\.ini"
    r"|.*(\.crc|\.tmp|\.inprogress|\.crdownload|\._copying_|\$folder\$|~)",
    re.IGNORECASE,
)
# Of Athena, Redshift, S3 Inventory, RDS, DynamoDB, gsutil and Hive. A folder of such a name is data.
_SIDE_FILES = re.compile(
    r".*manifest(-summary|-files)?(\.(csv|json|checksum))?|export_(tables_)?info_.*\.json"
    r"|.*\.(metadata|md5|sha1|sha256|sha512|gstmp|partial|filepart|avsc|schema)"
    r"|symlink\.txt|(.*[._-])?schema\.json|(md5|sha256)sums?(\.txt)?",
    re.IGNORECASE,
)


def is_passed_over(name: str) -> bool:
    return bool(_NOT_DATA.fullmatch(name))


def parts_of(folder: Location, above: frozenset[Location] = frozenset()) -> Iterator[Location]:
    """Yield the files at any depth, in natural order: part-2 comes before part-10."""
    if folder.resolve() in above:
        raise DataError("this link leads to a folder that holds it.", place=Place(str(folder)))
    entries = _entries(folder)
    if form := table_formats.format_of(folder):
        raise table_formats.refusal(str(folder), folder, form)
    for entry in entries:
        yield from parts_of(entry, above | {folder.resolve()}) if entry.is_dir() else [entry]


def matches_in(folder: Location, patterns: Sequence[str]) -> Iterator[Location]:
    """Yield the files that a pattern's parts match, and those in the folders that they match."""
    first, *rest = patterns
    if first == "**" and rest:
        yield from matches_in(folder, rest)
    for entry in _entries(folder):
        if not entry.is_dir():
            yield from [entry] if not rest and fnmatch.fnmatchcase(entry.name, first) else []
        elif first == "**" and rest:
            is_link = isinstance(entry, Path) and entry.is_symlink()
            yield from [] if is_link else matches_in(entry, patterns)
        elif fnmatch.fnmatchcase(entry.name, first):
            yield from matches_in(entry, rest) if rest else parts_of(entry)


def _entries(folder: Location) -> list[Location]:
    try:
        entries = [entry for entry in folder.iterdir() if not is_passed_over(entry.name)]
    except OSError as error:
        raise DataError(f"{error.strerror}.", place=Place(str(folder))) from None
    entries = [each for each in entries if not _SIDE_FILES.fullmatch(each.name) or each.is_dir()]
    return sorted(entries, key=lambda entry: natural_order(entry.name))


def natural_order(name: str) -> tuple[list[str | int], str]:
    pieces = re.split(r"([0-9]+)", unquote(name))
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)], name


def partition_of(folder_names: Iterable[str]) -> Partition:
    pairs = (name.partition("=") for name in folder_names)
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
            header = own.widened(added)
        constants = {
            column: pa.repeat(pa.scalar(value, pa.string()), len(block))
            for column, value in enumerate(added.values(), len(own.names))
        }
        yield dataclasses.replace(block.with_arrays(constants), header=header)
