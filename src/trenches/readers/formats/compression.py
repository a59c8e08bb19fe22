"""Gzip, zstd, bzip2, xz and zlib, recognised by their first bytes. Concatenated files are read as one."""

import bz2
import lzma
import re
import sys
import zlib
from collections.abc import Callable
from typing import Any

from trenches.errors import DataError, Place
from trenches.readers.byte_streams import Fill

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

EXTENSIONS = (".gz", ".gzip", ".zst", ".zstd", ".bz2", ".bzip2", ".xz", ".deflate", ".zlib")
_PIECE_BYTES = 2**22
_STEP_BYTES = 2**15  # A decompressor copies what it leaves unused, once for every member.
# As `zstd --long=31` writes.
_LONGEST_WINDOW: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}


class _Inflater:
    """zlib's decompressor, with the interface that the others have."""

    def __init__(self, window: int) -> None:
        self._own, self.eof, self.needs_input, self.unused_data = (
            zlib.decompressobj(window),
            False,
            True,
            b"",
        )

    def decompress(self, data: bytes, most: int) -> bytes:
        text = self._own.decompress(self._own.unconsumed_tail + data, most)
        self.eof, self.unused_data = self._own.eof, self._own.unused_data
        self.needs_input = len(text) < most
        return text


_FORMS: dict[str, tuple[bytes, Callable[[], Any]]] = {
    "gzip": (rb"\x1f\x8b", lambda: _Inflater(16 + zlib.MAX_WBITS)),
    "zlib": (rb"\x78[\x9c\xda]", lambda: _Inflater(zlib.MAX_WBITS)),
    # The second is a frame that holds no data.
    "zstd": (
        rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
        lambda: zstd.ZstdDecompressor(options=_LONGEST_WINDOW),
    ),
    "bzip2": (rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", bz2.BZ2Decompressor),
    "xz": (rb"\xfd7zXZ\x00", lzma.LZMADecompressor),
}


def form_of(start: bytes, name: str = "") -> str | None:
    """Return the compression of an input that starts so, if it has any."""
    if name.lower().endswith((".deflate", ".zlib")) and start[:2] in (b"x\x01", b"x^"):
        return "zlib"  # Text can start so too.
    return next((form for form, (magic, _) in _FORMS.items() if re.match(magic, start)), None)


class Decompressed:
    """Unlike the libraries' file objects, it waits for no full buffer and passes over no damage."""

    def __init__(self, fill: Fill, form: str, source: str, is_stream: bool) -> None:
        self._fill, self._form, self._source, self._is_stream = fill, form, source, is_stream
        self._piece = memoryview(bytearray(_PIECE_BYTES if is_stream else _STEP_BYTES))
        self._member, self._pending = _FORMS[form][1](), self._piece[:0]
        self._left_over = b""
        """What followed the end of the last member in its last step."""

    def fill(self, out: memoryview) -> int:
        count = 0
        while count < len(out):
            text = self._next(len(out) - count)
            out[count : count + len(text)] = text
            count += len(text)
            if text or self._pending or self._left_over:
                continue
            if self._is_stream and count:
                break
            self._pending = self._piece[: self._fill(self._piece)]
            if not self._pending:
                if not self._member.eof:
                    raise self._damaged("it ends too early")
                break
        return count

    def _next(self, most: int) -> bytes:
        step = b""
        if self._left_over:
            step, self._left_over = self._left_over, b""
        elif self._member.eof or self._member.needs_input:
            step, self._pending = bytes(self._pending[:_STEP_BYTES]), self._pending[_STEP_BYTES:]
        if self._member.eof:
            if not (step := step.lstrip(b"\0")):  # Padding is allowed after a member.
                return b""
            self._member = _FORMS[self._form][1]()
        try:
            text = self._member.decompress(step, most)
        except (zlib.error, zstd.ZstdError, lzma.LZMAError, OSError) as error:
            raise self._damaged(error) from None
        self._left_over = self._member.unused_data if self._member.eof else b""
        return text

    def _damaged(self, cause: object) -> DataError:
        return DataError(
            f"the {self._form} data is cut short or damaged ({cause}).", place=Place(self._source)
        )
