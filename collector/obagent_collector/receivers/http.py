"""OTLP/HTTP."""

from collections.abc import Callable
from functools import partial
from typing import Final

from google.protobuf import json_format
from google.protobuf.message import Message
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from obagent_collector import access
from obagent_collector.accounts.keys import Keys
from obagent_collector.accounts.roles import Caller
from obagent_collector.ingest import Ingest, Parts
from obagent_collector.receivers import logs, protobuf
from obagent_collector.receivers.body import read_body
from obagent_collector.receivers.json_limit import within_limit
from obagent_collector.refusals import NotCollector, NotTraces, Refusal, UnsupportedEncoding
from obagent_collector.settings import Settings
from obagent_semconv import trace_files
from obagent_semconv.otlp_json import Decoded

_PROTOBUF: Final = "application/x-protobuf"
_JSON: Final = "application/json"
_READERS: Final[dict[str, Callable[[bytearray], Decoded | Parts]]] = {
    _PROTOBUF: protobuf.loads,
    "application/protobuf": protobuf.loads,
    _JSON: lambda body: within_limit(partial(trace_files.loads, body), body),
}
# OTLP's own, then what Langfuse's and LangSmith's exporters add to the address they are given.
_PREFIXES: Final = ("", "/api/public/otel", "/otel", "/api/v1/otel")
_SIGNALS: Final = {
    "/v1/traces": "traces",
    "/v1/logs": "logs",
    "/v1/metrics": "metrics",
    "/v1development/profiles": "profiles",
}
SIGNAL_BY_PATH: Final = {
    prefix + path: signal for prefix in _PREFIXES for path, signal in _SIGNALS.items()
}


def routes(ingest: Ingest, keys: Keys, settings: Settings) -> list[Route]:
    """Each checks access by itself, since OTLP says what a refusal looks like."""

    def route(path: str, signal: str) -> Route:
        async def export(request: Request) -> Response:
            media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
            try:
                if not settings.receives:
                    raise NotCollector
                access.check_source(request, settings, keyed=bool(settings.api_keys))
                sender = await keys.sender(request.headers)
                if signal not in ("traces", "logs"):
                    raise NotTraces(signal)
                answer = await _store(request, signal, media_type, ingest, sender)
                return _reply(answer, media_type, 200, {})
            except Refusal as refusal:
                refusal.report()
                status = refusal.rpc_status()
                return _reply(status, media_type, refusal.http_status, refusal.http_headers())

        return Route(path, export, methods=["POST"], include_in_schema=False)

    return [route(path, signal) for path, signal in SIGNAL_BY_PATH.items()]


async def _store(
    request: Request, signal: str, media_type: str, ingest: Ingest, sender: Caller
) -> Message:
    read = _READERS.get(media_type)
    if read is None:
        raise UnsupportedEncoding(
            f"The Content-Type {media_type[:60]!r} is not OTLP's. Use {_PROTOBUF} or {_JSON}."
        )
    with ingest.reserve(sender.projects) as reservation:
        body = await read_body(request, reservation)
        if signal == "logs":
            return await logs.accept(ingest, body, reservation, is_json=media_type == _JSON)
        receipt = await ingest.accept(lambda: read(body), reservation)
    return receipt.response()


def _reply(message: Message, media_type: str, status: int, headers: dict[str, str]) -> Response:
    if _READERS.get(media_type) is protobuf.loads:
        return Response(message.SerializeToString(), status, headers, _PROTOBUF)
    return Response(json_format.MessageToJson(message, indent=None), status, headers, _JSON)
