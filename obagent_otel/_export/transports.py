"""Opens the HTTP or gRPC transport for an endpoint."""

from typing import Protocol

from obagent_otel._export.responses import Response
from obagent_otel._export.target import Target


class Transport(Protocol):
    def send(self, body: bytes) -> Response:
        """Makes one attempt. A failure of the network or the endpoint is returned, not raised."""

    def close(self) -> None: ...


def open_transport(target: Target) -> Transport:
    """Imports what the protocol needs. It connects only when it first sends."""
    if target.is_grpc:
        from obagent_otel._export.grpc_transport import GrpcTransport

        return GrpcTransport(target)
    from obagent_otel._export.http_transport import HttpTransport

    return HttpTransport(target)
