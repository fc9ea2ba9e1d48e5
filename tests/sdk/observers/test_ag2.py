import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Annotated

import pytest

from obagent_otel import events as our_events
from obagent_otel import observe
from obagent_otel import observers as our_observers
from obagent_otel.observers import BaseObserver, Halted, TokenMonitor, observer
from tests.sdk.observers.kit import FORBIDDEN, SAFE, Files, PathGuard, drive

ag2 = pytest.importorskip("ag2")

from ag2 import events  # noqa: E402
from ag2.config import OpenAIConfig  # noqa: E402
from ag2.observers import LoopDetector  # noqa: E402
from ag2.policies import AlertPolicy  # noqa: E402
from ag2.testing import TestConfig as Script  # noqa: E402
from ag2.watch import EventWatch  # noqa: E402

from obagent_otel.integrations.ag2 import plugin  # noqa: E402


class SlowScript(Script):
    """A model that makes its caller wait, as a real one does."""

    def create(self):
        client = super().create()

        async def call(*args, **kwargs):
            await asyncio.sleep(0.001)
            return await client(*args, **kwargs)

        return call


def reply(text="", *calls, tokens=(10, 5)):
    return events.ModelResponse(
        events.ModelMessage(text) if text else None,
        tool_calls=events.ToolCallsEvent(list(calls)),
        usage=events.Usage(prompt_tokens=tokens[0], completion_tokens=tokens[1]),
        model="scripted-1",
    )


def read(path):
    return events.ToolCallEvent(name="read_file", arguments=f'{{"path": "{path}"}}')


def make_agent(*turns, name="reader", prompt="Be careful.", reads=None, **options):
    def read_file(path: str) -> str:
        """Reads a file."""
        if path == "missing":
            raise FileNotFoundError(path)
        if reads is not None:
            reads.append(path)
        return f"text of {path}"

    config = SlowScript(*turns, model="scripted", raise_tool_errors=False)
    tools = [read_file, *options.pop("tools", ())]
    return ag2.Agent(name, prompt, config=config, tools=tools, **options)


def alerting(severity):
    async def send(event, ctx: ag2.Context):
        await ctx.send(events.ObserverAlert(source="guard", severity=severity, message="Careful"))

    return ag2.observer(events.ToolCallEvent, send)


@pytest.fixture(params=["on the agent", "on the ask", "on both"])
def ask(request):
    def ask(*turns, **options):
        on_agent = [plugin(project="acme")] * (request.param != "on the ask")
        on_ask = [plugin(project="acme")] * (request.param != "on the agent")
        agent = make_agent(*turns, plugins=on_agent, **options)
        return asyncio.run(agent.ask("Read 笔记.", plugins=on_ask)).body

    return ask


def test_an_agent_is_a_module_with_four_sections(recorded, ask):
    assert ask(reply("", read(SAFE), read("missing")), reply("done", tokens=(20, 1))) == "done"
    module = recorded.run.module("reader")
    assert (module.module_key, module.kind, module.declared) == (
        "acme.reader.reader",
        "agent",
        True,
    )
    assert module.slots == {"message": "Read 笔记."}
    assert (module.structure["system_prompt"], module.structure["model"]) == (
        "Be careful.",
        "scripted",
    )
    assert module.structure["tools"][0]["parameters"]["required"] == ["path"]
    assert [(n.type, n.seq) for n in module.flow] == [
        ("llm", 0),
        ("tool", 1),
        ("tool", 1),
        ("llm", 2),
    ]
    tools = {node.input["path"]: (node.ok, node.output) for node in module.nodes("tool")}
    assert tools == {SAFE: (True, f"text of {SAFE}"), "missing": (False, None)}
    roles = [message["role"] for message in module.flow[3].input]
    assert roles == ["system", "user", "assistant", "tool", "tool"]
    assert [(n.input_tokens, n.output_tokens) for n in module.nodes("llm")] == [(10, 5), (20, 1)]
    assert "obagent.usage.input_tokens" not in recorded.run.span.attributes
    assert (module.output, module.ok, recorded.run.output) == ("done", True, "done")


