"""Trials of a prompt or a model, through real provider clients."""

import functools
import json
from typing import Literal

import pytest
from pydantic import BaseModel

import obagent_otel
from obagent_otel import TrialError, observe, testing
from obagent_otel.observe import InputBlock, OutRef
from tests.support.model_server import ModelServer
from tests.support.spans import Trace, message, request_of

trial = functools.partial(obagent_otel.trial, quiet=True, concurrency=1)
USAGE = {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10}


@pytest.fixture
def models(monkeypatch):
    with ModelServer() as running:
        monkeypatch.setenv("OPENAI_BASE_URL", running.url)
        monkeypatch.setenv("OPENAI_API_KEY", "from-the-environment")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", running.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "from-the-environment")
        yield running


@pytest.mark.slow
def test_a_new_prompt_changes_nothing_else_in_the_request(shop, models):
    rendered = []

    def route(ticket):
        # Slots alone could not tell these from their look-alikes, which render otherwise.
        blocks = [
            InputBlock("工单", ticket),
            InputBlock("Account", {"plan": None}),
            InputBlock("Earlier", value=OutRef(["a", "b"])),
            InputBlock("Notes", optional=False),
        ]
        with observe.module("route", kind="llm") as module:
            runtime = {"temperature": 0.25, "max_tokens": 40}
            rendered.append(
                module.declare(
                    system_prompt="Old.", blocks=blocks, model="openai:gpt-4o", runtime=runtime
                )
            )
            module.set_output(observe.call(), ok=True)

    obagent_otel.configure(heading_style="xml")
    for reply in ("support", "support", "billing"):
        models.openai(reply, USAGE)
    shop.serve(route, ["  退款\r\n\tplease "])
    obagent_otel.configure(heading_style="brackets")

    scorers = {"right": lambda output: output == "billing"}
    result = trial(shop.key("route"), prompt="New.", scorers=scorers)

    original, old, new = models.requests
    assert old == original
    assert new == original | {
        "messages": [
            {"role": "system", "content": "New."},
            {"role": "user", "content": rendered[0]},
        ]
    }
    assert (new["temperature"], new["model"]) == (0.25, "gpt-4o")
    [change] = result.comparison["changes"]
    assert (change["part"], change["before"], change["after"]) == ("system_prompt", "Old.", "New.")
    findings = {one["metric"]: one for one in result.comparison["findings"]}
    assert findings["right"]["improved"] == 1
    assert findings["tokens"]["b"]["mean"]["value"] == 10


class Team(BaseModel):
    name: Literal["billing", "support"]


@pytest.mark.slow
def test_another_providers_model_gets_the_prompt_and_the_schema(shop, models):
    @observe.llm(system_prompt="Route it.", model=models.openai_model(temperature=0.5, seed=3))
    def route(ticket) -> Team:
        return observe.call()

    models.openai('{"name": "support"}', USAGE)
    shop.serve(route, ["Refund"])
    answer = {"type": "tool_use", "id": "t1", "name": "Team", "input": {"name": "billing"}}
    models.anthropic([answer], {"input_tokens": 5, "output_tokens": 2})
    scored = []

    def right(output: Team):
        scored.append(output)
        return output.name == "billing"

    result = trial(
        shop.key("route"), model="anthropic:claude-test", baseline="recorded", scorers=[right]
    )

    _original, new = models.requests
    assert (new["model"], new["system"], new["temperature"]) == ("claude-test", "Route it.", 0.5)
    assert new["messages"] == [{"role": "user", "content": "【ticket】\nRefund"}]
    assert new["tools"][0]["input_schema"]["properties"]["name"]["enum"] == ["billing", "support"]
    assert "seed" not in new
    assert scored == [Team(name="support"), Team(name="billing")]
    assert "B is only its model call" in str(result)


def recorded_elsewhere(server, key, provider, parameters, tools=None):
    trace = Trace()
    module = trace.module(key, trace.root("shop.elsewhere"), kind="llm", slots={"ticket": "Hi"})
    stated = {"gen_ai.provider.name": provider, "obagent.request.parameters": parameters}
    stated["gen_ai.tool.definitions"] = tools and json.dumps(tools)
    trace.llm(module, model="gpt-4o", messages=[message("user", "Hi")], attributes=stated)
    server.send(request_of(trace.spans))


@pytest.mark.slow
def test_no_address_or_key_is_taken_from_a_trace(shop, server, models, monkeypatch):
    key = shop.key("route")
    with ModelServer() as named_in_the_trace:
        parameters = f'{{"base_url": "{named_in_the_trace.url}", "api_key": "x", "top_p": 0.5}}'
        recorded_elsewhere(server, key, "openai", parameters)
        models.openai("a")
        models.openai("b")

        trial(key, prompt="New.")

        assert named_in_the_trace.requests == []
        assert [(one["top_p"], len(one["messages"])) for one in models.requests] == [
            (0.5, 1),
            (0.5, 2),
        ]
        monkeypatch.delenv("OPENAI_API_KEY")
        with pytest.raises(TrialError, match="Cannot set up openai:gpt-4o from this process"):
            trial(key, prompt="New.")


def test_a_provider_that_loads_what_it_is_named_is_not_taken_from_a_trace(shop, server):
    recorded_elsewhere(server, shop.key("route"), "huggingface", "{}")

    with pytest.raises(TrialError, match="cannot be set up from a trace"):
        trial(shop.key("route"), prompt="New.")


def test_recorded_functions_are_bound_again_and_a_providers_own_tools_are_not(shop, server, models):
    schema = {"type": "object", "properties": {}}
    tools = [
        {"type": "function", "name": "typed", "parameters": schema},
        {"name": "untyped", "parameters": schema},
        {"type": "web_search", "name": "hosted"},
    ]
    recorded_elsewhere(server, shop.key("route"), "openai", "{}", tools)
    models.openai("a")

    trial(shop.key("route"), prompt="New.", baseline="recorded")

    [request] = models.requests
    assert [tool["function"]["name"] for tool in request["tools"]] == ["typed", "untyped"]


@pytest.mark.parametrize(
    ("declared", "sent", "expected", "told"),
    [
        ("Old.", ["Old.", "30 days."], ["New.", "30 days."], ""),
        ("Old.", ["30 days.", "Old."], ["30 days.", "New."], ""),
        ("Old.", ["Old.\n\n30 days."], ["New.\n\n30 days."], ""),
        (None, ["Old.", "30 days."], ["New.", "30 days."], "the others are kept: 1 call"),
        ("Old {n}.", ["Old 30."], ["New."], "the whole system message is replaced"),
        ("Old {n}.", ["Old 30.", "30 days."], None, "unclear which text to replace"),
    ],
)
def test_a_new_prompt_replaces_only_the_old_one(shop, capsys, declared, sent, expected, told):
    model = testing.ScriptedChatModel(["ok"], cycle=True)

    @observe.llm(system_prompt=declared, model=model)
    def route(question):
        return model.invoke([*(("system", text) for text in sent), ("user", question)]).text

    shop.serve(route, ["How long?"])
    tried = functools.partial(trial, shop.key("route"), prompt="New.", model=model, quiet=False)

    if expected is None:
        with pytest.raises(TrialError, match=told):
            tried()
        assert len(model.received) == 1
    else:
        tried()
        _original, old, new = ([one.content for one in call] for call in model.received)
        assert (old, new) == ([*sent, "How long?"], [*expected, "How long?"])
        assert told in capsys.readouterr().err
