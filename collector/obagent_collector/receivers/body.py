"""Reads an HTTP request's body within the limit, decompressing it as it arrives."""

import asyncio
import zlib
from collections.abc import Iterator
from typing import Final

from starlette.requests import ClientDisconnect, Request

from obagent_collector.ingest import Reservation
from obagent_collector.refusals import (
    MAX_REQUEST_BYTES,
    MIB,
    Malformed,
    Overloaded,
    TooLarge,
    UnsupportedEncoding,
)

# A sender that stalls would otherwise keep its share of the queue for ever.
READ_TIMEOUT_S: Final = 120
_WINDOW_BITS: Final = {"gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}


async def read_body(request: Request, reservation: Reservation) -> bytearray:
    """The decompressed body, all of it counted in `reservation`. Raises a `Refusal`."""
    encoding = request.headers.get("content-encoding", "").strip().lower() or "identity"
    if encoding != "identity" and encoding not in _WINDOW_BITS:
        raise UnsupportedEncoding(
            f"The Content-Encoding {encoding[:40]!r} is not supported. Use gzip, deflate or none."
        )
    if int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
        raise TooLarge
    decompressor = _Decompressor(encoding) if encoding in _WINDOW_BITS else None
    body = bytearray()
    try:
        async with asyncio.timeout(READ_TIMEOUT_S):
            async for chunk in request.stream():
                for piece in decompressor.feed(chunk) if decompressor else (chunk,):
                    if len(body) + len(piece) > MAX_REQUEST_BYTES:
                        raise TooLarge
                    reservation.grow(len(piece))
                    body += piece
    except TimeoutError:
        raise Overloaded(f"The body took over {READ_TIMEOUT_S} s to arrive. Try again.") from None
    except ClientDisconnect:
        raise Malformed("The sender hung up before the end of the body.") from None
    if decompressor and decompressor.unfinished:
        raise Malformed(f"The {encoding} body is cut short.")
    return body


class _Decompressor:
    def __init__(self, encoding: str) -> None:
        self._encoding = encoding
        self._stream = zlib.decompressobj(_WINDOW_BITS[encoding])
        self.unfinished = False

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        """Yields in small pieces, so that a body that expands hugely is stopped early."""
        while chunk:
            try:
                yield self._stream.decompress(chunk, MIB)
            except zlib.error as error:
                raise Malformed(f"The body is not valid {self._encoding}: {error}.") from None
            self.unfinished = not self._stream.eof
            chunk = self._stream.unconsumed_tail
            if self._stream.eof:
                # gzip allows several members, one after another.
                chunk = self._stream.unused_data
                self._stream = zlib.decompressobj(_WINDOW_BITS[self._encoding])
