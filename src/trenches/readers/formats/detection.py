"""Which format an input has: by --format, its first bytes, its name, or its first line."""

import codecs
import re
from pathlib import PurePath

from trenches.errors import DataError, Place
from trenches.keys.column_names import normal_name
from trenches.readers.chunks import Chunks
from trenches.readers.formats import compression
from trenches.readers.request import Request

ARROW_FILE_MAGIC = b"ARROW1"
_BY_MAGIC = {b"PAR1": "parquet", ARROW_FILE_MAGIC: "arrow", b"\xff\xff\xff\xff": "arrow"}
_EXTENSIONS = {
    "csv": ".csv",
    "tsv": ".tsv",
    "jsonl": ".jsonl .ndjson .json",
    "vw": ".vw",
    "libsvm": ".libsvm .svm .svmlight",
    "libffm": ".libffm .ffm",
    "arrow": ".arrow .arrows .feather .ipc",
    "parquet": ".parquet .pq",
    "orc": ".orc",
}
_BY_EXTENSION = {each: form for form, names in _EXTENSIONS.items() for each in names.split()}
_UNSUPPORTED = {
    rb"PK\x03\x04": "a spreadsheet or a zip archive. Save it as CSV, or unzip it",
    rb"\xd0\xcf\x11\xe0": "an Excel spreadsheet. Save it as CSV",
    rb"7z\xbc\xaf": "a 7-Zip archive. Unpack it",
    rb"Rar!\x1a": "a RAR archive. Unpack it",
    rb"\x04\x22\x4d\x18": "compressed with lz4. Pipe it in: lz4cat FILE | trenches ... -",
    rb"\x89LZO": "compressed with LZO. Pipe it in: lzop -dc FILE | trenches ... -",
    rb"\x1f\x9d": "compressed with compress. Pipe it in: zcat FILE | trenches ... -",
    rb"\xff\x06\0\0sNaPpY": "compressed with Snappy. Unpack it",
    rb"Obj\x01": "an Avro file. Save it as Parquet",
    rb"SEQ[\x01-\x06]": "a Hadoop SequenceFile. Save it as Parquet",
    rb"RCF\x01": "a Hive RCFile. Save it as Parquet",
    rb"PARE[\0-\xff]{3}\0": "encrypted Parquet. Save it without encryption",
    rb"SQLite format 3\0": "an SQLite database. Export its table as CSV",
    rb"(?s).{8}DUCK.\0": "a DuckDB database. Export its table as Parquet",
    rb"\x93NUMPY": "a NumPy array. Load it in Python, and give it to Model.learn",
    rb"\x80[\x02-\x05]": "a Python pickle. Load it in Python, and give it to Model.learn",
    rb"\x89HDF": "an HDF5 file. Save it as Parquet",
    rb"TRENCHES.\0": "a Trenches model, not a log",
    rb"%PDF-": "a PDF document, not a log",
    rb"\x89PNG|\xff\xd8\xff": "a picture, not a log",
    rb"(?s).{4}\0{4}.{4}\n": "a TFRecord file. Save it as Parquet",
}
_UNSUPPORTED_BY_NAME = {
    ".tar .tgz": "a tar archive. Unpack it, and give the folder",
    ".tfrecord .tfrecords .tfr": "a TFRecord file. Save it as Parquet",
    ".snappy": "compressed with Snappy. Unpack it",
    ".br": "compressed with Brotli. Pipe it in: brotli -dc FILE | trenches ... -",
    ".lzma": "compressed with LZMA. Pipe it in: lzcat FILE | trenches ... -",
}
# Control characters that no text has. Hive separates with 1 to 3, and others with 28 to 31.
_NOT_TEXT = re.compile(rb"[\x04-\x08\x0e-\x19]")
_ORC = re.compile(rb"ORC[^ -~\t\r]")

