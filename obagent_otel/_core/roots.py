"""Opens and closes runs, including those for work that is outside any run."""

from collections.abc import Iterable, Mapping
from typing import Any

from opentelemetry import trace

from obagent_otel._core import endings
from obagent_otel._core.endings import Ending
from obagent_otel._core.fanout import FanoutGroup
from obagent_otel._core.frames import Frame, ModuleFrame, Run
from obagent_otel._core.handoff import Handoff
from obagent_otel._core.labels import Labels
from obagent_otel._core.runtime import runtime
from obagent_otel._core.span_writers import SpanHandle, writer_for
from obagent_otel._core.usage import stated_count
from obagent_otel._core.values import Copier
from obagent_otel._guard import warn_once
from obagent_semconv import attributes as oa

ORPHANS_AGENT = "orphans"


class RootFrame(ModuleFrame):
    """A run's root module. `outer` is the frame of another run that this one is nested in."""

    # An undeclared graph that has finished and is all that the run has done so far.
    sole_graph: ModuleFrame | None = None
    # The status given to `finish`. An exception overrides it.
    stated_status = endings.SUCCESS
    run_handle: Any = None
    # Whether the program opened it, so that `Halted` can be raised when its block ends.
    has_boundary = False
    _labels: Labels | None = None

    def __init__(
        self, agent: str, project: str, outer: Frame | None, *, is_recorded: bool = True
    ) -> None:
        config = runtime.config
        run = Run(config, writer_for(config) if is_recorded else None, project, agent)
        outer = outer if outer is not None and outer.run.is_real else None
        super().__init__(run, outer, "", "workflow")
        run.root = self
        self.name = run.agent
        self.slots: list[dict[str, Any]] = []
        self.attrs.values[oa.RUN_ROOT] = True
        self._begins_trace = False
        if outer is not None:
            run.trace_id = outer.run.trace_id
            self.attrs.values[oa.PARENT_RUN_ID] = outer.run.run_id
            self.attrs.values[oa.PARENT_INST_ID] = outer.module.span_id
            if trial_id := outer.run.attributes.get(oa.TRIAL_ID):
                run.attributes[oa.TRIAL_ID] = trial_id
            outer.module.on_nested_run(self)
        elif (host := trace.get_current_span().get_span_context()).is_valid:
            run.trace_id = trace.format_trace_id(host.trace_id)
            self.remote_parent_id = trace.format_span_id(host.span_id)
        else:
            run.trace_id = runtime.new_id(32)
            self._begins_trace = True
        self._name_run(run.trace_id if self._begins_trace else runtime.new_id(32))

    def _name_run(self, run_id: str) -> None:
        self.run.run_id = self.run.attributes[oa.RUN_ID] = run_id

    def assign_span(self) -> SpanHandle:
        span_handle = super().assign_span()
        if (host_span := span_handle.host_span) is not None:
            # A host's provider chooses the trace id.
            self.run.trace_id = trace.format_trace_id(host_span.get_span_context().trace_id)
        if self._begins_trace:
            self._name_run(self.run.trace_id)
        runtime.open_runs.add(self.run)
        return span_handle

    def label(self, metadata: Mapping[Any, Any], tags: Iterable[object]) -> None:
        if self.run.recording and self.ending is None:
            self._labels = self._labels or Labels(self.attrs)
            self._labels.add(metadata, tags)
            self.touch()

    def set_slots(self, slots: Any) -> None:
        """Keeps the run's own slots, such as its objective, beside any that are declared later."""
        keys = {slot["key"] for slot in slots}
        earlier = [slot for slot in self.slots if slot["key"] not in keys]
        super().set_slots(earlier + slots)
        self.slots = earlier + Copier(lambda messages: messages).copy(slots)

    def conclude(self, ending: Ending) -> None:
        runtime.open_runs.discard(self.run)
        # Innermost first, so that each module still sees its children end.
        for work in reversed(list(self.run.unfinished)):
            work.reap()
        if ending is endings.RETURNED:
            self.ending = ending = Ending(self.stated_status)
        graph = self.sole_graph
        is_alone = graph and graph.fanout and graph.fanout.size == self.next_seq == 1
        if graph and is_alone and ending.status == endings.SUCCESS and not self.has_output:
            self.attrs.take(graph.attrs, oa.OUTPUT)
            self.has_output = True
        self.sole_graph = None
        super().conclude(ending)
        # A run and its root form a cycle, so they would hold the messages until the next
        # collection.
        self.run.histories.forget()


class ContinuedRoot(RootFrame):
    """This process's part of another process's run. It is a root here, and is sent as a module."""

    def __init__(self, agent: str, project: str, outer: Frame | None, handoff: Handoff) -> None:
        # A task that is run at once, in the caller's process, stays under its observers.
        is_within = outer is not None and outer.run.trace_id == handoff.trace_id
        super().__init__(agent, project, outer if is_within else None)
        self._handoff = handoff
        self._begins_trace = False
        self.run.trace_id, self.remote_parent_id = handoff.trace_id, handoff.parent_id
        self.run.attributes |= handoff.attributes
        self.run.run_id = handoff.attributes[oa.RUN_ID]
        self.task_id = self.run.attributes.pop(oa.TASK_ID, "")
        self.attrs.values = {oa.CALLER: handoff.caller_id}
        self.fanout = FanoutGroup()
        self.fanout.seq = handoff.seq

    def parent_span(self) -> SpanHandle:
        handoff = self._handoff
        ids = int(handoff.trace_id, 16), int(handoff.parent_id, 16)
        remote = trace.SpanContext(*ids, True, trace.TraceFlags(handoff.is_sampled))
        return SpanHandle(self, handoff.parent_id, trace.NonRecordingSpan(remote))


def add_tokens(root: ModuleFrame, input_tokens: object, output_tokens: object) -> None:
    """Adds to a run the tokens that were spent outside any recorded model call."""
    values = root.attrs.values
    counts = {oa.USAGE_INPUT_TOKENS: input_tokens, oa.USAGE_OUTPUT_TOKENS: output_tokens}
    with runtime.lock:
        for name, count in counts.items():
            if (tokens := stated_count(count, "account")) is not None:
                values[name] = values.get(name, 0) + tokens


def open_orphan_run() -> RootFrame | None:
    """A run of its own for work that lost its context, if the settings ask for one."""
    if not runtime.config.record_orphans:
        warn_once(
            "obagent: a module or a call ran outside any run while a run was open, and was "
            "not recorded. A plain thread does not inherit the run: start it with observe.spawn or "
            "observe.run_parallel. To record such calls in runs of their own, set record_orphans."
        )
        return None
    root = RootFrame(ORPHANS_AGENT, "", None)
    root.declared = False
    root.start()
    return root
