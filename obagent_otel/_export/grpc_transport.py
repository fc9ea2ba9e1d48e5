"""OTLP over gRPC. Only a gRPC endpoint imports this."""

import contextlib
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import grpc
from google.protobuf.message import DecodeError
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from obagent_otel._export.responses import Response, ResponseKind
from obagent_otel._export.target import Target

_METHOD = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
# A deadline covers the upload too. Without this allowance, a slow link could never send a batch.
_SLOW_LINK_BYTES_PER_S = 50_000
_COMPRESSION = {
    "gzip": grpc.Compression.Gzip,
    "deflate": grpc.Compression.Deflate,
    "none": grpc.Compression.NoCompression,
}
_RESPONSE_KINDS = {
    grpc.StatusCode.INVALID_ARGUMENT: ResponseKind.INVALID,
    grpc.StatusCode.UNAUTHENTICATED: ResponseKind.UNAUTHENTICATED,
    grpc.StatusCode.PERMISSION_DENIED: ResponseKind.FORBIDDEN,
    grpc.StatusCode.UNIMPLEMENTED: ResponseKind.MISDIRECTED,
    grpc.StatusCode.NOT_FOUND: ResponseKind.MISDIRECTED,
    grpc.StatusCode.UNAVAILABLE: ResponseKind.UNREACHABLE,
    grpc.StatusCode.DEADLINE_EXCEEDED: ResponseKind.UNREACHABLE,
    grpc.StatusCode.CANCELLED: ResponseKind.BUSY,
    grpc.StatusCode.ABORTED: ResponseKind.BUSY,
    grpc.StatusCode.OUT_OF_RANGE: ResponseKind.BUSY,
    grpc.StatusCode.DATA_LOSS: ResponseKind.BUSY,
}


class GrpcTransport:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._channel: grpc.Channel | None = None

    def send(self, body: bytes) -> Response:
        target = self._target
        try:
            self._channel = self._channel or _open_channel(target)
        except OSError as error:
            return Response(ResponseKind.UNTRUSTED, f"TLS failed: {error}")
        export: grpc.UnaryUnaryMultiCallable[bytes, ExportTraceServiceResponse]
        export = self._channel.unary_unary(
            _METHOD, response_deserializer=ExportTraceServiceResponse.FromString
        )
        try:
            partial = export(
                body,
                timeout=target.timeout_s + len(body) / _SLOW_LINK_BYTES_PER_S,
                metadata=tuple(target.headers.items()),
            ).partial_success
        except grpc.RpcError as error:
            response = _read_error(error)
            if (
                error.code() is grpc.StatusCode.UNAVAILABLE
                or response.kind is ResponseKind.UNREACHABLE
            ):
                # A channel waits up to two minutes before it reconnects; a new one tries at once.
                self.close()
            return response
        return Response(ResponseKind.ACCEPTED, partial.error_message, partial.rejected_spans)

    def close(self) -> None:
        if self._channel:
            self._channel.close()
            self._channel = None


def _open_channel(target: Target) -> grpc.Channel:
    address = urlsplit(target.url).netloc
    compression = _COMPRESSION[target.compression]
    options = [
        ("grpc.primary_user_agent", "obagent-otel"),
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.enable_http_proxy", int(not target.loopback)),
    ]
    if target.url.startswith("grpc://"):
        return grpc.insecure_channel(address, options, compression)
    files = (target.certificate, target.client_key, target.client_certificate)
    authority, key, chain = (Path.read_bytes(path) if path else None for path in files)
    # One file may hold both the certificate and its key.
    credentials = grpc.ssl_channel_credentials(authority, (key or chain) if chain else None, chain)
    return grpc.secure_channel(address, credentials, options, compression)


def _read_error(error: grpc.RpcError) -> Response:
    code, message = error.code(), error.details() or ""
    kind = _RESPONSE_KINDS.get(code, ResponseKind.BROKEN)
    retry_after_s = _retry_after_s(error)
    if retry_after_s is not None:
        kind = ResponseKind.BUSY
    elif code is grpc.StatusCode.RESOURCE_EXHAUSTED and "large" in message.lower():
        # The code also stands for a spent quota. gRPC's own libraries say "larger than max".
        kind = ResponseKind.TOO_LARGE
    elif kind is ResponseKind.UNREACHABLE and "handshake failed" in message.lower():
        kind = ResponseKind.UNTRUSTED
    elif kind is ResponseKind.UNREACHABLE and "parsing http/2" in message.lower():
        return Response(
            ResponseKind.MISDIRECTED, "the answer is not gRPC; an HTTP port needs http://"
        )
    return Response(kind, f"gRPC {code.name}: {message}", retry_after_s=retry_after_s or 0)


def _retry_after_s(error: grpc.RpcError) -> float | None:
    trailers: Any = error.trailing_metadata()
    for name, value in trailers or ():
        hints = []
        with contextlib.suppress(DecodeError):
            if name == "google.rpc.retryinfo-bin":
                hints = [value]
            elif name == "grpc-status-details-bin":
                details = Status.FromString(value).details
                hints = [detail.value for detail in details if detail.Is(RetryInfo.DESCRIPTOR)]
            if hints:
                return float(RetryInfo.FromString(hints[0]).retry_delay.ToNanoseconds()) / 1e9
    return None
