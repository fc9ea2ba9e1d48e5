"""Builds OTLP spans and requests by hand.

    trace = Trace()
    root = trace.root("acme.support", objective="Answer")   # as our SDK sends them
    triage = trace.module("acme.support.triage", root, slots={"question": "Hi"})
    trace.llm(triage, input_tokens=10, output_tokens=2)
    trace.span("GET", triage, {"http.method": "GET"})       # as anyone might
    store.write(trace.decoded())                            # or post trace.request()

Further `obagent.*` attributes are keywords (`fanout_group="g"`); times are seconds into the trace.
"""

import itertools
import json
import os
import time
from collections import Counter

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from obagent_collector.decoding import decode_request
from obagent_collector.encoding import key_values

SDK_SCOPE = "obagent_otel"
_JSON_KEYWORDS = {"structure", "display", "slots", "output", "images", "view"}


def message(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def request_of(spans):
    """A request of `BuiltSpan`s, each under its own resource and scope."""
    request = ExportTraceServiceRequest()
    scopes = {}
    for span in spans:
        origin = repr([span.resource, span.scope])
        if origin not in scopes:
            resource_spans = request.resource_spans.add()
            resource_spans.resource.attributes.extend(key_values(span.resource))
            scopes[origin] = resource_spans.scope_spans.add(scope={"name": span.scope})
        scopes[origin].spans.append(span.proto)
    return request


def decoded(spans):
    spans, rejections = decode_request(request_of(spans))
    assert not rejections
    return spans


class BuiltSpan:
    def __init__(self, proto, attributes, resource, scope):
        self.proto, self.attributes, self.resource, self.scope = proto, attributes, resource, scope
        self.id = proto.span_id.hex()


class Trace:
    def __init__(self, trace_id=None, start_ns=None, resource=None):
        self.id = trace_id or os.urandom(16).hex()
        self.start_ns = time.time_ns() - 60 * 10**9 if start_ns is None else start_ns
        self.resource = {"service.name": "support"} if resource is None else resource
        self.spans = []
        self._ticks = itertools.count(1)
        self._seqs = Counter()

    def request(self):
        return request_of(self.spans)

    def decoded(self):
        return decoded(self.spans)

    def span(
        self,
        name,
        parent=None,
        attributes=None,
        *,
        start=None,
        end=None,
        error=None,
        span_id=None,
        scope="test",
        resource=None,
        **obagent,
    ):
        """A span with just these attributes. `parent` is a span or an id."""
        tick = next(self._ticks)
        start = tick / 1000 if start is None else start
        attributes = dict(attributes or {})
        for key, value in obagent.items():
            is_json = key in _JSON_KEYWORDS and not isinstance(value, str)
            attributes[f"obagent.{key}"] = json.dumps(value) if is_json else value
        attributes = {key: value for key, value in attributes.items() if value is not None}
        proto = Span(
            trace_id=bytes.fromhex(self.id),
            span_id=bytes.fromhex(span_id or f"{self.id[:8]}{tick:08x}"),
            parent_span_id=bytes.fromhex(getattr(parent, "id", parent) or ""),
            name=name,
            kind=Span.SPAN_KIND_INTERNAL,
            start_time_unix_nano=self.start_ns + round(start * 10**9),
            end_time_unix_nano=self.start_ns + round((start + 1 if end is None else end) * 10**9),
            attributes=key_values(attributes),
        )
        if error is not None:
            proto.status.CopyFrom(Status(code=Status.STATUS_CODE_ERROR, message=error))
            raised = {
                "exception.type": "ValueError",
                "exception.message": error,
                "exception.stacktrace": f"Traceback (most recent call last):\nValueError: {error}",
            }
            proto.events.add(name="exception", attributes=key_values(raised))
        self.spans.append(BuiltSpan(proto, attributes, resource or self.resource, scope))
        return self.spans[-1]

    def root(self, key="acme.support", attributes=None, *, objective=None, parent=None, **more):
        project, _, agent = key.partition(".")
        stated = {"run_id": self.id, "run_root": True, "project": project, "agent": agent}
        if objective is not None:
            stated["slots"] = {"objective": objective}
        return self.span(
            agent, parent, attributes, module_key=key, scope=SDK_SCOPE, **stated | more
        )

    def placed(self, name, caller, attributes=None, **more):
        """A span that names its run, caller and place, taking the next `seq` unless given one."""
        seq = more.setdefault("seq", self._seqs[caller.id])
        self._seqs[caller.id] = seq + 1
        for key in ("run_id", "project", "agent", "trial_id"):
            more.setdefault(key, caller.attributes.get(f"obagent.{key}"))
        more.setdefault("scope", SDK_SCOPE)
        return self.span(name, caller, attributes, caller=caller.id, **more)

    def module(self, key, caller, attributes=None, **more):
        return self.placed(key.rpartition(".")[2], caller, attributes, module_key=key, **more)

    def llm(self, caller, attributes=None, *, placed=True, **more):
        """Takes `model`, `messages`, `reply`, `input_tokens` and `output_tokens` too."""
        model, reply = more.pop("model", "gpt-4o-mini"), more.pop("reply", None)
        messages = more.pop("messages", None)
        reply = message("assistant", reply) if isinstance(reply, str) else reply
        call = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "openai",
            "gen_ai.request.model": model,
            "gen_ai.input.messages": messages and json.dumps(messages),
            "gen_ai.output.messages": reply and json.dumps([reply]),
            "gen_ai.usage.input_tokens": more.pop("input_tokens", None),
            "gen_ai.usage.output_tokens": more.pop("output_tokens", None),
        }
        build = self.placed if placed else self.span
        return build(f"chat {model}", caller, call | (attributes or {}), **more)

    def tool(self, name, caller, arguments=None, result=None, *, call_id=None, placed=True, **more):
        call = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": call_id,
            "gen_ai.tool.call.arguments": None if arguments is None else json.dumps(arguments),
            "gen_ai.tool.call.result": None if result is None else json.dumps(result),
        }
        return (self.placed if placed else self.span)(f"execute_tool {name}", caller, call, **more)

    def marker(self, span, revision=0, attributes=None, **more):
        """A marker of `span`. Send it without `span` to leave that running."""
        so_far = {k: v for k, v in span.attributes.items() if not k.startswith("gen_ai.usage.")}
        so_far |= {
            "obagent.pending": True,
            "obagent.pending.parent_id": span.proto.parent_span_id.hex() or None,
            "obagent.pending.start_ns": span.proto.start_time_unix_nano,
            "obagent.pending.revision": revision,
        }
        at = more.pop("start", (span.proto.start_time_unix_nano - self.start_ns) / 10**9)
        so_far |= attributes or {}
        return self.span(span.proto.name, span, so_far, start=at, end=at, scope=span.scope, **more)

    def annotation(self, target, annotation_id, **fields):
        """Fields are `name`, `score`, `text`, `source`, `author`, `revision` and `deleted`."""
        stated = {f"obagent.annotation.{key}": value for key, value in fields.items()}
        run_id = getattr(target, "attributes", {}).get("obagent.run_id")
        stated["obagent.annotation.id"] = annotation_id
        return self.span("annotation", target, stated, run_id=run_id, scope=SDK_SCOPE)

    def alert(self, caller, severity, text, source="watchdog", **more):
        stated = {"severity": severity, "message": text, "source": source}
        attributes = {f"obagent.alert.{key}": value for key, value in stated.items()}
        return self.placed("alert", caller, attributes, **more)
