"""The outcome of one request, in terms that HTTP and gRPC share."""

from dataclasses import dataclass
from enum import Enum, auto

from obagent_otel._export.target import Target

_MAX_DETAIL_CHARACTERS = 300


class ResponseKind(Enum):
    ACCEPTED = auto()
    TOO_LARGE = auto()
    INVALID = auto()
    # An error that the endpoint does not explain, or a connection that broke.
    BROKEN = auto()
    BUSY = auto()
    UNREACHABLE = auto()
    UNTRUSTED = auto()
    UNAUTHENTICATED = auto()
    FORBIDDEN = auto()
    # A server responded, but it does not accept OTLP traces at that address.
    MISDIRECTED = auto()


_KEY_ADVICE = "Set {key_setting} to an ingest key of that server."
_ADVICE = {
    ResponseKind.TOO_LARGE: "Raise its limit on the size of a request.",
    ResponseKind.INVALID: "See that server's log, and check the endpoint's scheme and port.",
    ResponseKind.BROKEN: "See that server's log, and check the scheme, port and protocol.",
    ResponseKind.BUSY: "It is overloaded, or its store is down: see its log.",
    ResponseKind.UNREACHABLE: "Start the server (`obagent serve`), or correct the endpoint.",
    ResponseKind.UNTRUSTED: (
        "Check the scheme, and the settings `certificate` and `client_certificate`."
    ),
    ResponseKind.UNAUTHENTICATED: _KEY_ADVICE,
    ResponseKind.FORBIDDEN: _KEY_ADVICE,
    ResponseKind.MISDIRECTED: "Set the endpoint to an address that takes OTLP traces.",
}


@dataclass(frozen=True)
class Response:
    kind: ResponseKind
    detail: str = ""
    rejected_spans: int = 0
    retry_after_s: float = 0

    def problem(self, target: Target) -> str:
        """The detail as one short line, without any credential that the endpoint echoed."""
        detail = self.detail
        secrets = [value.rpartition(" ")[2] for value in target.headers.values()]
        for secret in (*secrets, target.query):
            if len(secret) >= 4:
                detail = detail.replace(secret, "***")
        line = " ".join(detail.split())[:_MAX_DETAIL_CHARACTERS]
        return "".join(filter(str.isprintable, line)).rstrip(".: ")

    def advice(self, target: Target) -> str:
        return _ADVICE[self.kind].format(key_setting=target.key_setting)
