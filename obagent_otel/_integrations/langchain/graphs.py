"""Records graphs and their nodes as modules. Other chains are not recorded."""

from collections.abc import Callable, Mapping
from typing import Any

from langchain_core.messages import convert_to_messages

from obagent_otel._compat.pregel import Execution, trace_policy_of
from obagent_otel._core import endings
from obagent_otel._core.calls import ToolCall, ToolOutput
from obagent_otel._core.frames import ModuleFrame
from obagent_otel._core.nodes import NodeFrame
from obagent_otel._core.roots import RootFrame
from obagent_otel._core.runtime import runtime
from obagent_otel._core.values import fields_of, loaded_class, text_of
from obagent_otel._guard import guard
from obagent_otel._integrations import manual
from obagent_otel._integrations.langchain.invocations import Invocation, is_agent
from obagent_otel._integrations.langchain.topology import START_KEY, runnable_of, topology_of
from obagent_otel._integrations.langchain.tracked_runs import TrackedRun
from obagent_semconv import attributes as oa

_UNNAMED_GRAPH = "LangGraph"
_MIDDLEWARE_HOOKS = (".before_agent", ".before_model", ".after_model", ".after_agent")
_AGENT_NODE_KINDS = {"model": "llm", "agent": "llm"}


def chain_started(tracked: TrackedRun, inputs: Any, details: dict[str, Any]) -> None:
    name, metadata = details.get("name") or "", details.get("metadata") or {}
    namespace = metadata.get("langgraph_checkpoint_ns", "")
    is_new_task = namespace != tracked.task_namespace
    tracked.task_namespace = namespace
    is_node = is_new_task and name == metadata.get("langgraph_node")
    # What a graph starts directly is a task, so there is no need to look for another graph.
    is_task = is_node and tracked.outer is not None and tracked.outer.invocation is not None
    tags = details.get("tags") or []
    if not is_task and (execution := Execution.above()):
        _graph_started(tracked, execution, name, inputs, metadata)
    elif is_node:
        _node_started(tracked, name, inputs, tags, metadata)
    elif isinstance(node := tracked.frame.module, NodeFrame) and _is_later_step(
        tracked.outer, tags
    ):
        node.is_past_body = True


def _is_later_step(outer: TrackedRun | None, tags: list[str]) -> bool:
    """A node runs as a sequence, whose first step is its function and whose last its router."""
    if outer is None or not outer.owns_frame:
        return False
    return any(tag.startswith("seq:step:") and tag != "seq:step:1" for tag in tags)


def _graph_started(
    tracked: TrackedRun, execution: Execution, name: str, inputs: Any, metadata: dict[str, Any]
) -> None:
    graph, run, around = execution.graph, tracked.frame.run, tracked.frame.module
    thread_id = text_of(metadata.get("thread_id") or "")
    run.join_session(thread_id)
    slots = [_with_messages_converted(graph, slot) for slot in _slots_of(inputs)]
    is_resumed = isinstance(inputs, loaded_class("langgraph.types", "Command"))
    if is_resumed and not tracked.task_namespace:
        run.root.set_slots([slot for slot in slots if slot["key"] == "resume"])
    if tracked.frame is around and _is_same_as_module(graph, around, tracked.outer):
        module = around
        if module.mirrors_graph:
            module.set_slots(slots)
    else:
        is_named = graph.name != _UNNAMED_GRAPH
        local = graph.name if is_named else "graph"
        key = f"{around.namespace}.{local}"
        module = ModuleFrame(run, tracked.frame, key, "workflow", declared=False)
        module.name = local if name == _UNNAMED_GRAPH else name
        if not is_named:
            module.namespace = around.namespace
        module.set_slots(slots)
    if not module.declared and module is not run.root:
        module.kind = "agent" if is_agent(graph) else "workflow"
    if "graph" not in module.structure:
        module.declare({"observed_graph": topology_of(graph)})
    tracked.invocation = Invocation(execution, module, thread_id)
    if module is not around:
        tracked.start(module)


def _is_same_as_module(graph: Any, module: ModuleFrame, outer: TrackedRun | None) -> bool:
    """Whether the module around a graph already represents it, so that they share one module."""
    if module.open_graphs:
        return False
    if module.is_plain_node:
        parent = _invocation_around(outer)
        runnable = parent and runnable_of(parent.execution.graph, module.graph_node)
        return runnable is not None and getattr(runnable, "nodes", None) is graph.nodes
    if isinstance(declared := module.structure.get("graph"), dict):
        keys = {node.get("key") for node in declared.get("nodes", ()) if isinstance(node, dict)}
        return set(graph.nodes) - {START_KEY} <= keys
    return module.kind == "agent" and graph.name == _UNNAMED_GRAPH and is_agent(graph)


def _invocation_around(tracked: TrackedRun | None) -> Invocation | None:
    while tracked is not None and tracked.invocation is None:
        tracked = tracked.outer
    return tracked.invocation if tracked else None


def _node_started(
    tracked: TrackedRun, name: str, inputs: Any, tags: list[str], metadata: dict[str, Any]
) -> None:
    invocation = tracked.outer.invocation if tracked.outer else None
    run, around = tracked.frame.run, tracked.frame.module
    if name == START_KEY or _is_left_out(run.config, invocation, name, tags):
        return
    kind = _AGENT_NODE_KINDS.get(name, "code") if invocation and invocation.is_agent else "code"
    frame = NodeFrame(run, tracked.frame, _node_key(around, name), kind, declared=False)
    frame.name = frame.graph_node = name
    frame.title = around.display.get("node_titles", {}).get(name, "")
    tracked.trace_policy = policy = (
        trace_policy_of(invocation.execution.graph, name) if invocation else None
    )
    traced = inputs if policy is None else _as_traced(policy.process_inputs, inputs)
    frame.set_slots(_slots_of(traced))
    if traced is not inputs:
        frame.attrs.masked.add(oa.SLOTS)

    def start() -> None:
        tracked.start(frame, invocation.place(frame, metadata) if invocation else None)

    if name.endswith(_MIDDLEWARE_HOOKS):
        tracked.deferred_start = start
        # It starts under the lock, where no observer may run.
        frame.is_quiet = True
    else:
        start()


