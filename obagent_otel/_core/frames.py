"""A frame is one module instance, call or note, from its start to its end.

`Frame.start` and `Frame.end` are the only way in and out, whether the frame was declared, captured
or recorded by hand, and whether or not anything is being sent.
"""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from opentelemetry.trace import SpanKind, StatusCode

from obagent_otel._core import endings, process
from obagent_otel._core.endings import Ending
from obagent_otel._core.fanout import FanoutGroup, place
from obagent_otel._core.runs import Run
from obagent_otel._core.span_attributes import SpanAttributes
from obagent_otel._core.span_writers import SCOPE, SpanHandle
from obagent_otel._core.values import text_of
from obagent_otel._guard import guard
from obagent_otel._spans import SpanData, SpanEvent
from obagent_semconv import attributes as oa
from obagent_semconv import otel

if TYPE_CHECKING:
    from obagent_otel._core.modules import ModuleFrame


class Frame:
    """`parent` is the frame it runs inside, and `caller` the module whose flow holds it.

    They differ inside a tool: what a tool calls joins the flow of the tool's module.
    """

    span_kind = SpanKind.INTERNAL

    # Defaults live on the class, which keeps a frame cheap to make.
    span_handle: SpanHandle | None = None
    fanout: FanoutGroup | None = None
    latest_fanout: FanoutGroup | None = None
    position = 0
    branch_key = ""
    remote_parent_id = ""
    ok: bool | None = None
    # Whether `ok` is the author's word, and does not just follow from returning or raising.
    ok_stated = False
    # Whether ending in success means that it worked. A `with` block and a note have to say so.
    ok_on_success = True
    ending: Ending | None = None
    end_ns = 0
    revision = 0
    status_message = ""
    events: tuple[SpanEvent, ...] = ()
    # Ends a captured call whose end LangChain will never report, as after a cancellation.
    reap: Callable[[], None] | None = None
    # A run that was opened for this frame alone, and ends with it.
    own_run: "Frame | None" = None

    def __init__(self, run: Run, parent: "Frame | None", name: str) -> None:
        self.run = run
        self.parent = parent
        self.caller: ModuleFrame | None = parent.module if parent and parent.run is run else None
        self.name = name
        self.task_id: str = self.caller.task_id if self.caller else ""
        self.attrs = SpanAttributes(run)
        self.generation = process.generation
        self.start_ns = time.time_ns()

    @property
    def module(self) -> "ModuleFrame":
        """The module in whose flow the work inside this frame belongs."""
        assert self.caller is not None
        return self.caller

    @property
    def span_id(self) -> str:
        if self.span_handle is None:
            self.span_handle = SpanHandle(self, process.new_id(16))
        return self.span_handle.span_id

    def start(self, fanout: FanoutGroup | None = None) -> None:
        if self.run.writer is not None:
            with guard:
                if self.caller is None or not self.caller.admit(self, fanout):
                    with process.lock:
                        place(self, fanout)
                    self.open_span()
        if self.run.hub is not None:
            self.run.hub.started(self)

    def open_span(self) -> None:
        assert self.run.writer is not None
        self.span_handle = self.run.writer.issue(self)
        self.touch()
        self.run.writer.announce(self.span_handle)

    def touch(self) -> None:
        self.revision = next(process.clock)

    def end(self, ending: Ending = endings.RETURNED) -> None:
        """Only the first call counts."""
        if self.run.hub is not None and self.ending is None:
            ending = self.run.hub.ending(self, ending)
        with process.lock:
            if self.ending is not None:
                return
            # Without the exception, whose traceback would keep the program's variables alive.
            self.ending = Ending(ending.status) if ending.error else ending
            if self.fanout is not None:
                self.fanout.all_open = False
            if self.latest_fanout is not None and not self.latest_fanout.all_open:
                # Nothing can join it any more, and it refers back to this frame.
                self.latest_fanout = None
            if self.caller is not None:
                self.caller.open_children.pop(self, None)
        if self.run.recording and self.generation == process.generation:
            with guard:
                self.conclude(ending)
                self.end_ns = time.time_ns()
                self.dispatch()
        if self.own_run is not None:
            self.own_run.end(ending)

    def state_ok(self, ok: object) -> None:
        """Takes an `ok=` argument. None says nothing."""
        if ok is not None:
            self.ok, self.ok_stated = bool(ok), True

    def conclude(self, ending: Ending) -> None:
        """Records how it ended."""
        if ending.status == endings.SUCCESS and self.ok is None and self.ok_on_success:
            self.ok = True
        if ending.status == endings.FAILED:
            self.ok_stated &= self.ok is False
            self.ok = False
            if ending.error is not None:
                self._record_error(ending.error)

    def _record_error(self, error: BaseException) -> None:
        attrs, kind = self.attrs, type(error).__qualname__
        attrs.values[otel.ERROR_TYPE] = kind
        details = {
            otel.EXCEPTION_TYPE: kind,
            otel.EXCEPTION_MESSAGE: attrs.screen_text(otel.EXCEPTION_MESSAGE, text_of(error)),
            otel.EXCEPTION_STACKTRACE: attrs.screen_text(
                otel.EXCEPTION_STACKTRACE, endings.stack_of(error)
            ),
        }
        message = details[otel.EXCEPTION_MESSAGE]
        self.status_message = f"{kind}: {message}" if message else kind
        kept = {name: value for name, value in details.items() if value is not None}
        self.events = (SpanEvent(otel.EXCEPTION_EVENT, time.time_ns(), kept),)

    def dispatch(self) -> None:
        if self.span_handle is not None and self.run.writer is not None:
            self.run.writer.send(self.span_handle, self.to_span(finished=True))
            self.span_handle.frame = None

    def identity(self) -> dict[str, Any]:
        """The attributes that say what the span is and where it stands. None is content."""
        attributes = self.run.attributes.copy()
        if self.caller is not None:
            attributes[oa.CALLER] = self.caller.span_id
        branch_key = self.branch_key
        if (fanout := self.fanout) is not None and fanout.seq is not None:
            attributes[oa.SEQ] = fanout.seq
            if fanout.id:
                attributes[oa.FANOUT_GROUP] = fanout.id
                branch_key = branch_key or str(self.position)
        if branch_key:
            attributes[oa.BRANCH_KEY] = branch_key
        if self.task_id:
            attributes[oa.TASK_ID] = self.task_id
        return attributes

    def to_span(self, *, finished: bool) -> SpanData:
        """Safe on delivery's thread while the frame is open."""
        assert self.run.writer is not None
        attributes = self.attrs.read(deliver=finished)
        attributes.update(self.identity())
        status = self.ending.status if finished and self.ending else endings.SUCCESS
        if status not in (endings.SUCCESS, endings.FAILED):
            attributes[oa.STATUS] = status
        if self.ok is not None:
            attributes[oa.OK] = self.ok
        failed = status == endings.FAILED
        return SpanData(
            self.run.trace_id,
            self.span_id,
            self.parent.span_id if self.parent else self.remote_parent_id,
            self.name,
            self.start_ns,
            max(self.end_ns, self.start_ns),
            attributes,
            self.run.writer.resource,
            SCOPE,
            self.span_kind,
            StatusCode.ERROR if failed else StatusCode.UNSET,
            self.status_message if failed else "",
            self.events,
        )
