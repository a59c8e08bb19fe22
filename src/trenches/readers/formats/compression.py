"""Gzip and zstd, recognised by their first bytes. Concatenated files are read as one."""

import re
import zlib

import pyarrow as pa

from trenches.errors import DataError, Place
from trenches.readers.byte_streams import Fill, FillReader

_GZIP = re.compile(rb"\x1f\x8b")
_ZSTD = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")  # The second is a skippable frame.
_GZIP_WINDOW = 16 + zlib.MAX_WBITS
_PIECE_BYTES = 2**22
_STEP_BYTES = 2**15  # zlib copies what it leaves unused, once for every member.


def is_compressed(magic: bytes) -> bool:
    return bool(_GZIP.match(magic) or _ZSTD.match(magic))


def decompressed(fill: Fill, magic: bytes, source: str, is_stream: bool) -> Fill:
    return _Gunzip(fill, source, is_stream).fill if _GZIP.match(magic) else _unzstd(fill, source)


def _damaged(source: str, form: str, cause: object) -> DataError:
    return DataError(f"the {form} data is cut short or damaged ({cause}).", place=Place(source))


class _Gunzip:
    """Decompresses gzip. Unlike the gzip module and Arrow, it does not wait for a full buffer."""

    def __init__(self, fill: Fill, source: str, is_stream: bool) -> None:
        self._fill, self._source, self._is_stream = fill, source, is_stream
        self._piece = memoryview(bytearray(_PIECE_BYTES if is_stream else _STEP_BYTES))
        self._member, self._pending = zlib.decompressobj(_GZIP_WINDOW), self._piece[:0]

    def fill(self, out: memoryview) -> int:
        count = 0
        while count < len(out):
            text = self._inflate(len(out) - count)
            out[count : count + len(text)] = text
            count += len(text)
            if text or self._pending:
                continue
            if self._is_stream and count:
                break
            self._pending = self._piece[: self._fill(self._piece)]
            if not self._pending:
                if not self._member.eof:
                    raise _damaged(self._source, "gzip", "it ends too early")
                break
        return count

    def _inflate(self, most: int) -> bytes:
        step = bytes(self._pending[:_STEP_BYTES])
        size = len(step)
        if self._member.eof:
            if not (step := step.lstrip(b"\0")):  # Padding is allowed after a member.
                self._pending = self._pending[size:]
                return b""
            self._member = zlib.decompressobj(_GZIP_WINDOW)
        try:
            text = self._member.decompress(step, most)
        except zlib.error as error:
            raise _damaged(self._source, "gzip", error) from None
        member = self._member
        unused = member.unused_data if member.eof else member.unconsumed_tail
        self._pending = self._pending[size - len(unused) :]
        return text


def _unzstd(fill: Fill, source: str) -> Fill:
    stream = pa.CompressedInputStream(pa.PythonFile(FillReader(fill), "r"), "zstd")

    def fill_decompressed(out: memoryview) -> int:
        try:
            return stream.readinto(out)
        except (OSError, pa.ArrowException) as error:
            raise _damaged(source, "zstd", error) from None

    return fill_decompressed
