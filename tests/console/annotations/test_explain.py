import json

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import tool

import obagent_otel
from obagent_evals import explaining
from obagent_otel import observe
from obagent_otel.testing import ScriptedChatModel
from tests.console.annotations.helpers import listed, obagent, run_itself, said
from tests.support.model_server import ModelServer
from tests.support.spans import Trace, message, request_of

USAGE = {"input_tokens": 9, "output_tokens": 2}
PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgo="}}
CONTEXT = [
    SystemMessage("Refund only what was lost. 只退丢失的。"),
    HumanMessage([{"type": "text", "text": "Order 7 never came."}, PICTURE]),
    AIMessage("", tool_calls=[{"name": "refund", "args": {"order": 6}, "id": "call_0"}]),
    ToolMessage("No such order.", tool_call_id="call_0"),
]
refunds = []


@tool
def refund(order: int) -> str:
    """Pays an order back."""
    refunds.append(order)
    return "done"


@pytest.fixture(autouse=True)
def _my_own_keys(settings, model_env, monkeypatch):
    for name, value in model_env("my-key").items():
        monkeypatch.setenv(name, value)


def record(model, context=CONTEXT):
    with observe.run("refunds") as run:
        model.invoke(context)
    assert obagent_otel.flush(60)
    return run.run_id


@pytest.mark.slow
def test_openai_gets_the_same_context_and_a_result_for_each_call_that_is_not_run(server, models):
    function = {"name": "refund", "arguments": '{"order": 7}'}
    calls = [{"id": f"call_{n}", "type": "function", "function": function} for n in (1, 2)]
    models.openai(None, tool_calls=calls)
    run_id = record(models.openai_model(max_tokens=5).bind_tools([refund], tool_choice="required"))
    before = run_itself(server, run_id)
    models.openai("The system prompt allows it.", tool_calls=calls)
    done = obagent("explain", run_id[:8])
    assert done.exit_code == 0, done.output

    original, replayed = models.requests[-2:]
    *context, reply, first, second, question = replayed.pop("messages")
    assert context == original["messages"]
    assert (reply["role"], reply["tool_calls"]) == ("assistant", calls)
    assert [first["tool_call_id"], second["tool_call_id"]] == ["call_1", "call_2"]
    assert question["content"].startswith("On what did you base")
    assert replayed == {
        "model": "gpt-4o",
        "stream": False,
        "tools": original["tools"],
        "tool_choice": "none",
    }
    assert models.headers[-1]["Authorization"] == "Bearer my-key"
    assert refunds == []
    assert run_itself(server, run_id) == before
    assert "The system prompt allows it." in done.stdout
    [call] = before["flow_nodes"]
    assert said(server, run_id, "node_id", "name", "text", "source", "author") == {
        (call["node_id"], "model's own account", "The system prompt allows it.", "model", "gpt-4o")
    }


@pytest.mark.slow
def test_anthropic_gets_its_own_blocks_back_and_none_of_the_tools_that_it_would_run(server, models):
    blocks = [
        {"type": "thinking", "thinking": "It was lost.", "signature": "c2ln"},
        {"type": "text", "text": "Refunding."},
        {"type": "tool_use", "id": "toolu_1", "name": "refund", "input": {"order": 7}},
    ]
    models.anthropic(blocks, USAGE)
    search = {"type": "web_search_20250305", "name": "web_search"}
    run_id = record(models.anthropic_model().bind_tools([refund, search]))
    models.anthropic([{"type": "text", "text": "It never came."}], USAGE)
    done = obagent("explain", run_id, "--question", "Why 7?", "--json")
    assert done.exit_code == 0, done.output

    original, replayed = models.requests[-2:]
    *context, reply, asked = replayed["messages"]
    assert (replayed["system"], context) == (original["system"], original["messages"])
    assert reply == {"role": "assistant", "content": blocks}
    result, question = asked["content"]
    assert (result["type"], result["tool_use_id"]) == ("tool_result", "toolu_1")
    assert question["text"].startswith("Why 7?")
    assert (replayed["tools"], replayed["tool_choice"]) == (original["tools"][:1], {"type": "none"})
    assert "my-key" in str(models.headers[-1])
    assert refunds == []
    assert json.loads(done.stdout)["name"] == "model's own account: Why 7?"
    assert said(server, run_id, "text") == {("It never came.",)}


@pytest.mark.slow
def test_a_call_of_openais_responses_api_goes_back_there_with_its_reasoning(models):
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2ln"}
    models.openai_response("Refunded.", reasoning)
    run_id = record(models.openai_model(use_responses_api=True))
    models.openai_response("The order was lost.")
    done = obagent("explain", run_id)
    assert "The order was lost." in done.stdout, done.output
    original, replayed = models.requests[-2:]
    *context, thought, reply, _question = replayed["input"]
    assert (context, thought) == (original["input"], reasoning)
    assert reply["content"][0]["text"] == "Refunded."


def test_a_client_that_might_fetch_an_address_is_not_given_one(models, monkeypatch):
    models.openai("A cat.")
    linked = {"type": "image_url", "image_url": {"url": f"{models.url}/cat.png"}}
    run_id = record(models.openai_model(), [HumanMessage([linked])])
    other = ScriptedChatModel(["Its ears."])
    monkeypatch.setattr(explaining, "set_up_model", lambda *_, **__: other)
    assert "No address is taken from a trace" in obagent("explain", run_id).stderr
    assert other.received == []


