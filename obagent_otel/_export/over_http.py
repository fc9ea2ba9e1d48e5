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

from obagent_otel._export.answers import Answer, AnswerKind
from obagent_otel._export.pools import open_pool
from obagent_otel._export.target import Target

_MAX_ANSWER_BYTES = 64 << 10
_WINDOW_BITS = {"gzip": 31, "deflate": 15}
_ANSWER_KINDS = {
    400: AnswerKind.INVALID,
    401: AnswerKind.UNAUTHENTICATED,
    403: AnswerKind.FORBIDDEN,
    408: AnswerKind.BUSY,
    413: AnswerKind.TOO_LARGE,
    422: AnswerKind.INVALID,
    429: AnswerKind.BUSY,
    502: AnswerKind.BUSY,
    503: AnswerKind.BUSY,
    504: AnswerKind.BUSY,
    507: AnswerKind.BUSY,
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

    def send(self, body: bytes) -> Answer:
        if bits := _WINDOW_BITS.get(self._target.compression):
            body = zlib.compress(body, level=1, wbits=bits)
        try:
            self._pool = self._pool or open_pool(self._target.url, self._target)
            response = self._pool.urlopen(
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
            content = response.read(_MAX_ANSWER_BYTES)
            if len(content) == _MAX_ANSWER_BYTES:
                response.close()
            response.release_conn()
        except (exceptions.HTTPError, OSError, ValueError) as error:
            return self._failure(error)
        return _read_answer(response, content)

    def close(self) -> None:
        if self._pool:
            self._pool.clear()

    def _failure(self, error: Exception) -> Answer:
        if isinstance(error, exceptions.ProxyError):
            return Answer(AnswerKind.UNREACHABLE, f"the proxy failed: {error.original_error}")
        if isinstance(error, exceptions.SSLError):
            return Answer(AnswerKind.UNTRUSTED, f"TLS failed: {error}")
        if isinstance(error, exceptions.NewConnectionError):
            return Answer(AnswerKind.UNREACHABLE, f"no connection: {error.__cause__ or error}")
        cause = error.args[-1] if error.args else error
        if isinstance(error, exceptions.TimeoutError) or isinstance(cause, TimeoutError):
            return Answer(AnswerKind.UNREACHABLE, f"no answer in {self._target.timeout_s:g} s")
        if type(cause) is http.client.BadStatusLine:
            return Answer(
                AnswerKind.MISDIRECTED, "the answer is not HTTP; a gRPC port needs grpc://"
            )
        if isinstance(error, exceptions.ProtocolError):
            return Answer(AnswerKind.BROKEN, f"the connection broke: {cause!r}")
        return Answer(AnswerKind.UNREACHABLE, str(error))


def _read_answer(response: urllib3.BaseHTTPResponse, content: bytes) -> Answer:
    status, media_type = response.status, response.headers.get("content-type", "").lower()
    if 200 <= status < 300:
        if "html" in media_type and content:
            # A sign-in page or a catch-all route: believing it would lose the spans in silence.
            return Answer(AnswerKind.MISDIRECTED, f"HTTP {status} with a web page, not OTLP")
        return _read_success(media_type, content)
    kind = _ANSWER_KINDS.get(status, AnswerKind.BROKEN if status >= 500 else AnswerKind.MISDIRECTED)
    if location := response.get_redirect_location():
        message = f"redirects to {location.partition('?')[0]}"
    else:
        message = _read_message(media_type, content) or response.reason or ""
    retry_after_s = 0.0
    with contextlib.suppress(exceptions.InvalidHeader):
        retry_after_s = urllib3.Retry().get_retry_after(response) or 0
    return Answer(kind, f"HTTP {status}: {message}", retry_after_s=retry_after_s)


def _read_success(media_type: str, content: bytes) -> Answer:
    with contextlib.suppress(DecodeError, ValueError, LookupError, TypeError, AttributeError):
        if "json" in media_type:
            said = json.loads(content)["partialSuccess"]
            rejected = int(said.get("rejectedSpans", 0))
            return Answer(AnswerKind.ACCEPTED, str(said.get("errorMessage", "")), rejected)
        partial = ExportTraceServiceResponse.FromString(content).partial_success
        return Answer(AnswerKind.ACCEPTED, partial.error_message, partial.rejected_spans)
    return Answer(AnswerKind.ACCEPTED)


def _read_message(media_type: str, content: bytes) -> str:
    if "protobuf" in media_type:
        with contextlib.suppress(DecodeError):
            return str(Status.FromString(content).message)
    return "" if "html" in media_type else content.decode(errors="replace")
