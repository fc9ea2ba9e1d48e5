"""Records one call that other instrumentation reports, and announces it to the observers."""

from contextlib import nullcontext
from contextvars import copy_context

from obagent_otel._core import endings
from obagent_otel._core.call_frames import ModelFrame
from obagent_otel._core.call_matching import CallMatcher, Requested
from obagent_otel._core.calls import ModelCall, ModelReply, Request, ToolCall, ToolOutput
from obagent_otel._core.context import Parent
from obagent_otel._core.fanout import FanoutGroup
from obagent_otel._core.frames import Frame
from obagent_otel._core.hubs import CallMode, run_unsuspended
from obagent_otel._core.runtime import runtime
from obagent_otel._guard import warn_once
from obagent_otel._integrations.calls import Call
from obagent_otel._integrations.otel import libraries, records
from obagent_otel._integrations.otel.records import SpanInfo


def matcher_of(parent: Parent) -> CallMatcher:
    run = parent.frame.run
    with runtime.lock:
        run.matcher = run.matcher or CallMatcher()
        return run.matcher


class AdoptedCall:
    """It is also a `FrameworkRun`, so that what a tool calls is recorded inside it."""

    def __init__(self, parent: Parent, info: SpanInfo, source: str, *, is_recorded: bool) -> None:
        self.tick = next(runtime.clock)
        self.frame = self._around = parent.frame
        self._source = source
        self._matcher = matcher_of(parent)
        self._is_announced = False
        self._start_ns = 0
        self._requested: Requested | None = None
        request = records.request_of(info)
        if isinstance(request, ToolCall):
            self._requested = self._matcher.take_requested(request)
        # In a copied context, so that it is never the current call. Spans inside it are recognised
        # by their parents, and a span beside it is another call.
        self._call: Call = copy_context().run(
            Call, parent, self._completed(request), is_recorded=is_recorded, is_matched=True
        )

    def started_frame(self) -> Frame:
        return self.frame

    def claim_function(self, name: str) -> bool:
        call = self._call
        is_body = getattr(call.request, "name", None) == name and not call.has_function_started
        call.has_function_started |= is_body
        return is_body

    def _completed(self, request: Request) -> Request:
        """A tool's span often lacks the arguments and the id, which the model's reply has."""
        if not isinstance(request, ToolCall) or self._requested is None:
            return request
        asked = self._requested.call
        arguments = asked.arguments if request.arguments is None else request.arguments
        return ToolCall(request.name, arguments, request.call_id or asked.call_id)

    def start(self, info: SpanInfo, start_ns: int) -> None:
        """Raises if the call must not be made."""
        request = self._call.request
        if (hub := self._around.run.hub) is not None and info.can_stop:
            lacks_messages = isinstance(request, ModelCall) and request.messages is None
            is_innermost = libraries.is_client(self._source)
            if lacks_messages and not is_innermost and libraries.is_any_client_instrumented():
                # The client's own span will follow, with the messages, before the request is sent.
                hub.check(self._around)
            else:
                self._announce()
        self.record_start(start_ns)

    def see_inner(self, info: SpanInfo) -> None:
        """Handles the start of a nested span of the same call. Raises as `start` does."""
        request = records.request_of(info)
        if isinstance(request, ModelCall) and request.messages and request.model:
            self._call.update(request)
        if (hub := self._around.run.hub) is None or not info.can_stop:
            return
        if self._is_announced:
            hub.check(self._around)
        else:
            self._announce()

    def _announce(self) -> None:
        self._is_announced = True
        self._report_missed_tools(self._call.request)
        run_unsuspended(self._call.announce_start(CallMode.BLOCK))

    def record_start(self, start_ns: int, fanout: FanoutGroup | None = None) -> None:
        self._start_ns = start_ns
        if isinstance(request := self._call.request, ModelCall) and not request.model:
            # The first messages fix the module's variant, which must wait for the model and tools.
            self._call.request = request._replace(messages=None)
        self._call.record_start(fanout, start_ns=start_ns)
        self.frame = self._call.frame or self.frame

    def _report_missed_tools(self, request: Request) -> None:
        if isinstance(request, ModelCall) and (hub := self._around.run.hub) is not None:
            for call, result in self._matcher.take_answered(request.messages or ()):
                hub.report_late(self._around, call, ToolOutput(result), endings.RETURNED)

    def record_late(self, info: SpanInfo, start_ns: int, end_ns: int) -> None:
        """For a span that could be recognised as a call only when it ended."""
        self.record_start(start_ns, self._around.run.fanout_for_finished(self._call.request))
        self.end(info, end_ns)

    def end(self, info: SpanInfo, end_ns: int) -> None:
        """Raises no halt, since the instrumentation has yet to clean up. The run stays halted."""
        call, announced = self._call, self._call.request
        request, result = self._completed(records.request_of(info)), records.result_of(info)
        if call.frame is not None:
            call.frame.stated_end_ns = end_ns
            first_chunk_s = getattr(info.reading, "first_chunk_s", None)
            if isinstance(call.frame, ModelFrame) and first_chunk_s is not None:
                call.frame.set_first_chunk(first_chunk_s)
        call.update(request)
        call.record_end(result, info.ending)
        for problem in records.problems_of(info):
            warn_once(f"obagent: a span of {self._source} is incomplete: {problem}.")
        if self._around.run.collects:
            self._matcher.note(request, result, self._source)
        if (hub := self._around.run.hub) is not None:
            self._report_missed_tools(request)
            if not self._is_announced and info.ending is not endings.ABANDONED:
                hub.report_late(self._around, request, result, info.ending, self._start_ns)
            elif self._was_announced_wrongly(announced, request):
                hub.report_miss(self._around, request)
        with hub.suppress_halts() if hub else nullcontext():
            run_unsuspended(call.announce_end(result, info.ending, CallMode.BLOCK))
        if isinstance(result, ModelReply):
            self._matcher.expect(result)

    def _was_announced_wrongly(self, announced: Request, made: Request) -> bool:
        if not (isinstance(announced, ToolCall) and isinstance(made, ToolCall)):
            return False
        was_guessed = self._requested is not None and self._requested.is_guess
        return announced.name != made.name or (
            was_guessed and announced.arguments != made.arguments
        )

    def end_fanout(self) -> None:
        """Makes later calls follow this one in the flow, though its span is still open."""
        if (frame := self._call.frame) is not None and frame.fanout is not None:
            frame.fanout.all_open = False

    def abandon(self) -> None:
        self._call.abandon()
