"""OTLP/gRPC."""

import asyncio
from functools import partial
from typing import Any, Final, NoReturn

import grpc
from grpc_status import rpc_status

from obagent_collector.accounts.keys import Keys
from obagent_collector.ingest import Ingest
from obagent_collector.receivers import logs, protobuf
from obagent_collector.refusals import (
    MAX_REQUEST_BYTES,
    MIB,
    Malformed,
    NotTraces,
    Overloaded,
    Refusal,
)

_Context = grpc.aio.ServicerContext[bytes, bytes]

_SERVICES: Final = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
    "metrics": "opentelemetry.proto.collector.metrics.v1.MetricsService",
    "profiles": "opentelemetry.proto.collector.profiles.v1development.ProfilesService",
}
_OPTIONS: Final = (
    ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
    # On by default, and then a second server shares a busy port without a word.
    ("grpc.so_reuseport", 0),
    # Probing widens the window until senders can push whole messages that nobody has asked for.
    ("grpc.http2.bdp_probe", 0),
)
# A message's size is known only once it is read, so this is what bounds memory until then.
_CONCURRENT_READS: Final = 4
_READ_TIMEOUT_S: Final = 30


def create_server(ingest: Ingest, keys: Keys) -> grpc.aio.Server:
    """A server with no port yet. Call it on the event loop that will run it."""
    read_slots = asyncio.Semaphore(_CONCURRENT_READS)

    async def export(signal: str, _messages: Any, context: _Context) -> bytes:
        try:
            headers = {k: v for k, v in context.invocation_metadata() or () if isinstance(v, str)}
            sender = await keys.sender(headers)
            if signal not in ("traces", "logs"):
                raise NotTraces(signal)
            with ingest.reserve(sender.projects) as reservation:
                body = await _read(context, read_slots)
                reservation.grow(len(body))
                if signal == "logs":
                    return (await logs.accept(ingest, body, reservation)).SerializeToString()
                receipt = await ingest.accept(lambda: protobuf.loads(body), reservation)
            return receipt.response().SerializeToString()
        except Refusal as refusal:
            refusal.report()
            # The traceback would keep the body alive until the next collection of cycles.
            body = b""
            await _abort(context, refusal)

    server = grpc.aio.server(options=_OPTIONS)
    for signal, service in _SERVICES.items():
        # On the wire a stream of one is a unary call, and it lets us refuse before reading.
        methods: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
            "Export": grpc.stream_unary_rpc_method_handler(partial(export, signal))
        }
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, methods)])
    return server


async def _read(context: _Context, slots: asyncio.Semaphore) -> bytes:
    try:
        async with asyncio.timeout(_READ_TIMEOUT_S), slots:
            body = await context.read()
    except TimeoutError:
        raise Overloaded(f"The request was not read in {_READ_TIMEOUT_S} s. Try again.") from None
    if not isinstance(body, bytes):
        # For a message past the limit, gRPC has already answered RESOURCE_EXHAUSTED by itself.
        raise Malformed(f"The message is missing, or over {MAX_REQUEST_BYTES // MIB} MiB.")
    return body


async def _abort(context: _Context, refusal: Refusal) -> NoReturn:
    status = rpc_status.to_status(refusal.rpc_status())
    trailers = list(status.trailing_metadata)
    if (retry_info := refusal.retry_info()) is not None:
        # The Collector finds the hint in the status details, and Python's exporter only here.
        trailers.append(("google.rpc.retryinfo-bin", retry_info.SerializeToString()))
    await context.abort(status.code, status.details, tuple(trailers))
