"""Every way in which a request is refused, and whether its sender should try again.

The statuses are those of https://opentelemetry.io/docs/specs/otlp/#failures. Senders keep a batch
only for 503 and UNAVAILABLE, so every transient failure has to answer with those.
"""

from typing import ClassVar, Final

from google.protobuf.duration_pb2 import Duration
from google.rpc import code_pb2, error_details_pb2, status_pb2

from obagent_collector import metrics
from obagent_collector.log import warn_rate_limited

MIB: Final = 1024 * 1024
MAX_REQUEST_BYTES: Final = 64 * MIB
MAX_REQUEST_SPANS: Final = 1_000_000
# A resource and a scope are sent once, and written with each of their spans.
MAX_REPEATED_BYTES: Final = 1024 * MIB
# JSON is parsed whole, at up to 400 bytes a value.
MAX_JSON_VALUES: Final = 2_000_000


class Refusal(Exception):
    """Its text goes to the sender, so it holds no key and no address of the store."""

    reason: ClassVar[str]
    http_status: ClassVar[int]
    grpc_code: ClassVar[int]
    retry_after_s: ClassVar[int | None] = None

    def report(self) -> None:
        """Counts and logs it, since many senders do not report a refusal."""
        metrics.REQUESTS_REFUSED.labels(self.reason).inc()
        warn_rate_limited(self.reason, f"Refused a request: {self}")

    def http_headers(self) -> dict[str, str]:
        return {} if self.retry_after_s is None else {"Retry-After": str(self.retry_after_s)}

    def retry_info(self) -> error_details_pb2.RetryInfo | None:
        if self.retry_after_s is None:
            return None
        return error_details_pb2.RetryInfo(retry_delay=Duration(seconds=self.retry_after_s))

    def rpc_status(self) -> status_pb2.Status:
        status = status_pb2.Status(code=self.grpc_code, message=str(self))
        if (retry_info := self.retry_info()) is not None:
            status.details.add().Pack(retry_info)
        return status


class Malformed(Refusal):
    reason, http_status, grpc_code = "malformed", 400, code_pb2.INVALID_ARGUMENT


class Unauthenticated(Refusal):
    reason, http_status, grpc_code = "unauthenticated", 401, code_pb2.UNAUTHENTICATED

    def http_headers(self) -> dict[str, str]:
        return {"WWW-Authenticate": "Bearer"}


class Forbidden(Refusal):
    reason, http_status, grpc_code = "forbidden", 403, code_pb2.PERMISSION_DENIED


class NotTraces(Refusal):
    reason, http_status, grpc_code = "not_traces", 404, code_pb2.UNIMPLEMENTED

    def __init__(self, signal: str) -> None:
        super().__init__(
            f"This server takes traces and GenAI logs only, so these {signal} were not stored. "
            f"Send them elsewhere, or set OTEL_{signal.upper()}_EXPORTER=none."
        )


class NotCollector(Refusal):
    reason, http_status, grpc_code = "not_collector", 404, code_pb2.UNIMPLEMENTED

    def __init__(self) -> None:
        super().__init__(
            "This is `obagent console`, which takes no spans. Send them to `obagent collector`."
        )


class TooLarge(Refusal):
    reason, http_status, grpc_code = "too_large", 413, code_pb2.RESOURCE_EXHAUSTED

    limit: ClassVar[str] = f"{MAX_REQUEST_BYTES // MIB} MiB after expansion"

    def __init__(self) -> None:
        super().__init__(
            f"The request is over {self.limit}, so none of it was stored. Send smaller batches."
        )


class TooManySpans(TooLarge):
    limit = f"{MAX_REQUEST_SPANS:,} spans"


class TooRepetitive(TooLarge):
    limit = f"{MAX_REPEATED_BYTES // MIB:,} MiB with its resource and scope counted for each span"


class TooManyJsonValues(TooLarge):
    limit = f"{MAX_JSON_VALUES:,} JSON values (protobuf has no such limit)"


class UnsupportedEncoding(Refusal):
    reason, http_status, grpc_code = "unsupported_encoding", 415, code_pb2.INVALID_ARGUMENT


class Unstorable(Refusal):
    """The store is up and fails on this very request, so a retry would only block its sender."""

    reason, http_status, grpc_code = "unstorable", 500, code_pb2.INTERNAL


class Overloaded(Refusal):
    reason, http_status, grpc_code = "overloaded", 503, code_pb2.UNAVAILABLE
    retry_after_s = 1


class StoreDown(Refusal):
    reason, http_status, grpc_code = "store_unavailable", 503, code_pb2.UNAVAILABLE
    retry_after_s = 2
