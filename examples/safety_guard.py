"""A guard that stops a dangerous tool call before it starts.

The model asks for two writes at once, and the second is outside the workspace. The guard's FATAL
alert halts the run, and that write never happens. The next run is guarded afresh.
"""

import posixpath

from langchain.agents import create_agent
from langchain_core.tools import tool

from obagent_otel import observe, testing
from obagent_otel.events import ObserverAlert, Severity, ToolCallEvent
from obagent_otel.observers import BaseObserver, Halted
from obagent_otel.watch import EventWatch

# Stands in for the disk.
files = {}


@tool
def write_file(path: str, text: str) -> str:
    """Writes a file."""
    files[posixpath.normpath(path)] = text
    return "Written."


class WorkspaceGuard(BaseObserver):
    def __init__(self, workspace):
        # With fail_closed, a call that the guard cannot read is stopped too.
        watch = EventWatch(ToolCallEvent.name == "write_file")
        super().__init__("workspace-guard", watch, fail_closed=True)
        self.workspace = workspace

    async def process(self, events, ctx):
        path = posixpath.normpath(events[0].serialized_arguments["path"])
        if path.startswith(f"{self.workspace}/"):
            return None
        message = f"{path} is outside {self.workspace}."
        return ObserverAlert(self.name, Severity.FATAL, message, {"path": path})


def write(path):
    return testing.tool_call("write_file", path=path, text="port = 8080")


def main():
    reckless = testing.reply("", write("/workspace/app.ini"), write("/workspace/../etc/app.ini"))
    model = testing.ScriptedChatModel([reckless, write("/workspace/app.ini"), "Saved."])
    agent = create_agent(model, [write_file], name="editor")
    guard = WorkspaceGuard("/workspace")
    results = []
    for request in ("Set the port everywhere", "Set the port in the workspace"):
        try:
            with observe.run(
                "safety_guard", project="examples", objective=request, observers=[guard]
            ):
                results.append(agent.invoke({"messages": [("user", request)]})["messages"][-1].text)
        except Halted as halt:
            results.append(halt.reason)
    return results


if __name__ == "__main__":
    with testing.capture(forward=True) as recorded:
        results = main()

    assert results == ["FATAL: /etc/app.ini is outside /workspace.", "Saved."]
    assert list(files) == ["/workspace/app.ini"]
    assert [run.status for run in recorded.runs] == ["halted", "success"]

    print(recorded.report())
    print("See: the first run halted, with the guard's alert where the second write would be.")
