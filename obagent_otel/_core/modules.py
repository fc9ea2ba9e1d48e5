"""The frame of a module instance: its input, structure, flow and output."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from obagent_otel._core import endings, process, structures
from obagent_otel._core.endings import Ending
from obagent_otel._core.fanout import FanoutGroup
from obagent_otel._core.frames import Frame
from obagent_otel._core.runs import Run
from obagent_otel._guard import guard
from obagent_otel._spans import SpanData
from obagent_semconv import attributes as oa
from obagent_semconv.text import storable

if TYPE_CHECKING:
    from obagent_otel._observers.scopes import ScopedStream

KINDS = tuple(oa.MEMBERS[oa.KIND])
# Set on a decorated function, so that a graph's structure can name the module of its node.
KEY_ATTRIBUTE = "_obagent_module_key"


class ModuleFrame(Frame):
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
    # A declared module that has taken this one's span, for as long as it is all that happened here.
    body: "ModuleFrame | None" = None
    # Whether this module may become the body of the graph node around it.
    may_be_body = False
    # Whether its output is what a decorated function returned.
    is_function = False
    # Set on a graph node once its own function has returned, and its router may be running.
    is_past_body = False
    # Graph invocations whose nodes are in this module's own flow.
    open_graphs = 0
    # Whether the state that such a graph starts and ends with is this module's input and output.
    mirrors_graph = False
    # The observers of this module and all beneath it.
    scoped_stream: "ScopedStream | None" = None
    # Whether observers hear nothing of its start and end.
    is_quiet = False

    def __init__(
        self, run: Run, parent: Frame | None, key: str, kind: str, *, declared: bool = True
    ) -> None:
        super().__init__(run, parent, key)
        self.kind = kind
        self.declared = declared
        self.open_children: dict[Frame, None] = {}
        # As the author gave it, for `call` and `react`.
        self.declaration: dict[str, Any] = {}
        self.structure: dict[str, Any] = {}
        self.display: dict[str, Any] = {}
        # What the graphs below wait for, by their thread.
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
        self.attrs.put(oa.SLOTS, slots, with_last=with_last, at_a_glance=self.is_plain_node)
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

    def admit(self, child: Frame, fanout: FanoutGroup | None) -> bool:
        """Makes room for a child, and says whether the child has taken this module's place."""
        if not self.is_plain_node:
            return False
        with process.lock:
            if self.body is not None:
                self._release_body()
                return False
            if not (isinstance(child, ModuleFrame) and child.may_be_body and fanout is None):
                return False
            is_late = self.next_seq or self.is_past_body or self.ending
            if is_late or self.generation != process.generation:
                return False
            assert self.span_handle is not None
            assert self.run.writer is not None
            self.body = child
            # The place that the child would have, and gets if it turns out not to be alone.
            self.next_seq = 1
            self.latest_fanout = child.fanout = FanoutGroup()
            child.fanout.caller, child.fanout.seq, child.fanout.size = self, 0, 1
            self.open_children[child] = None
            child.span_handle = self.span_handle
            self.span_handle.frame = child
            child.touch()
        if self.span_handle.host_span is not None:
            self.run.writer.announce(self.span_handle)
        return True

    def nest(self, root: "ModuleFrame") -> None:
        """Hears of a run that is opened inside this module. It is no part of the flow."""

    def check_body(self, *updates: Any) -> None:
        """A function is all of this node only if the node hands on its result as it is."""
        with process.lock:
            body = self.body
            if body and body.is_function and not any(_holds(one, body.output) for one in updates):
                self._release_body()

    def _release_body(self) -> None:
        """The body was not the whole of this node, which therefore needs a span of its own."""
        body, self.body = self.body, None
        assert body is not None
        assert self.caller is not None
        if self.module_key == body.module_key:
            own = f"{self.caller.namespace}.{self.graph_node}"
            self.rename(f"{own}.node" if own == body.module_key else own)
        self.open_span()
        body.touch()
        if body.end_ns:
            body.dispatch()

    @property
    def _host(self) -> "ModuleFrame | None":
        return self.caller if self.caller is not None and self.caller.body is self else None

    def conclude(self, ending: Ending) -> None:
        for child in list(self.open_children):
            if (reap := child.reap) is not None:
                reap()
        # A consumer often leaves a stream as soon as it has seen the question.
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
        with process.lock:
            if self._host is not None or self.span_handle is None:
                return
            sent = self
            if (body := self.body) is not None:
                assert self.ending is not None
                if body.ending and body.end_ns and body.ending.status == self.ending.status:
                    sent = body
                    body.start_ns, body.end_ns = self.start_ns, self.end_ns
                    body.fill_from(self)
                else:
                    self._release_body()
        Frame.dispatch(sent)
        if sent is not self:
            # Whatever starts here later, in a task left running, must not send the span again.
            self.body = None

    def fill_from(self, node: "ModuleFrame") -> None:
        """Takes the node's state and update, where this module declared none of its own."""
        if oa.SLOTS not in self.attrs.values and oa.SLOTS not in self.attrs.masked:
            self.attrs.take(node.attrs, oa.SLOTS)
        if not self.has_output:
            self.attrs.take(node.attrs, oa.OUTPUT)

    def identity(self) -> dict[str, Any]:
        host = self._host
        attributes = Frame.identity(host or self)
        if host is not None:
            own = {oa.TASK_ID: self.task_id, oa.BRANCH_KEY: self.branch_key}
            attributes.update({name: value for name, value in own.items() if value})
        attributes[oa.MODULE_KEY] = self.module_key
        attributes[oa.KIND] = self.kind
        attributes[oa.TITLE] = self.title or self.name
        attributes[oa.DECLARED] = self.declared
        if graph_node := (host or self).graph_node:
            attributes[oa.GRAPH_NODE] = graph_node
        if self.summary:
            attributes[oa.SUMMARY] = self.summary
        if self.variant:
            attributes[oa.VARIANT] = self.variant
        return attributes

    def to_span(self, *, finished: bool) -> SpanData:
        span = super().to_span(finished=finished)
        if (host := self._host) is not None and host.parent is not None:
            span.parent_id = host.parent.span_id
        if self.ok is not None:
            span.attributes[oa.OK_STATED] = self.ok_stated
        if self.version is not None:
            self.version.write(span.attributes, self.run, deliver=finished)
        return span


def _holds(update: Any, result: Any) -> bool:
    values = update.values() if isinstance(update, dict) else ()
    items = (item for value in values if isinstance(value, list) for item in value)
    return any(found is result for found in (update, *values, *items))
