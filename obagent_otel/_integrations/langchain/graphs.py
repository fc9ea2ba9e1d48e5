"""Makes modules of graphs and their nodes. Every other chain is plumbing, and makes no row."""

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from langchain_core.messages import convert_to_messages

from obagent_otel._compat.pregel import Execution
from obagent_otel._core import endings, process
from obagent_otel._core.endings import Ending
from obagent_otel._core.fanout import FanoutGroup
from obagent_otel._core.modules import ModuleFrame
from obagent_otel._core.roots import RootFrame
from obagent_otel._core.values import fields_of, loaded_class, text_of
from obagent_otel._integrations import by_hand
from obagent_otel._integrations.langchain.links import Link, Place
from obagent_otel._integrations.langchain.topology import START_KEY, runnable_of, topology_of

_UNNAMED_GRAPH = "LangGraph"
_MIDDLEWARE_HOOKS = (".before_agent", ".before_model", ".after_model", ".after_agent")
_AGENT_NODE_KINDS = {"model": "llm", "agent": "llm"}


class Invocation:
    """One run of a graph. `module` holds its nodes, and may be a module that was there before."""

    def __init__(self, execution: Execution, module: ModuleFrame, thread_id: str) -> None:
        self.execution = execution
        self.module = module
        self.thread_id = thread_id
        self.is_agent = _is_agent(execution.graph)
        self.interrupts: list[Any] | None = None
        self._step: object = None
        self._fanout = FanoutGroup()
        self._branch_keys: set[str] = set()
        module.open_graphs += 1

    def close(self, ending: Ending) -> Ending:
        """A graph whose stream is left once it has asked its question is paused all the same."""
        self.module.open_graphs -= 1
        if ending.status != endings.INTERRUPTED or self.interrupts is None:
            return ending
        _settle_pause(self, None)
        return endings.RETURNED

    def place(self, frame: ModuleFrame, metadata: dict[str, Any]) -> FanoutGroup:
        """The nodes of one step are a fan-out. A node's retry follows them."""
        if self.execution.is_alone_in_step():
            return FanoutGroup()
        path: Any = metadata.get("langgraph_path") or ()
        is_sent = len(path) > 1 and isinstance(path[1], int)
        branch_key = f"{frame.graph_node}:{path[1]}" if is_sent else frame.graph_node
        with process.lock:
            if self._step != metadata.get("langgraph_step"):
                self._step = metadata.get("langgraph_step")
                self._fanout, self._branch_keys = FanoutGroup(known=True), set()
            frame.branch_key = branch_key
            if branch_key in self._branch_keys:
                return FanoutGroup()
            self._branch_keys.add(branch_key)
            return self._fanout


def chain_started(
    place: Place, run_id: UUID, name: str, inputs: Any, tags: list[str], metadata: dict[str, Any]
) -> None:
    link = place.link(run_id)
    namespace = metadata.get("langgraph_checkpoint_ns", "")
    is_new_task = namespace != link.task_namespace
    link.task_namespace = namespace
    is_node = is_new_task and name == metadata.get("langgraph_node")
    # What a graph starts directly is a task, so there is no need to look for another graph.
    is_task = is_node and place.outer is not None and place.outer.invocation is not None
    if not is_task and (execution := Execution.above()):
        _graph_started(place, link, execution, name, inputs, metadata)
    elif is_node:
        _node_started(place, link, name, inputs, tags, metadata)
    elif _is_later_step(place.outer, tags):
        place.frame.module.is_past_body = True


def _is_later_step(outer: Link | None, tags: list[str]) -> bool:
    """A node runs as a sequence, whose first step is its function and whose last its router."""
    if outer is None or not outer.owns_frame:
        return False
    return any(tag.startswith("seq:step:") and tag != "seq:step:1" for tag in tags)


def _graph_started(
    place: Place, link: Link, execution: Execution, name: str, inputs: Any, metadata: dict[str, Any]
) -> None:
    graph, run, around = execution.graph, place.frame.run, place.frame.module
    thread_id = text_of(metadata.get("thread_id") or "")
    run.join_session(thread_id)
    slots = [_as_the_graph_reads(graph, slot) for slot in _slots_of(inputs)]
    is_resumed = isinstance(inputs, loaded_class("langgraph.types", "Command"))
    if is_resumed and not link.task_namespace:
        run.root.set_slots([slot for slot in slots if slot["key"] == "resume"])
    if place.frame is around and _is_that_module(graph, around, place.outer):
        module = around
        if module.mirrors_graph:
            module.set_slots(slots)
    else:
        is_named = graph.name != _UNNAMED_GRAPH
        local = graph.name if is_named else "graph"
        key = f"{around.namespace}.{local}"
        module = ModuleFrame(run, place.frame, key, "workflow", declared=False)
        module.name = local if name == _UNNAMED_GRAPH else name
        if not is_named:
            module.namespace = around.namespace
        module.set_slots(slots)
    if not module.declared and module is not run.root:
        module.kind = "agent" if _is_agent(graph) else "workflow"
    if "graph" not in module.structure:
        module.declare({"observed_graph": topology_of(graph)})
    link.invocation = Invocation(execution, module, thread_id)
    if module is not around:
        place.start(link, module)


