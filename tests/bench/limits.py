"""The server's peak memory for the costliest requests within the limits, and some past them."""

import json
import time

from tests.bench.figures import table
from tests.bench.processes import peak_resident_mib
from tests.collector.server.traffic import JSON, PROTOBUF, new_id, run_document, spans_in
from tests.support import wire
from tests.support.server import Server

MIB = 2**20
_TOOL = wire.attribute(b"gen_ai.operation.name", b"execute_tool")
_CHAT = wire.attribute(b"gen_ai.operation.name", b"chat")


def _one(rest, copies=1):
    trace_id = new_id()
    return wire.request(b"".join(wire.span(trace_id, n + 1, rest) for n in range(copies)))


def _tool(text):
    said = (wire.attribute(b"gen_ai.tool.call." + key, text) for key in (b"arguments", b"result"))
    return _one(_TOOL + b"".join(said))


def _small_spans(count, resource=b""):
    traces = [new_id() for _ in range(1000)]
    spans = b"".join(wire.span(traces[n % 1000], n + 1) for n in range(count))
    return wire.request(spans, resource)


def _empty_objects():
    text = b"[" + b"{}," * 499_000 + b"{}]"
    keys = (b"llm.input_messages.%d.message.content" % n for n in range(40))
    kind = wire.attribute(b"openinference.span.kind", b"LLM")
    return _one(kind + b"".join(wire.attribute(key, text) for key in keys))


def _json(attributes, spans=1):
    document = run_document(new_id(), steps=spans - 1)
    for span in spans_in(document):
        span["attributes"] += attributes
    return json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode()


def _text(key, text):
    return {"key": key, "value": {"stringValue": text}}


REQUESTS = {
    "1,000,000 small spans": lambda: _small_spans(1_000_000),
    "4,000 spans under a resource of 250 KB": lambda: _small_spans(
        4000, wire.pair(b"k", b"x" * 250_000)
    ),
    "a tool call of 62 MiB": lambda: _tool(b"word " * (31 * MIB // 5)),
    "the same with an emoji": lambda: _tool("😀".encode() + b"word " * (31 * MIB // 5)),
    "a tool call of 30 MiB of quotation marks": lambda: _tool(b'"' * (15 * MIB)),
    "one of 62 MiB of control characters": lambda: _tool(b"\x01" * (31 * MIB)),
    "one of 60 MiB of empty JSON objects": lambda: _tool(b"[" + b"{}," * 10 * MIB + b"{}]"),
    "40 messages of 499,000 empty JSON objects": _empty_objects,
    "499,000 empty messages": lambda: _one(
        _CHAT + wire.attribute(b"gen_ai.input.messages", b"[" + b"{}," * 499_000 + b"{}]")
    ),
    "10 spans of 499,000 empty events": lambda: _one(b"\x5a\0" * 499_000, 10),
    "a span of 30,000,000 empty attributes": lambda: _one(b"\x4a\0" * 30_000_000),
    "JSON: 480,000 attributes": lambda: _json([_text(f"k{n}", "😀" * 20) for n in range(480)], 990),
    "JSON: 62 MiB with an emoji": lambda: _json([_text("k", "😀" + "x" * 31 * MIB)], 2),
    "JSON: 20,000,000 empty objects": lambda: b'{"x":[' + b"{}," * 20_000_000 + b"{}]}",
}


def measure(name):
    """On a new server, until the request is settled: the answer, its seconds, and the peak."""
    body = REQUESTS[name]()
    with Server() as server:
        began = time.monotonic()
        headers = JSON if name.startswith("JSON") else PROTOBUF
        answer = server.request("POST", "/v1/traces", body=body, headers=headers, timeout=900)
        seconds = time.monotonic() - began
        server.request("POST", "/api/import?settle=true", body=b"")
        is_rejected = answer.status == 200 and len(answer.data) > 2
        return (
            "rejected" if is_rejected else answer.status,
            seconds,
            peak_resident_mib(server.process),
        )


def main():
    rows = []
    for name in REQUESTS:
        answer, seconds, peak_mib = measure(name)
        rows.append([name, answer, f"{seconds:.1f}", f"{peak_mib:,.0f}"])
    table("The costliest requests", ["Request", "Answer", "Seconds", "Peak memory, MiB"], rows)
