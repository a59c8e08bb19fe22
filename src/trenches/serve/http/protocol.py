"""HTTP/1.1 that passes over an offer to upgrade, as Java's HttpClient and `curl --http2` make.

httptools stops at the end of such a request's headers, and uvicorn then drops its body.
"""

from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class NoUpgradeProtocol(HttpToolsProtocol):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.head = b""
        """The start of a request that offered an upgrade, without the offer."""
        self.parser = _Parser(self, self.parser)  # type: ignore[assignment, has-type, unused-ignore]

    def on_headers_complete(self) -> None:
        if not (self.parser.should_upgrade() and b"upgrade" in dict(self.headers)):
            return super().on_headers_complete()
        version = self.parser.get_http_version().encode()
        lines = [b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, version)]
        lines += [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        self.head = b"\r\n".join([*lines, b"", b""])

    def on_message_complete(self) -> None:
        if not self.head:
            super().on_message_complete()


class _Parser:
    """Reads such a request again, from its `head`."""

    def __init__(self, protocol: NoUpgradeProtocol, parser: Any) -> None:
        self._protocol = protocol
        self._use(parser)

    def _use(self, parser: Any) -> None:
        self._feed = parser.feed_data
        self.get_method, self.get_http_version = parser.get_method, parser.get_http_version
        self.should_upgrade = parser.should_upgrade
        self.should_keep_alive = parser.should_keep_alive

    def feed_data(self, data: bytes) -> None:
        while True:
            try:
                return self._feed(data)
            except httptools.HttpParserUpgrade as upgrade:
                if not self._protocol.head:
                    raise
                data, self._protocol.head = self._protocol.head + data[upgrade.args[0] :], b""
                self._use(httptools.HttpRequestParser(self._protocol))
