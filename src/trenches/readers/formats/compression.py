"""Gzip, zstd, bzip2, xz and zlib, recognised by their first bytes. Concatenated files are read as one."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from trenches.errors import DataError, Place
from trenches.readers.byte_streams import Fill

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

EXTENSIONS = (".gz", ".gzip", ".zst", ".zstd", ".bz2", ".bzip2", ".xz", ".deflate", ".zlib")
_FILE_BYTES, _STREAM_BYTES, _TRAILER_BYTES = 2**15, 2**22, 64
# As `zstd --long=31` writes.
_LONGEST_WINDOW: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}
_FORMS: dict[str, tuple[bytes, Callable[[Any], Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "zlib": (rb"\x78[\x9c\xda]", lambda file: io.BufferedReader(pa.input_stream(file, "gzip"))),
    # The second is a frame that holds no data.
    "zstd": (
        rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
        lambda file: zstd.open(file, options=_LONGEST_WINDOW),
    ),
    "bzip2": (rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", bz2.open),
    "xz": (rb"\xfd7zXZ\x00", lzma.open),
}


def form_of(start: bytes, name: str = "") -> str | None:
    """Return the compression of an input that starts so, if it has any."""
    if name.lower().endswith((".deflate", ".zlib")) and start[:2] in (b"x\x01", b"x^"):
        return "zlib"  # Text can start so too.
    return next((form for form, (magic, _) in _FORMS.items() if re.match(magic, start)), None)


class _Packed(io.RawIOBase):
    """The compressed bytes, as a file whose reads give what has arrived."""

    def __init__(self, fill: Fill, size: int) -> None:
        self._fill, self._buffer = fill, memoryview(bytearray(size))
        self.arrived, self.has_ended = self._buffer[:0], False

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        if not self.arrived:
            self.arrived = self._buffer[: self._fill(self._buffer)]
            self.has_ended = not self.arrived
        data, self.arrived = bytes(self.arrived[:size]), self.arrived[size:]
        # gzip asks only once for the two bytes that start a member.
        return data + self.read(1) if (size, len(data)) == (2, 1) else data


def decompressed(fill: Fill, form: str, source: str, is_stream: bool) -> Fill:
    packed = _Packed(fill, _STREAM_BYTES if is_stream else _FILE_BYTES)
    file = _FORMS[form][1](packed)

    def fill_text(out: memoryview) -> int:
        count = 0
        try:
            while count < len(out):
                size = file.readinto1(out[count:])
                count += size
                if not size and not packed.has_ended:  # Python would drop the rest in silence.
                    raise OSError("other bytes follow its end")
                if not size or (is_stream and len(packed.arrived) <= _TRAILER_BYTES):
                    break
        except (EOFError, OSError, zlib.error, zstd.ZstdError, lzma.LZMAError) as error:
            raise DataError(
                f"the {form} data is cut short or damaged ({error}).", place=Place(source)
            ) from None
        return count

    return fill_text