def _as_traced(process: Callable[[Any], Any] | None, value: Any) -> Any:
    try:
        return value if process is None else process(value)
    except Exception:
        # LangGraph has called it too, and logged the error.
        return None


def _node_key(around: ModuleFrame, name: str) -> str:
    """The key that the declared graph gives the node, or else its name behind its module's."""
    declared = around.structure.get("graph")
    for node in declared.get("nodes", ()) if isinstance(declared, dict) else ():
        if isinstance(node, dict) and node.get("key") == name:
            key = node.get("module_key")
            if isinstance(key, str) and key and not key.startswith("."):
                return key
    return f"{around.namespace}.{name}"


def _is_left_out(config: Any, invocation: Invocation | None, name: str, tags: list[str]) -> bool:
    if name in config.exclude_nodes:
        return True
    found = (*tags, *invocation.tags_of(name)) if invocation else tags
    return "langsmith:hidden" in found or not set(config.exclude_tags).isdisjoint(found)


def _slots_of(state: Any) -> list[dict[str, Any]]:
    fields = state if isinstance(state, (dict, Mapping)) else None
    if fields is None and not hasattr(state, "additional_kwargs"):
        fields = fields_of(state)
    if fields is None:
        fields = {} if state is None else {"input": state}
    return [{"key": text_of(key), "value": value} for key, value in list(fields.items())]


def _with_messages_converted(graph: Any, slot: dict[str, Any]) -> dict[str, Any]:
    """To `add_messages`, a text, a `(role, text)` pair and a dict with a role are messages too."""
    reducer = getattr(graph.channels.get(slot["key"]), "operator", None)
    if getattr(reducer, "__module__", "") != "langgraph.graph.message":
        return slot
    given = slot["value"] if isinstance(slot["value"], list) else [slot["value"]]
    try:
        return slot | {"value": convert_to_messages(given)}
    except (ValueError, TypeError, KeyError, NotImplementedError):
        # The graph is about to refuse it, and the reader needs to see what it was.
        return slot


def chain_returned(tracked: TrackedRun, outputs: Any) -> None:
    with guard:
        _take_outputs(tracked, outputs)
    tracked.close()


def _take_outputs(tracked: TrackedRun, outputs: Any) -> None:
    if tracked.deferred_start is not None and outputs is not None and outputs != {}:
        tracked.started_frame()
    invocation, frame = tracked.invocation, tracked.frame
    if invocation is not None:
        outputs = invocation.record_pause(outputs)
    if tracked.owns_frame and isinstance(frame, ModuleFrame):
        if tracked.outer is not None and tracked.outer.invocation is not None:
            _record_unknown_tools(tracked.outer.invocation, frame, outputs)
        if frame.body is not None and isinstance(frame, NodeFrame):
            frame.check_body(outputs, _update_of(outputs))
        if not frame.has_output:
            _set_update(frame, tracked.trace_policy, outputs)
        if invocation is not None and isinstance(frame.caller, RootFrame):
            frame.caller.sole_graph = frame
    elif invocation is not None and invocation.module.mirrors_graph:
        invocation.module.set_output(outputs)


def _set_update(frame: ModuleFrame, policy: Any, outputs: Any) -> None:
    traced = outputs if policy is None else _as_traced(policy.process_outputs, outputs)
    frame.set_output(_update_of(traced))
    if traced is not outputs:
        frame.attrs.masked.add(oa.OUTPUT)
        # Observers still get what really happened.
        frame.output = _update_of(outputs)


def _record_unknown_tools(invocation: Invocation, node: ModuleFrame, outputs: Any) -> None:
    """A tool node answers a call of a tool that it lacks with an error, and with no callback."""
    runnable = runnable_of(invocation.execution.graph, node.graph_node)
    if not isinstance(runnable, loaded_class("langgraph.prebuilt", "ToolNode")):
        return
    tool_node: Any = runnable
    lists = outputs.values() if isinstance(outputs, dict) else [outputs]
    for message in (item for found in lists if isinstance(found, list) for item in found):
        is_error = getattr(message, "status", "") == "error"
        is_unknown = is_error and message.name and message.name not in tool_node.tools_by_name
        # Middleware can supply a tool at run time, whose call has been recorded.
        if is_unknown and message.tool_call_id not in node.run.recorded_ids:
            call = ToolCall(message.name, None, message.tool_call_id)
            manual.record(node, call, ToolOutput(message.content, is_error=True))


def _update_of(outputs: Any) -> Any:
    """A node's update, out of the list of one `Command` that an agent's nodes put it in."""
    is_single = isinstance(outputs, list) and len(outputs) == 1
    command = outputs[0] if is_single else outputs
    if not isinstance(command, loaded_class("langgraph.types", "Command")):
        return outputs
    fields = fields_of(command) or {}
    return fields["update"] if fields.keys() == {"update"} else command


def chain_raised(tracked: TrackedRun, error: BaseException) -> None:
    ending = endings.ending_of(error)
    with guard:
        tracked.started_frame()
        invocation = tracked.outer.invocation if tracked.outer else None
        if invocation is not None and ending.status == endings.PAUSED:
            asked = list(ending.output[endings.INTERRUPT_KEY])
            with runtime.lock:
                invocation.interrupts = (invocation.interrupts or []) + asked
    tracked.close(ending)
