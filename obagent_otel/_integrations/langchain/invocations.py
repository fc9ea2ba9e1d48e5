"""One invocation of a graph: its nodes' positions in the flow, and whether it has paused."""

from collections.abc import Mapping
from typing import Any

from obagent_otel._compat.pregel import Execution
from obagent_otel._core import endings
from obagent_otel._core.endings import Ending
from obagent_otel._core.fanout import FanoutGroup
from obagent_otel._core.frames import ModuleFrame
from obagent_otel._core.runtime import runtime
from obagent_otel._core.values import loaded_class
from obagent_otel._integrations.langchain.topology import runnable_of


class Invocation:
    """`module` holds its nodes, and may be a module that was there before."""

    def __init__(self, execution: Execution, module: ModuleFrame, thread_id: str) -> None:
        self.execution = execution
        self.module = module
        self.thread_id = thread_id
        self.is_agent = is_agent(execution.graph)
        self.interrupts: list[Any] | None = None
        self._step: object = None
        self._fanout = FanoutGroup()
        self._branch_keys: set[str] = set()
        self._tags: dict[str, list[str]] = {}
        module.open_graphs += 1

    def close(self, ending: Ending) -> Ending:
        """A graph whose stream is abandoned after an interrupt still counts as paused."""
        self.module.open_graphs -= 1
        if ending.status != endings.INTERRUPTED or self.interrupts is None:
            return ending
        self.record_pause(None)
        return endings.RETURNED

    def tags_of(self, name: str) -> list[str]:
        """The tags on a node and on its runnable, which its callback is not given."""
        if (tags := self._tags.get(name)) is None:
            node = self.execution.graph.nodes.get(name)
            # Not `getattr`, which a pydantic runnable is slow to refuse.
            config = getattr(getattr(node, "bound", None), "__dict__", {}).get("config")
            holders = filter(None, (getattr(node, "metadata", None), config))
            tags = self._tags[name] = [tag for one in holders for tag in one.get("tags") or ()]
        return tags

    def place(self, frame: ModuleFrame, metadata: dict[str, Any]) -> FanoutGroup:
        """The nodes of one step are a fan-out. A node's retry follows them."""
        if self.execution.is_alone_in_step():
            return FanoutGroup()
        path: Any = metadata.get("langgraph_path") or ()
        is_sent = len(path) > 1 and isinstance(path[1], int)
        branch_key = f"{frame.graph_node}:{path[1]}" if is_sent else frame.graph_node
        with runtime.lock:
            if self._step != metadata.get("langgraph_step"):
                self._step = metadata.get("langgraph_step")
                self._fanout, self._branch_keys = FanoutGroup(known=True), set()
            frame.branch_key = branch_key
            if branch_key in self._branch_keys:
                return FanoutGroup()
            self._branch_keys.add(branch_key)
            return self._fanout

    def record_pause(self, outputs: Any) -> Any:
        """Marks the enclosing modules as paused, since an interrupted graph returns normally."""
        interrupts = self.interrupts
        if interrupts is None and self.execution.is_at_breakpoint():
            interrupts = []
        pause = {endings.INTERRUPT_KEY: interrupts}
        module: ModuleFrame | None = self.module
        while module is not None:
            if interrupts is None:
                module.pauses.pop(self.thread_id, None)
            else:
                module.pauses[self.thread_id] = pause
            module = module.caller
        if interrupts is None:
            return outputs
        return {**outputs, **pause} if isinstance(outputs, Mapping) else pause


def is_agent(graph: Any) -> bool:
    metadata = (graph.config or {}).get("metadata") or {}
    if metadata.get("ls_integration") == "langchain_create_agent":
        return True
    return isinstance(runnable_of(graph, "tools"), loaded_class("langgraph.prebuilt", "ToolNode"))