def _is_that_module(graph: Any, module: ModuleFrame, outer: Link | None) -> bool:
    """Whether the module around a graph is that graph already, so that one box does for both."""
    if module.open_graphs:
        return False
    if module.is_plain_node:
        parent = _invocation_around(outer)
        runnable = parent and runnable_of(parent.execution.graph, module.graph_node)
        return runnable is not None and getattr(runnable, "nodes", None) is graph.nodes
    if isinstance(declared := module.structure.get("graph"), dict):
        keys = {node.get("key") for node in declared.get("nodes", ()) if isinstance(node, dict)}
        return set(graph.nodes) - {START_KEY} <= keys
    return module.kind == "agent" and graph.name == _UNNAMED_GRAPH and _is_agent(graph)


def _is_agent(graph: Any) -> bool:
    metadata = (graph.config or {}).get("metadata") or {}
    if metadata.get("ls_integration") == "langchain_create_agent":
        return True
    return isinstance(runnable_of(graph, "tools"), loaded_class("langgraph.prebuilt", "ToolNode"))


def _invocation_around(link: Link | None) -> Invocation | None:
    while link is not None and link.invocation is None:
        link = link.outer
    return link.invocation if link else None


def _node_started(
    place: Place, link: Link, name: str, inputs: Any, tags: list[str], metadata: dict[str, Any]
) -> None:
    invocation = place.outer.invocation if place.outer else None
    run, around = place.frame.run, place.frame.module
    if name == START_KEY or _is_left_out(run.config, invocation, name, tags):
        return
    kind = _AGENT_NODE_KINDS.get(name, "code") if invocation and invocation.is_agent else "code"
    frame = ModuleFrame(run, place.frame, _node_key(around, name), kind, declared=False)
    frame.name = frame.graph_node = name
    frame.title = around.display.get("node_titles", {}).get(name, "")
    frame.set_slots(_slots_of(inputs))

    def start() -> None:
        place.start(link, frame, invocation.place(frame, metadata) if invocation else None)

    if name.endswith(_MIDDLEWARE_HOOKS):
        link.start_late = start
        # It starts under the lock, where no observer may run.
        frame.is_quiet = True
    else:
        start()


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
    if name in config.exclude_nodes or "langsmith:hidden" in tags:
        return True
    if not config.exclude_tags:
        return False
    node = invocation.execution.graph.nodes.get(name) if invocation else None
    own = (getattr(node, "metadata", None), getattr(getattr(node, "bound", None), "config", None))
    found = {*tags, *(tag for holder in own if holder for tag in holder.get("tags") or ())}
    return not found.isdisjoint(config.exclude_tags)


def _slots_of(state: Any) -> list[dict[str, Any]]:
    fields = state if isinstance(state, (dict, Mapping)) else None
    if fields is None and not hasattr(state, "additional_kwargs"):
        fields = fields_of(state)
    if fields is None:
        fields = {} if state is None else {"input": state}
    return [{"key": text_of(key), "value": value} for key, value in list(fields.items())]


def _as_the_graph_reads(graph: Any, slot: dict[str, Any]) -> dict[str, Any]:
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


def chain_returned(link: Link, outputs: Any) -> None:
    if link.start_late is not None and outputs is not None and outputs != {}:
        link.started_frame()
    invocation, frame = link.invocation, link.frame
    if invocation is not None:
        outputs = _settle_pause(invocation, outputs)
    if link.owns_frame and isinstance(frame, ModuleFrame):
        if link.outer is not None and link.outer.invocation is not None:
            _record_unknown_tools(link.outer.invocation, frame, outputs)
        if frame.body is not None:
            frame.check_body(outputs, _update_of(outputs))
        if not frame.has_output:
            frame.set_output(_update_of(outputs))
        if invocation is not None and isinstance(frame.caller, RootFrame):
            frame.caller.sole_graph = frame
    elif invocation is not None and invocation.module.mirrors_graph:
        invocation.module.set_output(outputs)
    link.close()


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
            by_hand.tool_call(node, message.name, None, message, False, message.tool_call_id)


def _update_of(outputs: Any) -> Any:
    """A node's update, out of the list of one `Command` that an agent's nodes put it in."""
    is_single = isinstance(outputs, list) and len(outputs) == 1
    command = outputs[0] if is_single else outputs
    if not isinstance(command, loaded_class("langgraph.types", "Command")):
        return outputs
    fields = fields_of(command) or {}
    return fields["update"] if fields.keys() == {"update"} else command


def _settle_pause(invocation: Invocation, outputs: Any) -> Any:
    """A graph that waits for a person returns normally, and so does the code around it."""
    interrupts = invocation.interrupts
    if interrupts is None and invocation.execution.is_at_breakpoint():
        interrupts = []
    pause = {endings.INTERRUPT_KEY: interrupts}
    module: ModuleFrame | None = invocation.module
    while module is not None:
        if interrupts is None:
            module.pauses.pop(invocation.thread_id, None)
        else:
            module.pauses[invocation.thread_id] = pause
        module = module.caller
    if interrupts is None:
        return outputs
    return {**outputs, **pause} if isinstance(outputs, Mapping) else pause


def chain_raised(link: Link, ending: Ending) -> None:
    link.started_frame()
    invocation = link.outer.invocation if link.outer else None
    if invocation is not None and ending.status == endings.PAUSED:
        asked = list(ending.output[endings.INTERRUPT_KEY])
        with process.lock:
            invocation.interrupts = (invocation.interrupts or []) + asked
    link.close(ending)