def test_the_fingerprint_follows_the_agent_and_not_the_conversation(recorded):
    for prompt, question in [("A", "one"), ("A", "two"), ("B", "one")]:
        asyncio.run(make_agent("ok", prompt=prompt, plugins=[plugin()]).ask(question))
    first, second, edited = (run.module("reader").fingerprint for run in recorded.runs)
    assert first == second != edited


def test_a_halt_is_recorded_and_its_reply_is_no_model_call(recorded, ask):
    options = {"observers": [alerting(events.Severity.FATAL)], "assembly": [AlertPolicy()]}
    assert ask(reply("", read(FORBIDDEN)), "never", **options) == "HALTED: FATAL: Careful"
    module = recorded.run.module("reader")
    assert (recorded.run.status, module.status) == ("halted", "halted")
    assert [node.type for node in module.flow] == ["llm", "tool"]
    assert [(a.source, a.severity, a.halt) for a in module.alerts] == [("guard", "fatal", True)]


def test_a_fatal_alert_that_ag2_ignores_is_no_halt(recorded, ask):
    ask(reply("", read(SAFE)), reply("done"), observers=[alerting("fatal")])
    module = recorded.run.module("reader")
    assert (module.status, len(module.nodes("llm"))) == ("success", 2)
    assert [(alert.severity, alert.halt) for alert in module.alerts] == [("fatal", False)]


def test_the_trace_has_the_alerts_that_the_model_was_shown(recorded, ask):
    options = {"observers": [alerting(events.Severity.WARNING)], "assembly": [AlertPolicy()]}
    ask(reply("", read(SAFE)), reply("done"), **options)
    first, second = (str(node.input[0]) for node in recorded.run.nodes("llm"))
    assert ("Careful" in first, "Careful" in second) == (False, True)
    assert recorded.run.all_alerts()[0].severity == "warning"


def test_a_failed_model_call_fails_the_module(recorded, ask):
    with pytest.raises(ConnectionError):
        ask(ConnectionError("down"))
    assert (recorded.run.status, recorded.run.nodes("llm")[0].status) == ("failed", "failed")


@pytest.mark.parametrize("is_recorded", [False, True])
def test_a_sub_agents_tokens_count_once(recorded, is_recorded):
    helper = make_agent(
        reply("ok", tokens=(100, 7)), name="helper", plugins=[plugin()] * is_recorded
    )
    call = events.ToolCallEvent(name="help", arguments='{"objective": "Help"}')
    tools = [helper.as_tool(description="Helps.", name="help")]
    asyncio.run(
        make_agent(reply("", call), reply("done"), tools=tools, plugins=[plugin()]).ask("q")
    )
    run = recorded.run
    on_calls = sum(node.input_tokens for node in run.nodes("llm"))
    assert on_calls + run.span.attributes.get("obagent.usage.input_tokens", 0) == 120
    assert len(run.module("reader").modules("helper")) == is_recorded


def test_concurrent_asks_are_separate_runs_and_an_open_run_is_joined(recorded):
    agent = make_agent(reply("", read(SAFE)), reply("done"), plugins=[plugin()])

    async def main():
        await asyncio.gather(agent.ask("a"), agent.ask("b"))
        async with observe.run("team"):
            await (await agent.ask("c")).ask("d", config=Script("again"))

    asyncio.run(main())
    asked = [[m.slots["message"] for m in run.modules("reader")] for run in recorded.runs]
    assert asked == [["a"], ["b"], ["c", "d"]]
    assert [len(run.nodes("tool")) for run in recorded.runs] == [1, 1, 1]


def test_our_observers_stop_an_ag2_agents_tool_before_it_runs(recorded):
    reads, monitor = [], TokenMonitor()
    guarded = plugin(observers=[PathGuard(), monitor])
    agent = make_agent(
        reply("", read(SAFE), read(FORBIDDEN)), "never", reads=reads, plugins=[guarded]
    )
    with pytest.raises(Halted, match="Off limits"):
        asyncio.run(agent.ask("q"))
    assert FORBIDDEN not in reads
    assert (recorded.run.status, monitor.total_tokens) == ("halted", 15)


