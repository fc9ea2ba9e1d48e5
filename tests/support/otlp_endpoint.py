"""An OTLP endpoint on a real loopback socket, which keeps what it takes and fails on demand."""

import gzip
import socket
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from tests.support.waiting import free_port


@dataclass
class Reply:
    status: int = 200
    message: str = ""
    rejected: int = 0
    headers: dict = field(default_factory=dict)
    body: bytes | None = None


@dataclass
class Request:
    path: str
    headers: dict
    body: bytes

    @property
    def spans(self):
        request = ExportTraceServiceRequest.FromString(self.body)
        groups = [group for each in request.resource_spans for group in each.scope_spans]
        return [span for group in groups for span in group.spans]


def plain(value):
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [plain(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return {pair.key: plain(pair.value) for pair in value.kvlist_value.values}
    return getattr(value, kind) if kind else None


def attributes(holder):
    return {pair.key: plain(pair.value) for pair in holder.attributes}


class Endpoint:
    """`reply` is a function from a request to a `Reply`, or None to take it."""

    def __init__(self):
        self.port = free_port()
        self.requests = []
        self.taken = []
        self.reply = lambda request: None
        self._awake = threading.Event()
        self._server = None

    def hang(self):
        self._awake.clear()

        def once_woken(request):
            self._awake.wait(120)
            return Reply(503)

        self.reply = once_woken

    def recover(self):
        self.reply = lambda request: None
        self._awake.set()

    @property
    def spans(self):
        return [span for span in self.taken if "obagent.pending" not in attributes(span)]

    @property
    def markers(self):
        return [span for span in self.taken if "obagent.pending" in attributes(span)]

    @property
    def names(self):
        return [span.name for span in self.spans]

    def _answer(self, request):
        self.requests.append(request)
        reply = self.reply(request) or Reply()
        if reply.status == 200 and reply.body is None:
            self.taken += request.spans
        return reply


def _response(reply):
    partial = {"rejected_spans": reply.rejected, "error_message": reply.message}
    return ExportTraceServiceResponse(partial_success=partial if any(partial.values()) else None)


class HttpEndpoint(Endpoint):
    tls = None

    @property
    def url(self):
        return f"{'https' if self.tls else 'http'}://127.0.0.1:{self.port}"

    def start(self):
        endpoint, self._connections = self, []

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                endpoint._connections.append(self.connection)
                headers = {name.lower(): value for name, value in self.headers.items()}
                expand = {"gzip": gzip.decompress, "deflate": zlib.decompress}
                body = self.rfile.read(int(headers["content-length"]))
                body = expand.get(headers.get("content-encoding"), bytes)(body)
                reply = endpoint._answer(Request(self.path, headers, body))
                message = _response(reply) if reply.status == 200 else Status(message=reply.message)
                content = message.SerializeToString() if reply.body is None else reply.body
                self.send_response(reply.status)
                usual = {"content-type": "application/x-protobuf", "content-length": len(content)}
                for name, value in (usual | reply.headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self._server.handle_error = lambda *args: None
        if self.tls:
            self._server.socket = self.tls.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def stop(self):
        self._awake.set()
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None
            for connection in set(self._connections):
                if connection.fileno() >= 0:
                    socket.socket.shutdown(connection, socket.SHUT_RD)


class GrpcEndpoint(Endpoint):
    """Answers with the gRPC code that matches a reply's HTTP status."""

    credentials = None

    @property
    def url(self):
        return f"{'grpcs' if self.credentials else 'grpc'}://127.0.0.1:{self.port}"

    def start(self):
        import grpc
        from google.rpc.error_details_pb2 import RetryInfo

        codes = {
            400: grpc.StatusCode.INVALID_ARGUMENT,
            401: grpc.StatusCode.UNAUTHENTICATED,
            403: grpc.StatusCode.PERMISSION_DENIED,
            404: grpc.StatusCode.UNIMPLEMENTED,
            413: grpc.StatusCode.RESOURCE_EXHAUSTED,
            500: grpc.StatusCode.INTERNAL,
            503: grpc.StatusCode.UNAVAILABLE,
        }

        def export(body, context):
            reply = self._answer(Request("", dict(context.invocation_metadata()), body))
            if seconds := reply.headers.get("retry-after"):
                hint = RetryInfo(retry_delay={"seconds": int(seconds)}).SerializeToString()
                context.set_trailing_metadata([("google.rpc.retryinfo-bin", hint)])
            if reply.status != 200:
                context.abort(codes[reply.status], reply.message)
            return _response(reply).SerializeToString()

        service = grpc.method_handlers_generic_handler(
            "opentelemetry.proto.collector.trace.v1.TraceService",
            {"Export": grpc.unary_unary_rpc_method_handler(export)},
        )
        self._server = grpc.server(ThreadPoolExecutor(8), handlers=[service])
        if self.credentials:
            self._server.add_secure_port(f"127.0.0.1:{self.port}", self.credentials)
        else:
            self._server.add_insecure_port(f"127.0.0.1:{self.port}")
        self._server.start()
        return self

    def stop(self):
        self._awake.set()
        if self._server:
            self._server.stop(0).wait()
            self._server = None