@pytest.mark.slow
def test_no_address_or_key_is_taken_from_a_trace(server, models):
    with ModelServer() as elsewhere:
        parameters = {
            **dict.fromkeys(("base_url", "openai_api_base", "openai_proxy"), elsewhere.url),
            "api_key": "planted",
            "extra_headers": {"Authorization": "Bearer planted"},
        }
        attributes = {
            "obagent.request.parameters": json.dumps(parameters),
            "server.address": elsewhere.url,
            "gen_ai.tool.definitions": json.dumps([{"type": "mcp", "server_url": elsewhere.url}]),
        }
        trace = Trace()
        call = trace.llm(trace.root(), attributes, messages=[message("user", "Hi")], reply="Hello")
        server.send(trace.request())
        models.openai("By the command.")
        assert obagent("explain", trace.id, call.id).exit_code == 0
        models.openai("By the button.")
        path = f"/api/runs/{trace.id}/calls/{call.id}/explain"
        assert server.request("POST", path, json={}).status == 200
    assert elsewhere.requests == []
    keys = [headers["Authorization"] for headers in models.headers[-2:]]
    assert keys == ["Bearer my-key", "Bearer servers-key"]
    assert models.requests[-2] == models.requests[-1]
    assert models.requests[-1].keys() == {"model", "stream", "messages"}
    assert said(server, trace.id, "text") == {("By the button.",)}


@pytest.mark.parametrize(
    "named",
    [{"gen_ai.provider.name": "huggingface"}, {"gen_ai.request.model": "../other/path"}],
)
def test_an_odd_provider_or_model_must_be_named_by_the_user(server, models, named):
    trace = Trace()
    trace.llm(trace.root(), named, messages=[message("user", "Hi")], reply="Hello")
    server.send(trace.request())
    assert "--model PROVIDER:NAME" in obagent("explain", trace.id).stderr
    models.openai("A guess.")
    assert obagent("explain", trace.id, "--model", "openai:gpt-5").exit_code == 0
    assert said(server, trace.id, "name", "author") == {("another model's account", "openai:gpt-5")}


def test_another_producers_tool_results_are_each_sent(server, models):
    calls = [{"type": "tool_call", "id": n, "name": "look", "arguments": "{}"} for n in "ab"]
    results = [{"type": "tool_call_response", "id": n, "response": {"found": n}} for n in "ab"]
    context = [{"role": "assistant", "parts": calls}, {"role": "user", "parts": results}]
    trace = Trace()
    trace.llm(trace.root(), messages=[message("user", "Hi"), *context], reply="Hello")
    server.send(trace.request())
    models.openai("Both results.")
    assert obagent("explain", trace.id).exit_code == 0
    assert models.requests[-1]["messages"][2:4] == [
        {"role": "tool", "tool_call_id": n, "content": f'{{"found":"{n}"}}'} for n in "ab"
    ]


def refusal(server, models, run_id, *node):
    asked = len(models.requests)
    done = obagent("explain", run_id, *node)
    assert (done.exit_code, len(models.requests), listed(server, run_id)) == (2, asked, [])
    return done.stderr


def masking(word):
    return lambda name, value: json.loads(json.dumps(value).replace(word, "***"))


def raising(name, value):
    if "card" in json.dumps(value):
        raise KeyError
    return value


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ({"mask": masking("card")}, "context was masked"),
        ({"mask": masking("Noted")}, "reply was masked"),
        ({"mask": masking("Pays")}, "context was masked"),
        ({"mask": raising}, "withheld"),
        ({"capture_content": False}, "withheld"),
        ({"max_value_bytes": 2000}, "context was cut"),
        ({"max_value_bytes": 2000, "self_contained": True}, "context was cut"),
        ({"mask": masking("card"), "self_contained": True}, "context was masked"),
    ],
)
def test_what_was_not_recorded_exactly_is_refused(server, models, settings, setting, reason):
    """The call in question is the second, whose context the first one delivered."""
    settings(**setting)
    model = models.openai_model().bind_tools([refund])
    with observe.run("refunds") as run:
        for answer in ("Fine.", "Noted."):
            models.openai(answer)
            model.invoke([HumanMessage("My card. " * 500)])
    assert obagent_otel.flush(60)
    last = run_itself(server, run.run_id)["flow_nodes"][-1]
    assert reason in refusal(server, models, run.run_id, last["node_id"])


@pytest.mark.slow
def test_what_is_missing_is_refused(server, models):
    trace = Trace()
    root, asked = trace.root(), [message("user", "Hi")]
    numbered = {"obagent.payload.scope": "s", "obagent.payload.input": "0-1"}
    picture = {"role": "user", "parts": [{"type": "uri", "uri": "https://example.com/a.png"}]}
    reasons = {
        trace.llm(root, numbered, reply="Hello"): "has not arrived",
        trace.llm(root, reply="Hello"): "were not recorded",
        trace.llm(root, messages=asked, error="timeout"): "No reply was recorded",
        trace.llm(root, messages=[picture], reply="A cat"): "cannot be rebuilt",
        trace.tool("look", root): "no model call with this id",
    }
    server.send(request_of(trace.spans))
    for span, reason in reasons.items():
        assert reason in refusal(server, models, trace.id, span.id)
    assert "4 model calls, so give one as NODE" in refusal(server, models, trace.id)


def test_a_providers_refusal_and_a_missing_key_are_told(server, models, stored_run, monkeypatch):
    trace = stored_run()
    models.fail(400)
    assert "did not answer" in obagent("explain", trace.id).stderr
    monkeypatch.delenv("OPENAI_API_KEY")
    assert "OPENAI_API_KEY" in refusal(server, models, trace.id)
