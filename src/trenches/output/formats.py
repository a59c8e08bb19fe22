"""The format and the compression that an output's name promises."""

import bz2
import functools
import lzma
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

import pyarrow as pa

from trenches.errors import SettingsError
from trenches.stores.locations import Location

Compress = Callable[[Any], Any]
"""Returns some bytes as a whole stream. Such streams can follow one another in a file."""

TEXT_TABLES = ("csv", "tsv", "jsonl")
TABLES = (*TEXT_TABLES, "parquet", "arrow", "arrows", "orc")

_GZIP, _ZSTD = (functools.partial(pa.compress, codec=codec) for codec in ("gzip", "zstd"))
_COMPRESSIONS: dict[str, Compress] = {
    **{"gz": _GZIP, "gzip": _GZIP, "zst": _ZSTD, "zstd": _ZSTD},
    **{"bz2": bz2.compress, "bzip2": bz2.compress, "xz": lzma.compress},
}
_SYNONYMS = {"pq": "parquet", "feather": "arrow", "ipc": "arrow", "ndjson": "jsonl", "htm": "html"}
_OTHERS = """
onnx html toml json yaml yml xml vw libsvm svm svmlight libffm ffm avro tfrecord xls xlsx ods
db sqlite duckdb npy npz h5 hdf5 pkl pickle joblib pt safetensors pmml pdf png svg
zip tar tgz 7z lz4 lzma br snappy deflate zlib
"""


def named_format(path: Location) -> tuple[str | None, Compress | None]:
    """Return the format and the compression that a name says. `.txt` and `.model` say none."""
    name = PurePath(path.name.lower())
    compress = _COMPRESSIONS.get(name.suffix[1:])
    extension = (PurePath(name.stem) if compress else name).suffix[1:]
    form = _SYNONYMS.get(extension, extension)
    return (form if form in (*TABLES, *_OTHERS.split()) else None), compress


def check_name(path: Location, what: str, extension: str) -> None:
    """Refuse a name that says another format than `what`, whose usual `extension` is given."""
    form, compress = named_format(path)
    if compress or form not in (None, extension):
        raise SettingsError(
            f"{path}: {what} is not written as {path.suffix}. End the name in .{extension}."
        )


def table_format(path: Location) -> tuple[str, Compress | None]:
    """Return the format and the compression in which a table is written under this name."""
    form, compress = named_format(path)
    form = form or "csv"
    if form not in (TEXT_TABLES if compress else TABLES):
        raise SettingsError(
            f"{path}: tables are written as .parquet, .feather or .orc, or as .csv, .tsv or .jsonl, "
            "to which .gz, .zst, .bz2 or .xz may be added."
        )
    return form, compress
