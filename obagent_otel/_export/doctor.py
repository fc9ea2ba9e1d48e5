"""The checks of `obagent doctor`."""

import contextlib
import os
import shlex
import shutil
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from obagent_otel._export.backlog import Backlog, SegmentGroup, scan
from obagent_otel._export.encoding import encode_request, encode_span
from obagent_otel._export.resources import resource
from obagent_otel._export.responses import Response, ResponseKind
from obagent_otel._export.retry_policy import PROBE
from obagent_otel._export.target import Target
from obagent_otel._export.transports import open_transport
from obagent_otel._export.wal import make_private_folder
from obagent_otel._plural import counted
from obagent_otel._settings.resolving import uses_otel_endpoint
from obagent_otel._settings.table import LOCAL_SERVER, SdkConfig
from obagent_otel._spans import SpanData

_LOW_DISK_BYTES = 64 << 20


class Finding(NamedTuple):
    check: str
    state: Literal["ok", "note", "problem"]
    message: str
    fix: str = ""


def run_checks(config: SdkConfig) -> Iterator[Finding]:
    target = Target.of(config) if config.endpoint else None
    if not config.enabled:
        source = config.sources["enabled"]
        yield Finding("enabled", "problem", "Recording is switched off.", f"Change {source}.")
    if target is None:
        fix = f"Run `obagent serve`, and set OBAGENT_ENDPOINT={LOCAL_SERVER}."
        yield Finding("endpoint", "problem", "No endpoint is set, so nothing is recorded.", fix)
    else:
        if uses_otel_endpoint(config):
            message = (
                f"{config.sources['endpoint']} names the endpoint, so traces go to {target.url} "
                "and OBAGENT_API_KEY does not."
            )
            yield Finding("endpoint", "note", message, "To choose another, set OBAGENT_ENDPOINT.")
        yield from _check_endpoint(target, _test_span(config))
    yield _check_disk(config)
    findings = [each for backlog in scan(config.wal_dir) for each in _describe(backlog, target)]
    yield from findings or [Finding("backlog", "ok", "Nothing is waiting.")]


def _check_endpoint(target: Target, span: bytes) -> Iterator[Finding]:
    response = _send(target, span)
    said = response.problem(target)
    if response.kind in (ResponseKind.UNAUTHENTICATED, ResponseKind.FORBIDDEN):
        what = "refuses the key" if target.headers else "lets no one in without a key"
        yield Finding("endpoint", "ok", f"{target.url} answers.")
        yield Finding("key", "problem", f"It {what} ({said}).", response.advice(target))
    elif response.kind is not ResponseKind.ACCEPTED:
        message = f"{target.url} did not take a test span ({said})."
        yield Finding("endpoint", "problem", message, response.advice(target))
        yield Finding("key", "note", "Not checked, since the endpoint takes no span.")
    elif response.rejected_spans:
        message = f"{target.url} rejected a test span ({said})."
        yield Finding("endpoint", "problem", message, "See that server's log.")
    else:
        yield Finding("endpoint", "ok", f"{target.url} took a test span.")
        yield _check_key(target)


def _check_key(target: Target) -> Finding:
    if not target.headers:
        return Finding("key", "ok", "None is set, and none is needed.")
    if _send(replace(target, headers={}), PROBE).kind is ResponseKind.ACCEPTED:
        return Finding("key", "ok", "One is set, though the endpoint does not ask for it.")
    if not target.loopback and target.url.startswith(("http:", "grpc:")):
        message = "It is accepted, but it and your prompts travel unencrypted."
        return Finding("key", "note", message, "Outside a private network, use TLS.")
    return Finding("key", "ok", "It is accepted.")


def _send(target: Target, body: bytes) -> Response:
    with contextlib.closing(open_transport(target)) as transport:
        return transport.send(body)


def _test_span(config: SdkConfig) -> bytes:
    """A plain span, which is stored but makes no run."""
    now_ns, scope = time.time_ns(), InstrumentationScope("obagent_otel")
    ids = os.urandom(16).hex(), os.urandom(8).hex(), ""
    span = SpanData(*ids, "obagent doctor", now_ns, now_ns, {}, resource(config), scope)
    return encode_request(span.resource, scope, [encode_span(span)])


def _check_disk(config: SdkConfig) -> Finding:
    folder = config.wal_dir
    fix = "Free some space, or set OBAGENT_WAL_DIR to a folder that this user can write."
    try:
        make_private_folder(folder)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(b"obagent")
        free = shutil.disk_usage(folder).free
    except OSError as error:
        message = f"{folder} cannot be written ({error.strerror}), so an outage would lose spans."
        return Finding("wal", "problem", message, fix)
    if free < _LOW_DISK_BYTES:
        return Finding("wal", "problem", f"{folder} has only {_size(free)} free.", fix)
    return Finding("wal", "ok", f"{folder} can be written, with {_size(free)} free.")


def _describe(backlog: Backlog, target: Target | None) -> Iterator[Finding]:
    endpoint = backlog.endpoint or "an unknown endpoint"
    replay = "obagent replay"
    if target is None or target.name != backlog.folder.name:
        replay += f" --from {shlex.quote(backlog.endpoint)}"
    if backlog.waiting.spans:
        message = f"Waiting for {endpoint}: {_amount(backlog.waiting)}."
        fix = f"`{replay}` sends them to the current endpoint; add --discard to delete them."
        yield Finding("backlog", "problem", message, fix)
    if backlog.set_aside.spans:
        reasons = "; ".join(backlog.set_aside.reasons)
        message = f"Refused by {endpoint} and set aside: {_amount(backlog.set_aside)}. {reasons}."
        fix = f"Remove the cause and run `{replay} --set-aside`; add --discard to delete them."
        yield Finding("backlog", "problem", message, fix)
    for problem in backlog.unreadable:
        fix = "Run `obagent replay` as the file's owner, with the release that wrote it."
        yield Finding("backlog", "problem", f"{problem}.", fix)


def _amount(group: SegmentGroup) -> str:
    return f"{counted(group.spans, 'span')}, {_size(group.size_bytes)}"


def _size(size_bytes: int) -> str:
    power = min(max((size_bytes.bit_length() - 1) // 10, 1), 3)
    return f"{size_bytes / 1024**power:,.1f} {' KMG'[power]}iB"
