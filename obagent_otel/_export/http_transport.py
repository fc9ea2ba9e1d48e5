"""OTLP over HTTP, in protobuf."""

import contextlib
import encodings.idna  # noqa: F401  # Else the first request imports it, and a fork may catch that.
import http.client
import io
import json
import zlib

import urllib3
from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from urllib3 import exceptions

from obagent_otel._export.pools import open_pool
from obagent_otel._export.responses import Response, ResponseKind
from obagent_otel._export.target import Target

_MAX_RESPONSE_BYTES = 64 << 10
_WINDOW_BITS = {"gzip": 31, "deflate": 15}
_RESPONSE_KINDS = {
    400: ResponseKind.INVALID,
    401: ResponseKind.UNAUTHENTICATED,
    403: ResponseKind.FORBIDDEN,
    408: ResponseKind.BUSY,
    413: ResponseKind.TOO_LARGE,
    422: ResponseKind.INVALID,
    429: ResponseKind.BUSY,
    502: ResponseKind.BUSY,
    503: ResponseKind.BUSY,
    504: ResponseKind.BUSY,
    507: ResponseKind.BUSY,
}


class HttpTransport:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._url = f"{target.url}?{target.query}" if target.query else target.url
        self._headers = {"user-agent": "obagent-otel", **target.headers}
        self._headers["content-type"] = "application/x-protobuf"
        if target.compression != "none":
            self._headers["content-encoding"] = target.compression
        self._pool: urllib3.PoolManager | None = None

    def send(self, body: bytes) -> Response:
        if bits := _WINDOW_BITS.get(self._target.compression):
            body = zlib.compress(body, level=1, wbits=bits)
        try:
            self._pool = self._pool or open_pool(self._target.url, self._target)
            reply = self._pool.urlopen(
                "POST",
                self._url,
                # A file goes out in blocks, so the timeout bounds a stall and not a slow upload.
                body=io.BytesIO(body),
                headers={**self._headers, "content-length": str(len(body))},
                timeout=self._target.timeout_s,
                retries=False,
                redirect=False,
                preload_content=False,
            )
            content = reply.read(_MAX_RESPONSE_BYTES)
            if len(content) == _MAX_RESPONSE_BYTES:
                reply.close()
            reply.release_conn()
        except (exceptions.HTTPError, OSError, ValueError) as error:
            return self._failure(error)
        return _read_response(reply, content)

    def close(self) -> None:
        if self._pool:
            self._pool.clear()

    def _failure(self, error: Exception) -> Response:
        if isinstance(error, exceptions.ProxyError):
            return Response(ResponseKind.UNREACHABLE, f"the proxy failed: {error.original_error}")
        if isinstance(error, exceptions.SSLError):
            return Response(ResponseKind.UNTRUSTED, f"TLS failed: {error}")
        if isinstance(error, exceptions.NewConnectionError):
            return Response(ResponseKind.UNREACHABLE, f"no connection: {error.__cause__ or error}")
        cause = error.args[-1] if error.args else error
        if isinstance(error, exceptions.TimeoutError) or isinstance(cause, TimeoutError):
            return Response(ResponseKind.UNREACHABLE, f"no answer in {self._target.timeout_s:g} s")
        if type(cause) is http.client.BadStatusLine:
            return Response(
                ResponseKind.MISDIRECTED, "the answer is not HTTP; a gRPC port needs grpc://"
            )
        if isinstance(error, exceptions.ProtocolError):
            return Response(ResponseKind.BROKEN, f"the connection broke: {cause!r}")
        return Response(ResponseKind.UNREACHABLE, str(error))


def _read_response(reply: urllib3.BaseHTTPResponse, content: bytes) -> Response:
    status, media_type = reply.status, reply.headers.get("content-type", "").lower()
    if 200 <= status < 300:
        if "html" in media_type and content:
            # A sign-in page or a catch-all route: believing it would lose the spans in silence.
            return Response(ResponseKind.MISDIRECTED, f"HTTP {status} with a web page, not OTLP")
        return _read_success(media_type, content)
    kind = _RESPONSE_KINDS.get(
        status, ResponseKind.BROKEN if status >= 500 else ResponseKind.MISDIRECTED
    )
    if location := reply.get_redirect_location():
        message = f"redirects to {location.partition('?')[0]}"
    else:
        message = _read_message(media_type, content) or reply.reason or ""
    retry_after_s = 0.0
    with contextlib.suppress(exceptions.InvalidHeader):
        retry_after_s = urllib3.Retry().get_retry_after(reply) or 0
    return Response(kind, f"HTTP {status}: {message}", retry_after_s=retry_after_s)


def _read_success(media_type: str, content: bytes) -> Response:
    with contextlib.suppress(DecodeError, ValueError, LookupError, TypeError, AttributeError):
        if "json" in media_type:
            said = json.loads(content)["partialSuccess"]
            rejected = int(said.get("rejectedSpans", 0))
            return Response(ResponseKind.ACCEPTED, str(said.get("errorMessage", "")), rejected)
        partial = ExportTraceServiceResponse.FromString(content).partial_success
        return Response(ResponseKind.ACCEPTED, partial.error_message, partial.rejected_spans)
    return Response(ResponseKind.ACCEPTED)


def _read_message(media_type: str, content: bytes) -> str:
    if "protobuf" in media_type:
        with contextlib.suppress(DecodeError):
            return str(Status.FromString(content).message)
    return "" if "html" in media_type else content.decode(errors="replace")
