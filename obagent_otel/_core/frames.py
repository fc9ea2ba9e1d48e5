"""A frame is one module instance, call or note, from its start to its end.

Every frame goes through `Frame.start` and `Frame.end`, whether it was declared, captured or
recorded manually, and whether or not anything is exported.
"""

import time
from collections.abc import Callable
from typing import Any

from opentelemetry.trace import SpanKind, StatusCode

from obagent_otel._core import endings, structures
from obagent_otel._core.endings import Ending
from obagent_otel._core.fanout import FanoutGroup
from obagent_otel._core.runs import BaseRun
from obagent_otel._core.runtime import runtime
from obagent_otel._core.span_attributes import SpanAttributes
from obagent_otel._core.span_writers import SCOPE, SpanHandle
from obagent_otel._core.values import text_of
from obagent_otel._guard import guard
from obagent_otel._spans import SpanData, SpanEvent
from obagent_semconv import attributes as oa
from obagent_semconv import otel
from obagent_semconv.text import storable

KINDS = tuple(oa.MEMBERS[oa.KIND])
# Set on a decorated function, so that a graph's structure can name the module of its node.
KEY_ATTRIBUTE = "_obagent_module_key"


class Run(BaseRun):
    root: "ModuleFrame"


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
    # Whether the program passed `ok`, as against its following from a return or an exception.
    ok_stated = False
    # Whether ending in success sets `ok`. A `with` block and a note must set it themselves.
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
        self.generation = runtime.generation
        self.start_ns = time.time_ns()

    @property
    def module(self) -> "ModuleFrame":
        """The module in whose flow the work inside this frame belongs."""
        assert self.caller is not None
        return self.caller

    @property
    def span_id(self) -> str:
        if self.span_handle is None:
            self.span_handle = SpanHandle(self, runtime.new_id(16))
        return self.span_handle.span_id

    def start(self, fanout: FanoutGroup | None = None) -> None:
        if self.run.writer is not None:
            with guard:
                if self.caller is None or not self.caller.merge_child(self, fanout):
                    with runtime.lock:
                        self._place(fanout)
                    self.open_span()
        if self.run.hub is not None:
            self.run.hub.started(self)

    def _place(self, fanout: FanoutGroup | None) -> None:
        """Takes the next `seq` in the caller's flow, or joins a group. Call it under the lock."""
        caller, parent = self.caller, self.parent
        if caller is None or parent is None:
            return
        if fanout is None or fanout.caller not in (None, caller):
            latest = parent.latest_fanout
            joins = latest is not None and latest.all_open and not latest.known
            fanout = latest if latest and joins else FanoutGroup()
        if fanout.caller is None:
            fanout.caller = caller
            # Forked processes cannot share a counter, so their frames are ordered by start time.
            if caller.generation == runtime.generation:
                fanout.seq = caller.next_seq
                caller.next_seq += 1
        elif not fanout.id:
            fanout.id = runtime.new_id(12)
            for sibling in caller.open_children:
                if sibling.fanout is fanout:
                    sibling.touch()
        parent.latest_fanout = self.fanout = fanout
        self.position = fanout.size
        fanout.size += 1
        caller.open_children[self] = None

    def assign_span(self) -> SpanHandle:
        assert self.run.writer is not None
        self.span_handle = self.run.writer.new_span(self, self.parent_span())
        return self.span_handle

    def parent_span(self) -> SpanHandle | None:
        return self.parent.span_handle if self.parent else None

    def open_span(self) -> None:
        assert self.run.writer is not None
        span_handle = self.assign_span()
        self.touch()
        self.run.writer.update_open(span_handle)

    def touch(self) -> None:
        self.revision = next(runtime.clock)

    def end(self, ending: Ending = endings.RETURNED) -> None:
        """Only the first call counts."""
        if self.run.hub is not None and self.ending is None:
            ending = self.run.hub.ending(self, ending)
        with runtime.lock:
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
        if self.run.recording and self.generation == runtime.generation:
            with guard:
                self.conclude(ending)
                self.end_ns = time.time_ns()
                self.dispatch()
        if self.own_run is not None:
            self.own_run.end(ending)

    def state_ok(self, ok: object) -> None:
        """Takes an `ok=` argument. None changes nothing."""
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
            otel.EXCEPTION_MESSAGE: attrs.redact_text(otel.EXCEPTION_MESSAGE, text_of(error)),
            otel.EXCEPTION_STACKTRACE: attrs.redact_text(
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
        """The attributes that identify the span and its position. They hold no content."""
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
        """Safe to call from the export thread while the frame is open."""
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


class ModuleFrame(Frame):
    """A module instance: its input, structure, flow and output."""

    title = ""
    summary = ""
    graph_node = ""
    variant = ""
    next_seq = 0
    has_output = False
    # The user's own object, for `out`.
    output: Any = None
    handle: Any = None
    prompt: Callable[[], str] | None = None
    version: structures.Version | None = None
    # The declared module that shares this node's span, as long as it is the node's only work.
    body: "ModuleFrame | None" = None
    # Whether this module may become the body of the graph node around it.
    may_be_body = False
    # Whether its output is what a decorated function returned.
    is_function = False
    # Graph invocations whose nodes are in this module's own flow.
    open_graphs = 0
    # Whether the state that such a graph starts and ends with is this module's input and output.
    mirrors_graph = False
    # The observers of this module and all beneath it.
    scoped_stream: Any = None
    # Whether it ends with a stream that it returned, instead of with its block or function.
    is_streaming = False
    # Whether observers get no events for its start and end.
    is_quiet = False

    def __init__(
        self, run: Run, parent: Frame | None, key: str, kind: str, *, declared: bool = True
    ) -> None:
        super().__init__(run, parent, key)
        self.kind = kind
        self.declared = declared
        self.open_children: dict[Frame, None] = {}
        # As the program gave it, for `call` and `react`.
        self.declaration: dict[str, Any] = {}
        self.structure: dict[str, Any] = {}
        self.display: dict[str, Any] = {}
        # The pending interrupts of the graphs below, by thread id.
        self.pauses: dict[str, Any] = {}
        self.rename(key)

    @property
    def module(self) -> "ModuleFrame":
        return self

    def rename(self, local: str) -> None:
        self.module_key = self.run.qualify(storable(local)) if local else self.run.key
        # What the keys of captured modules inside this one begin with.
        self.namespace = self.module_key

    def declare(self, declaration: dict[str, Any]) -> None:
        """Adds to the structure. An empty declaration still gives the module a version."""
        self.declaration.update(declaration)
        # Capture names a graph's nodes by the structure, also when it only serves observers.
        if self.run.recording or self.run.captures:
            with guard:
                structures.describe(self, declaration)
                earlier, self.version = self.version, structures.version_of(self)
                if earlier is not None and earlier.fingerprint != self.version.fingerprint:
                    structures.note_extended(earlier)
                self.touch()

    def set_slots(self, slots: Any) -> None:
        with_last = self.declared or self.caller is None
        # Every node of a loop is handed the whole history, and few of them read it.
        self.attrs.put(oa.SLOTS, slots, with_last=with_last, check_tail_only=self.is_plain_node)
        self.touch()

    def set_output(self, output: Any) -> None:
        self.output, self.has_output = output, True
        if self.run.recording:
            with guard:
                # An undeclared graph's result may become the run's.
                with_last = self.declared or self.caller in (None, self.run.root)
                self.attrs.put(oa.OUTPUT, output, with_last=with_last and not self.is_plain_node)
                self.touch()

    @property
    def is_plain_node(self) -> bool:
        return bool(self.graph_node) and not self.declared

    def merge_child(self, child: Frame, fanout: FanoutGroup | None) -> bool:
        """Called before a child starts. True if the child takes over this module's span."""
        return False

    def on_nested_run(self, root: "ModuleFrame") -> None:
        """Called when a run is opened inside this module. That run is not part of the flow."""

    @property
    def _merged_node(self) -> "ModuleFrame | None":
        return self.caller if self.caller is not None and self.caller.body is self else None

    def conclude(self, ending: Ending) -> None:
        for child in list(self.open_children):
            if (reap := child.reap) is not None:
                reap()
        # A consumer often stops reading a stream as soon as it has seen the interrupt.
        has_returned = ending.status == endings.SUCCESS and ending.error is None
        if self.pauses and (has_returned or isinstance(ending.error, GeneratorExit)):
            ending = Ending(endings.PAUSED, output=next(reversed(self.pauses.values())))
            self.ending = Ending(endings.PAUSED)
        if self.version is not None and self.version.fingerprint:
            if ending.status == endings.SUCCESS:
                structures.note_completed(self.version)
            elif self.caller and not structures.is_complete(self.version, self.structure):
                self.version = None
        super().conclude(ending)
        if not self.has_output:
            if ending.output is not None:
                self.set_output(ending.output)
            elif ending.status == endings.FAILED and ending.error is not None:
                self.set_output({"error": endings.describe(ending.error)})

    def dispatch(self) -> None:
        with runtime.lock:
            if self._merged_node is not None:
                return
        super().dispatch()

    def identity(self) -> dict[str, Any]:
        node = self._merged_node
        attributes = Frame.identity(node or self)
        if node is not None:
            own = {oa.TASK_ID: self.task_id, oa.BRANCH_KEY: self.branch_key}
            attributes.update({name: value for name, value in own.items() if value})
        attributes[oa.MODULE_KEY] = self.module_key
        attributes[oa.KIND] = self.kind
        attributes[oa.TITLE] = self.title or self.name
        attributes[oa.DECLARED] = self.declared
        if graph_node := (node or self).graph_node:
            attributes[oa.GRAPH_NODE] = graph_node
        if self.summary:
            attributes[oa.SUMMARY] = self.summary
        if self.variant:
            attributes[oa.VARIANT] = self.variant
        return attributes

    def to_span(self, *, finished: bool) -> SpanData:
        span = super().to_span(finished=finished)
        if (node := self._merged_node) is not None and node.parent is not None:
            span.parent_id = node.parent.span_id
        if self.ok is not None:
            span.attributes[oa.OK_STATED] = self.ok_stated
        if self.version is not None:
            self.version.write(span.attributes, self.run, deliver=finished)
        return span
