"""Which format an input has: by --format, its first bytes, its name, or its first line."""

import re
from pathlib import PurePath

from trenches.errors import DataError, Place
from trenches.keys.column_names import normal_name
from trenches.readers.chunks import Chunks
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
}
_BY_EXTENSION = {each: form for form, names in _EXTENSIONS.items() for each in names.split()}
_COMPRESSED = (".gz", ".gzip", ".zst", ".zstd")
_UNSUPPORTED = {
    rb"PK\x03\x04": "a spreadsheet or a zip archive. Save it as CSV, or unzip it",
    rb"\xd0\xcf\x11\xe0": "an Excel spreadsheet. Save it as CSV",
    rb"BZh[1-9]1AY&SY": "compressed with bzip2. Pipe it in: bzcat FILE | trenches ... -",
    rb"\xfd7zXZ\x00": "compressed with xz. Pipe it in: xzcat FILE | trenches ... -",
    rb"7z\xbc\xaf": "a 7-Zip archive. Unpack it",
    rb"\x04\x22\x4d\x18": "compressed with lz4. Pipe it in: lz4cat FILE | trenches ... -",
    rb"Obj\x01": "an Avro file. Save it as Parquet",
}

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
            raise DataError(f"this is {what}", place=Place(name))
    by_magic = next((form for start, form in _BY_MAGIC.items() if magic.startswith(start)), None)
    path = PurePath(name.lower())
    extension = PurePath(path.stem).suffix if path.suffix in _COMPRESSED else path.suffix
    if extension in (".tar", ".tgz"):
        raise DataError("this is a tar archive. Unpack it, and give the folder.", place=Place(name))
    return request.settings.format or by_magic or _BY_EXTENSION.get(extension)


def sniffed_format(chunks: Chunks, request: Request) -> str:
    line = _first_line(chunks)
    if re.match(_JSON, line):
        return "jsonl"
    if request.settings.delimiter or not request.settings.header:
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
        return len(sections[0].split()) > 1 or ":" in sections[0]
    return any(re.match(r"\S+ +\S", section) for section in sections)