_SNIFFED_BYTES = 2**16
_LABEL, _NUMBER = r"[+-]?[01](?:\.0*)?", r"[+-]?(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d++)?"
_BY_LINE = {
    "libsvm": rf"{_NUMBER}(?:\s+qid:\S+)?(?:\s+\d+:{_NUMBER})+\s*(?:#.*)?",
    "libffm": rf"{_NUMBER}(?:\s+\d+:\d+:{_NUMBER})+",
}
_JSON = r"""\{\s*(?:["'}]|$)|\[\s*(?:\{|$)"""
_VW_HEAD = rf"{_LABEL}(?: +{_NUMBER}){{0,2}} +(?:[^\s,;]+ *)?"


def declared_format(name: str, magic: bytes, request: Request) -> str | None:
    """Return the format by --format, the first bytes or the extension, or None if they do not say."""
    for pattern, what in _UNSUPPORTED.items():
        if re.match(pattern, magic):
            raise DataError(f"this is {what}.", place=Place(name))
    by_magic = next((form for start, form in _BY_MAGIC.items() if magic.startswith(start)), None)
    by_magic = by_magic or ("orc" if _ORC.match(magic) and _is_binary(magic) else None)
    path = PurePath(name.lower())
    is_compressed = path.suffix in compression.EXTENSIONS
    extension = PurePath(path.stem).suffix if is_compressed else path.suffix
    form = request.settings.format or by_magic or _BY_EXTENSION.get(extension)
    for extensions, what in _UNSUPPORTED_BY_NAME.items():
        if extension in extensions.split() and not by_magic and not _is_utf8(magic):
            raise DataError(f"this is {what}.", place=Place(name))
    is_text = form not in ("parquet", "arrow", "orc") and request.settings.encoding == "utf-8"
    if is_text and _is_binary(magic) and not _is_utf8(magic):
        raise DataError(
            "this is a binary file, of no format that Trenches reads. Save it as Parquet or CSV.",
            place=Place(name),
        )
    return form


def _is_utf8(start: bytes) -> bool:
    return "\ufffd" not in str(start, "utf-8", "replace")[:-1] and b"\0" not in start


def _is_binary(start: bytes) -> bool:
    has_wide_mark = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return not has_wide_mark and len(_NOT_TEXT.findall(start)) > len(start) // 64


def sniffed_format(chunks: Chunks, request: Request) -> str:
    line = _first_line(chunks)
    if re.match(_JSON, line):
        return "jsonl"
    if request.settings.delimiter:
        return "csv"
    if not request.settings.header:
        if _is_vw(line, request):
            request.notices.warn(
                f"{chunks.source} is read as cells between bars, but looks like Vowpal Wabbit text. "
                "If it is, say --format vw instead of --no-header.",
                about="bars",
            )
        return "csv"
    for form, pattern in _BY_LINE.items():
        if re.fullmatch(pattern, line):
            return form
    return "vw" if _is_vw(line, request) else request.sparse or "csv"


def _first_line(chunks: Chunks) -> str:
    """Return the first line that is neither blank nor a comment, without consuming it."""
    for chunk in chunks.peek():
        text = str(chunk.data[:_SNIFFED_BYTES].data, "utf-8", "ignore")
        line = next((s for each in text.splitlines() if (s := each.strip()) and s[0] != "#"), "")
        if len(chunk.data) > _SNIFFED_BYTES:
            is_cut = text.rstrip().endswith(line)  # Perhaps inside its last word.
            return line.rpartition(" ")[0] or line if is_cut else line
        if line:
            return line
    return ""


def _is_vw(line: str, request: Request) -> bool:
    """Return whether a line is Vowpal Wabbit text, and not a row of a bar-delimited table."""
    head, *sections = line.split("|")
    if not sections or not re.fullmatch(_VW_HEAD, head):
        return False
    if {normal_name(cell) for cell in sections} & (request.labels | request.columns):
        return False
    if len(sections) == 1:
        return len(sections[0].split()) > 1 or ":" in sections[0] or sections[0][:1] == " "
    return any(re.match(r"\S+ +\S", section) for section in sections)
