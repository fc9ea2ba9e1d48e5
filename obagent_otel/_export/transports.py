"""The way to an endpoint, over HTTP or gRPC."""

from typing import Protocol

from obagent_otel._export.answers import Answer
from obagent_otel._export.target import Target


class Transport(Protocol):
    def send(self, body: bytes) -> Answer:
        """Makes one attempt. A failure of the network or the endpoint is an answer too."""

    def close(self) -> None: ...


def open_transport(target: Target) -> Transport:
    """Imports what the protocol needs. It connects only when it first sends."""
    if target.is_grpc:
        from obagent_otel._export.over_grpc import GrpcTransport

        return GrpcTransport(target)
    from obagent_otel._export.over_http import HttpTransport

    return HttpTransport(target)
