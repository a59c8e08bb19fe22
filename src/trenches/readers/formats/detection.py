"""Which format an input has: by --format, its first bytes, its name, or its first line."""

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
_MODEL = re.compile(rb"TRENCHES.\0")
# A header may start with ORC too, but holds no such control character.
_ORC = re.compile(rb"(?s)ORC(?![ -~\t\r]).*[\0\x04-\x08\x0e-\x19]")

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
    if _MODEL.match(magic):
        raise DataError("this is a Trenches model, not a log.", place=Place(name))
    by_magic = next((form for start, form in _BY_MAGIC.items() if magic.startswith(start)), None)
    by_magic = by_magic or ("orc" if _ORC.match(magic) else None)
    path = PurePath(name.lower())
    is_compressed = path.suffix in compression.EXTENSIONS
    extension = PurePath(path.stem).suffix if is_compressed else path.suffix
    return request.settings.format or by_magic or _BY_EXTENSION.get(extension)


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
        lines = map(str.strip, text.splitlines())
        line = next((each for each in lines if each and each[0] != "#"), "")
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
