import pytest
from langchain.agents.middleware import ModelRetryMiddleware
from langchain_core.messages import SystemMessage

import obagent_otel
from obagent_otel import observe
from obagent_otel.events import ModelRequest, ModuleStarted, ObserverAlert, ToolCallEvent
from obagent_otel.observers import Halted, ObserverMiddleware, observer
from obagent_otel.policies import AlertPolicy
from obagent_otel.testing import ScriptedChatModel, tool_call
from tests.sdk.observers.kit import BOTH, FORBIDDEN, QUESTION, SAFE, Files, PathGuard, drive
from tests.support.server import Server

BLOCK = "[OBSERVER MONITORING ALERTS]\n- [WARNING] (coach): Slow down"


def coach(condition, message="Slow\ndown", **data):
    return observer(condition, lambda event: ObserverAlert("coach", "warning", message, data))


def system_prompts(model):
    return [
        messages[0].text if messages[0].type == "system" else None for messages in model.received
    ]


@pytest.mark.parametrize("how", [*BOTH, "react"])
def test_an_alert_is_shown_once_in_each_run(recorded, how):
    call = tool_call("read_file", path=SAFE)
    files = Files(replies=[call, call, "done"] * 2)
    arguments = {"observers": [coach(ToolCallEvent)], "assembly": [AlertPolicy()]}
    for _ in range(2):
        if how == "react":
            with observe.run("a", **arguments):
                observe.react(
                    model=files.model, tools=[files.tool], system_prompt="Be careful.", user="q"
                )
        else:
            drive(how, files.agent(ObserverMiddleware()), **arguments)
    prompts = ["Be careful.", f"Be careful.\n\n{BLOCK}", "Be careful."]
    assert system_prompts(files.model) == prompts * 2
    traced = [node.input[0]["parts"][0]["content"] for node in recorded.runs[0].nodes("llm")]
    assert traced == prompts


def test_the_model_sees_no_alert_without_a_policy(recorded):
    files = Files(SAFE)
    for middleware in (ObserverMiddleware(), ObserverMiddleware(assembly=[AlertPolicy()])):
        drive(
            "invoke", files.agent(middleware, system_prompt=None), observers=[coach(ToolCallEvent)]
        )
    assert system_prompts(files.model) == [None, None, None, BLOCK]


@pytest.mark.parametrize("system_prompt", ["Be brief.", ""])
def test_alerts_move_neither_the_fingerprint_nor_the_variant(recorded, system_prompt):
    model = ScriptedChatModel(["a"], cycle=True)

    @observe.llm(system_prompt=system_prompt, model=model)
    def answer(question: str):
        return observe.call()

    for observers in ([], [coach(ModelRequest)]):
        with observe.run("a", observers=observers, assembly=[AlertPolicy()]):
            answer("why?")
    calm, warned = (run.module("answer") for run in recorded.runs)
    assert system_prompts(model)[1].endswith(BLOCK)
    assert calm.fingerprint == warned.fingerprint != ""
    assert calm.span.attributes["obagent.variant"] == warned.span.attributes["obagent.variant"]


def test_a_hand_built_prompt_gets_each_alert_once(recorded):
    policy = AlertPolicy()
    assert policy.apply("Outside.") == "Outside."
    with observe.run("a", observers=[coach(ModuleStarted)]):
        assert [policy.apply("Hi."), policy.apply("Hi.")] == [f"Hi.\n\n{BLOCK}", "Hi."]


def test_an_alert_is_shown_again_if_its_call_failed(recorded):
    files = Files(replies=[ConnectionError(), "done"])
    agent = files.agent(ModelRetryMiddleware(initial_delay=0), ObserverMiddleware())
    drive("invoke", agent, observers=[coach(ModuleStarted)], assembly=[AlertPolicy()])
    assert system_prompts(files.model) == [f"Be careful.\n\n{BLOCK}"] * 2


def test_a_cached_system_prompt_keeps_its_blocks(recorded):
    block = {"type": "text", "text": "Long.", "cache_control": {"type": "ephemeral"}}
    files = Files()
    agent = files.agent(ObserverMiddleware(), system_prompt=SystemMessage([block]))
    drive("invoke", agent, observers=[coach(ModuleStarted)], assembly=[AlertPolicy()])
    assert files.model.received[0][0].content == [block, {"type": "text", "text": f"\n\n{BLOCK}"}]


def test_an_alert_stands_before_its_call_and_leaves_the_flow_as_it_was(recorded):
    files = Files()
    for observers in ([], [coach(ToolCallEvent.arguments == '"b"', "Hmm")]):
        with observe.run("a", observers=observers), observe.module("m", task_id="T-1"):
            for path in "ab":
                files.tool.invoke(path)
    calm, warned = (run.module("m") for run in recorded.runs)
    assert [node.seq for node in calm.flow] == [node.seq for node in warned.flow] == [0, 1]
    assert warned.outline().splitlines()[1:] == [
        *("  tool read_file", "  ! warning from coach: Hmm", "  tool read_file")
    ]
    attributes = warned.alerts[0].span.attributes
    assert (attributes["obagent.run_id"], attributes["obagent.task_id"]) == (warned.run_id, "T-1")


@pytest.mark.parametrize(
    ("settings", "message", "mark"),
    [
        ({"capture_content": False}, "", "obagent.withheld"),
        (
            {"mask": lambda name, v: v if "secret" not in str(v) else type(v)()},
            "",
            "obagent.masked",
        ),
    ],
)
def test_an_alerts_content_obeys_the_switch_and_the_mask(recorded, settings, message, mark):
    obagent_otel.configure(**settings)
    guard = observer(
        ToolCallEvent, lambda e: ObserverAlert("g", "fatal", "secret", {"k": "secret"})
    )
    with pytest.raises(Halted, match="secret"):
        drive("invoke", Files(SAFE).agent(), observers=[guard])
    (alert,) = recorded.run.all_alerts()
    assert (alert.source, alert.severity, alert.halt, alert.message) == (
        "g",
        "fatal",
        True,
        message,
    )
    assert alert.span.attributes[mark]
    assert "secret" not in str([(s.attributes, s.events, s.status_message) for s in recorded.spans])


@pytest.mark.slow
def test_alerts_and_halts_reach_the_sql_views():
    with Server() as server:
        obagent_otel.configure(endpoint=server.url)
        scope = observe.run("a", observers=[coach(ModelRequest, "慢一点", n=1), PathGuard()])
        with pytest.raises(Halted), scope as run:
            Files(FORBIDDEN).agent().invoke(QUESTION)
        assert obagent_otel.flush(60)
        assert server.sql("SELECT status FROM oa_run") == [{"status": "halted"}]
        rows = server.sql(
            "SELECT a.source, a.severity, a.message, a.halt, i.title, i.status FROM oa_alert a "
            "JOIN oa_module_inst i ON i.inst_id = a.inst_id ORDER BY a.created_at"
        )
        assert [tuple(row.values()) for row in rows] == [
            ("coach", "warning", "慢一点", False, "model", "success"),
            ("path-guard", "fatal", "Off limits", True, "tools", "halted"),
        ]
        assert server.obagent("check", run.run_id).returncode == 0
