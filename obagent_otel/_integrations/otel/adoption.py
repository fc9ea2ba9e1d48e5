"""Adopts the model and tool spans that other instrumentation starts inside a run.

A processor's `on_start` runs in the caller's context, before the call is made. So it can find the
open module, and a halt that it raises stops the call.
"""

import atexit
import weakref
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from obagent_otel._compat.otel import set_last_attribute
from obagent_otel._core import context, endings
from obagent_otel._core.calls import ModelCall, Retrieval, ToolCall
from obagent_otel._core.context import Parent
from obagent_otel._core.messages import tool_calls_of
from obagent_otel._core.runtime import runtime
from obagent_otel._core.span_writers import SCOPE
from obagent_otel._guard import guard, warn_once
from obagent_otel._integrations import tools
from obagent_otel._integrations.calls import current_call, find_parent
from obagent_otel._integrations.otel import libraries, records
from obagent_otel._integrations.otel.adopted_calls import AdoptedCall, matcher_of
from obagent_otel._integrations.otel.records import SpanInfo
from obagent_semconv import attributes as oa

_HAS_ON_ENDING = hasattr(SpanProcessor, "_on_ending")

# By span id.
_open: dict[int, "WatchedSpan"] = {}


class Adopter(SpanProcessor):
    """Safe to add to a provider twice. `is_own_provider` marks ours, which exports nothing."""

    def __init__(self, *, is_own_provider: bool = False) -> None:
        self._is_own_provider = is_own_provider

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        watched = None
        with guard:
            watched = self._watch(span)
        if watched is None:
            return
        try:
            watched.start()
        except Exception as error:
            # A halt with no run to end. OpenTelemetry would swallow it, and the call be made.
            watched.continue_after(error)
        except BaseException:
            watched.refuse(span)
            raise

    def _watch(self, span: Span) -> "WatchedSpan | None":
        config, scope = runtime.config, span.instrumentation_scope
        if not config.adopt_spans or _id_of(span) in _open or (scope and scope.name == SCOPE.name):
            return None
        above = _open.get(span.parent.span_id) if span.parent else None
        # Some frameworks take OpenTelemetry's context to their threads, and no other.
        parent = context.locate() or (above.parent_for_children() if above else None)
        may_be_lost = runtime.open_runs or config.observers or self._is_own_provider
        if not (parent or may_be_lost) or oa.MODULE_KEY in (span.attributes or ()):
            return None
        info = records.read(span)
        if parent is None and info.operation and current_call() is None:
            parent = find_parent()
            if (
                parent is None
                and self._is_own_provider
                and config.enabled
                and not runtime.open_runs
            ):
                warn_once(
                    "obagent: a model or tool was called outside any run, so it was not recorded. "
                    'Put the work inside `with observe.run(agent="...")`.'
                )
        if parent is None or not (parent.frame.run.captures or parent.frame.run.hub):
            return None
        return WatchedSpan(span, info, parent, above)

    def _on_ending(self, span: Span) -> None:
        with guard:
            if (watched := _open.get(_id_of(span))) is not None:
                watched.mark_again(span)

    def on_end(self, span: ReadableSpan) -> None:
        with guard:
            if (watched := _open.pop(_id_of(span), None)) is not None:
                if not _HAS_ON_ENDING:
                    watched.mark_again(span)
                watched.end(records.read(span), span.end_time or 0)


