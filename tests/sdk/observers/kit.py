"""A small agent that reads files, and a guard for it."""

import asyncio

from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from obagent_otel import observe
from obagent_otel.events import ObserverAlert, Severity, ToolCallEvent
from obagent_otel.observers import BaseObserver, observer
from obagent_otel.testing import ScriptedChatModel, reply, tool_call
from obagent_otel.watch import EventWatch

QUESTION = {"messages": [("user", "Read them.")]}
SAFE, FORBIDDEN = "/tmp/notes", "/etc/passwd"


class Files:
    """`read` lists the paths for which the tool's body ran."""

    def __init__(self, *paths, replies=None, sync_only=False):
        self.read = []

        @tool
        def read_file(path: str) -> str:
            """Reads a file."""
            self.read.append(path)
            if path == "missing":
                raise FileNotFoundError(path)
            return f"text of {path}"

        async def read_async(path):
            return read_file.func(path)

        # Without a coroutine, LangChain runs it in a thread for an async program.
        read_file.coroutine = None if sync_only else read_async
        self.tool = read_file
        calls = [tool_call("read_file", path=path) for path in paths]
        first = reply("", *calls, input_tokens=10, output_tokens=5)
        last = reply("done", input_tokens=20, output_tokens=1)
        script = replies or (lambda messages: last if messages[-1].type == "tool" else first)
        self.model = ScriptedChatModel(script)

    def agent(self, *middleware, **options):
        options.setdefault("system_prompt", "Be careful.")
        return create_agent(self.model, [self.tool], middleware=middleware, **options)

    def graph(self, checkpointer=None, **node_options):
        def think(state):
            return {"messages": [self.model.invoke(state["messages"])]}

        builder = StateGraph(MessagesState)
        builder.add_node("think", think, **node_options)
        builder.add_node("tools", ToolNode([self.tool], handle_tool_errors=True), **node_options)
        builder.add_edge(START, "think").add_edge("tools", "think")
        builder.add_conditional_edges("think", tools_condition)
        return builder.compile(checkpointer=checkpointer)


class PathGuard(BaseObserver):
    def __init__(self):
        super().__init__("path-guard", watch=EventWatch(ToolCallEvent))

    async def process(self, events, ctx):
        await asyncio.sleep(0)
        for event in events:
            if "/etc/" in event.arguments:
                return ObserverAlert(
                    source=self.name, severity=Severity.FATAL, message="Off limits"
                )
        return None


def fatal_on(condition, message="Stop"):
    return observer(condition, lambda event: ObserverAlert("guard", "fatal", message))


def collector(condition=None):
    """A list, and the observer that fills it."""
    heard = []
    return heard, observer(condition, heard.append)


def names(events):
    return [type(event).__name__ for event in events]


def drive(how, app, question=QUESTION, config=None, **run_arguments):
    """Runs a graph inside a run, in one of the ways that programs do."""

    async def main():
        if how == "invoke in a loop":
            with observe.run("files", **run_arguments):
                return app.invoke(question, config)
        if how == "ainvoke in plain with":
            with observe.run("files", **run_arguments):
                return await app.ainvoke(question, config)
        async with observe.run("files", **run_arguments):
            if how == "ainvoke":
                return await app.ainvoke(question, config)
            chunks = app.astream(question, config, stream_mode="values")
            return [chunk async for chunk in chunks][-1]

    if how not in ("invoke", "stream"):
        return asyncio.run(main())
    with observe.run("files", **run_arguments):
        if how == "invoke":
            return app.invoke(question, config)
        return list(app.stream(question, config, stream_mode="values"))[-1]


WAYS = ["invoke", "stream", "ainvoke", "astream", "ainvoke in plain with", "invoke in a loop"]
BOTH = ["invoke", "ainvoke"]