def test_a_script_that_imports_our_names_does_not_break_ag2s_tools(recorded):
    # AG2 reads the variables of every frame on the stack, as it would a script's globals.
    ToolCallEvent, Context = our_events.ToolCallEvent, our_observers.Context

    reads, heard = [], []

    def hear(event, ctx: Context):
        heard.append(event.name)

    plugins = [plugin(observers=[observer(ToolCallEvent, hear)])]
    asyncio.run(make_agent(reply("", read(SAFE)), "done", reads=reads, plugins=plugins).ask("q"))
    assert (reads, heard) == ([SAFE], ["read_file"])


def test_ag2s_own_names_are_refused_where_they_would_do_nothing():
    with pytest.raises(TypeError, match="AG2's own"):
        observe.run("a", observers=[LoopDetector()])
    with pytest.raises(TypeError, match="AG2's own"):
        observer(events.ToolCallEvent)
    with pytest.raises(TypeError, match="AG2's own"):
        observer(events.ToolCallEvent.name == "search")
    with pytest.raises(TypeError, match="AG2's own"):
        BaseObserver.__init__(PathGuard(), "guard", EventWatch(events.ToolCallEvent))

    def needy(event, db: Annotated[str, ag2.Inject()]): ...

    with pytest.raises(TypeError, match="AG2's own"):
        observer(None, needy)


def test_a_guard_that_returns_ag2s_own_alert_has_failed():
    alert = events.ObserverAlert(source="guard", severity="fatal", message="No")
    guard = observer(our_events.ToolCallEvent, lambda event: alert, fail_closed=True)
    files = Files(FORBIDDEN)
    with pytest.raises(Halted, match="AG2's own"):
        drive("invoke", files.agent(), observers=[guard])
    assert files.read == []


def test_a_halt_that_an_observer_sends_itself_is_recorded(recorded, ask):
    async def halt(event, ctx: ag2.Context):
        await ctx.send(events.HaltEvent(reason="Enough", source="mine", alerts=[]))

    options = {"observers": [ag2.observer(events.ToolCallEvent, halt)], "assembly": [AlertPolicy()]}
    assert ask(reply("", read(SAFE)), "never", **options) == "HALTED: Enough"
    assert (recorded.run.status, len(recorded.run.nodes("llm"))) == ("halted", 1)
    assert [(alert.message, alert.halt) for alert in recorded.run.all_alerts()] == [
        ("Enough", True)
    ]


def test_the_trace_has_what_ag2s_openai_client_sent_and_not_its_key(recorded):
    pytest.importorskip("openai", "3.27", reason="AG2's OpenAI client needs openai 3.27")
    requests = []

    class Model(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            choice = {"index": 0, "finish_reason": "stop"}
            choice["message"] = {"role": "assistant", "content": "A cat."}
            usage = {"prompt_tokens": 30, "completion_tokens": 4, "total_tokens": 34}
            usage["prompt_tokens_details"] = {"cached_tokens": 20}
            body = {"id": "r1", "model": "gpt-x-1", "choices": [choice], "usage": usage}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with HTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        config = OpenAIConfig("gpt-x", api_key="sk-secret", base_url=url, temperature=0.2)
        agent = ag2.Agent("eyes", ["Look.", "Be brief."], config=config, plugins=[plugin()])
        asyncio.run(agent.ask("What is it?", events.ImageInput(f"{url}/cat.png")))

    module = recorded.run.module("eyes")
    (call,) = module.flow
    assert call.input[0]["parts"][0]["content"] == requests[0]["messages"][0]["content"]
    assert f"{url}/cat.png" in str(call.input[1])
    assert module.structure["parameters"] == call.parameters == {"temperature": 0.2}
    attributes = call.span.attributes
    assert (attributes["gen_ai.provider.name"], attributes["gen_ai.response.model"]) == (
        "openai",
        "gpt-x-1",
    )
    assert (call.input_tokens, attributes["gen_ai.usage.cache_read.input_tokens"]) == (30, 20)
    assert "sk-secret" not in str([span.attributes for span in recorded.spans])