class WatchedSpan:
    """A span that started inside a run. Several nested ones may be a single model call."""

    # Held by the outermost of those spans, until the call ends.
    call: AdoptedCall | None = None
    # The neighbouring spans of the same call.
    outer: "WatchedSpan | None" = None
    inner: "WatchedSpan | None" = None
    # Whether the call is recorded from elsewhere: another adapter, or a span inside or around.
    is_duplicate = False
    has_model_inside = False
    is_marked = False
    end_ns = 0

    def __init__(
        self, span: Span, info: SpanInfo, parent: Parent, above: "WatchedSpan | None"
    ) -> None:
        self.info, self.parent, self.above = info, parent, above
        self._id = span_id = _id_of(span)
        self._start_ns = span.start_time or 0
        self._source = span.instrumentation_scope.name if span.instrumentation_scope else ""
        self._is_stream = "stream" in span.name and not libraries.is_client(self._source)
        # Weak, so that a span which its program drops, as with a stream, still ends its call.
        self._span = weakref.ref(span, lambda _: _drop(span_id))
        self._made_inside = (running_call := current_call()) and running_call.request
        if running_call and isinstance(running_call.request, Retrieval) and running_call.frame:
            # LangChain does not make a retriever current, and this embedding belongs inside it.
            self.parent = Parent(running_call.frame)
        self.tool: WatchedSpan | None = above.tool if above else None
        run = parent.frame.run
        matcher_of(parent)
        self._is_recorded = run.recording and run.captures
        # With a `tracer_provider` the span is already in the run's trace, and a copy would count
        # twice at that provider's other exporters. It is copied only if it must be redacted.
        provider, config = run.config.tracer_provider, run.config
        self._is_in_trace = (
            getattr(provider, "resource", None) is span.resource
            and config.capture_content
            and config.mask is None
        )
        self.is_duplicate = self._is_reported_elsewhere(info)
        if info.is_of_framework:
            self._mark(span, info)
        _open[span_id] = self

    def parent_for_children(self) -> Parent:
        call = self.tool.call if self.tool else None
        return Parent(call.frame if call else self.parent.frame)

    def _is_reported_elsewhere(self, info: SpanInfo) -> bool:
        if "langchain" in self._source:
            return True
        if info.is_model:
            is_chat = info.operation != records.EMBEDDINGS
            return is_chat and isinstance(self._made_inside, ModelCall)
        name = getattr(info.reading, "name", None) if info.operation else None
        if isinstance(self._made_inside, ToolCall) and self._made_inside.name == name:
            return True
        above = self.above
        if above is None or above.tool is not above or above._source == self._source:
            return False
        return getattr(above.info.reading, "name", "") == name

    def _waits_for_function(self, info: SpanInfo) -> bool:
        request = records.request_of(info) if info.operation == "execute_tool" else None
        return isinstance(request, ToolCall) and request.name in tools.declared_names

    def _mark(self, span: ReadableSpan, info: SpanInfo) -> None:
        """Marks the host's span, so that our server neither counts it nor keeps its content."""
        is_twice = self.is_duplicate or self._waits_for_function(info)
        if self._is_recorded and (is_twice or not self._is_in_trace):
            self.is_marked = True
            set_last_attribute(span, oa.ADOPTED, True)

    def mark_again(self, span: ReadableSpan) -> None:
        """Marks it at its end: a full span drops attributes, and some are recognisable only now."""
        if self.is_marked:
            set_last_attribute(span, oa.ADOPTED, True)
        elif not self.info.operation and (info := records.read(span)).is_of_framework:
            self._mark(span, info)

    def start(self) -> None:
        """Raises if the call must not be made."""
        info = self.info
        if not info.operation or self.is_duplicate:
            return
        if not info.is_model:
            self.tool = self
            if self._waits_for_function(info):
                # The function may turn out to be another of that name.
                if (hub := self.parent.frame.run.hub) is not None and info.can_stop:
                    hub.check(self.parent.frame)
                return
        elif (around := self._model_around() or self._lazy_stream()) and (
            call := around.join_inner(self)
        ):
            call.see_inner(info)
            return
        self._hold(call := self._new_call(info))
        call.start(info, self._start_ns)

    def _hold(self, call: AdoptedCall) -> None:
        self.call = call
        if self.info.is_model:
            matcher_of(self.parent).open_replies[self._end_if_tool_requested] = None

    def _release(self) -> AdoptedCall | None:
        """Only one of several threads gets the call."""
        with runtime.lock:
            call, self.call, self.is_duplicate = self.call, None, True
            matcher_of(self.parent).open_replies.pop(self._end_if_tool_requested, None)
        return call

    def _new_call(self, info: SpanInfo) -> AdoptedCall:
        is_recorded = self.is_marked or (self._is_recorded and not self._is_in_trace)
        return AdoptedCall(self.parent, info, self._source, is_recorded=is_recorded)

    def continue_after(self, error: Exception) -> None:
        hub = self.parent.frame.run.hub
        with guard:
            if hub is None:
                raise error
            with hub.suppress_halts():
                raise error
            warn_once(
                "obagent: an observer halted a call that other instrumentation records, and it was "
                "made all the same. Such a call can be stopped only inside an open `observe.run`."
            )
            if self.call is not None:
                self.call.record_start(self._start_ns)

    def refuse(self, span: Span) -> None:
        """Ends a halted call's span, which its instrumentation never receives."""
        _open.pop(self._id, None)
        if (holder := self._holder()) is not None:
            holder.drop()
        span.set_status(trace.StatusCode.ERROR, "obagent stopped this call before it was made")
        span.end()

    def _model_around(self) -> "WatchedSpan | None":
        above = self.above
        while above is not None and above.tool is not above:
            above.has_model_inside |= self.info.is_model
            if above.info.is_model:
                return above
            above = above.above
        return None

    def _lazy_stream(self) -> "WatchedSpan | None":
        """A framework's stream sends its request when it is first read, outside its own span."""
        waiting = [
            other
            for other in list(_open.values())
            if other._is_stream and other.call and not other.inner and other.info.is_model
            if other._source != self._source and other.parent.frame.run is self.parent.frame.run
        ]
        return max(waiting, key=lambda other: other.above is self.above, default=None)

    def _holder(self) -> "WatchedSpan | None":
        found: WatchedSpan | None = self
        while found is not None and found.call is None:
            found = found.outer
        return found

    def join_inner(self, inner: "WatchedSpan") -> AdoptedCall | None:
        """The call that a model span inside this one is part of, or None if it is another."""
        if (holder := self._holder()) is None:
            return None
        if (first := self.inner) is None or first.info.ending.status == endings.FAILED:
            self.inner, inner.outer, inner.is_duplicate = inner, self, True
            return holder.call
        # This span encloses several calls, and its usage may be their sum.
        holder._hand_over(first)
        return None

    def _hand_over(self, inner: "WatchedSpan") -> None:
        inner.outer = None
        if (call := self._release()) is not None:
            inner._hold(call)
            if inner.end_ns:
                inner._end_call(inner.end_ns)

    def _end_if_tool_requested(self, tool_name: str) -> None:
        replies = getattr(self._combined_info().reading, "replies", ())
        if any(call["name"] == tool_name for reply in replies for call in tool_calls_of(reply)):
            self._end_call(0)
        elif (call := self.call) is not None:
            call.end_fanout()

    def end(self, info: SpanInfo, end_ns: int) -> None:
        self.end_ns = end_ns
        if info.operation:
            self.info = info
        else:
            self.info = self.info._replace(ending=info.ending)
        if self.call is not None:
            inner, reading = self.inner, info.reading
            is_answered = info.ending is not endings.RETURNED or getattr(reading, "replies", False)
            if inner is not None and not inner.end_ns and not is_answered:
                # It has only opened a stream.
                self._hand_over(inner)
            else:
                self._end_call(end_ns)
        elif info.operation and not (self.is_duplicate or self._is_reported_elsewhere(info)):
            self._end_late(info)

    def _end_call(self, end_ns: int) -> None:
        if (call := self._release()) is not None:
            call.end(self._combined_info(), end_ns)

    def _combined_info(self) -> SpanInfo:
        infos: list[SpanInfo] = []
        watched: WatchedSpan | None = self
        while watched is not None:
            span = None if watched.end_ns else watched._span()
            info = watched.info if span is None else records.read(span)
            infos.insert(0, info if info.operation else watched.info)
            watched = watched.inner
        return records.combined(infos) if self.info.is_model else infos[0]

    def _end_late(self, info: SpanInfo) -> None:
        if info.is_model and (self.has_model_inside or self._joins_model_around()):
            return
        records_of_call = records.request_of(info), records.result_of(info)
        if not matcher_of(self.parent).take_duplicate(
            *records_of_call, self._source, self._start_ns
        ):
            self._new_call(info).record_late(info, self._start_ns, self.end_ns)

    def _joins_model_around(self) -> bool:
        around = self._model_around()
        return around is not None and around.join_inner(self) is not None

    def drop(self) -> None:
        self.end_ns = self.end_ns or self._start_ns
        if (call := self._release()) is not None:
            call.abandon()


def _id_of(span: ReadableSpan) -> int:
    return span.context.span_id if span.context else 0


def _drop(span_id: int) -> None:
    with guard:
        if (watched := _open.pop(span_id, None)) is not None:
            watched.drop()


def _current_tool() -> Any:
    if not _open:
        return None
    watched = _open.get(trace.get_current_span().get_span_context().span_id)
    return watched and watched.tool and watched.tool.call


def _drop_all() -> None:
    for span_id in list(_open):
        _drop(span_id)


context.framework_runs.append(_current_tool)
runtime.on_fork(_open.clear)
atexit.register(_drop_all)
