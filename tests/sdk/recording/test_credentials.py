import json

import pytest
from langchain_core.tools import tool

from obagent_otel import observe
from obagent_otel.testing import ScriptedChatModel
from tests.support.model_server import ModelServer

HIDING_PLACES = {
    "a list": lambda key: {"mcp_servers": [{"name": "wiki", "authorization_token": key}]},
    "deep down": lambda key: {"extra_body": {"data_sources": [{"auth": {"key": key}}]}},
    "camel case": lambda key: {"provider": {"azure": {"apiKey": key, "clientSecret": key}}},
    "headers": lambda key: {"server": {"extra_headers": {"X-Anything": key}}},
    "a pair": lambda key: {"server": {"sent": [("X-Api-Key", key)]}},
    "a named value": lambda key: {"server": [{"name": "Authorization", "value": key}]},
    "variables": lambda key: {"server": {"env": {"GITHUB_TOKEN": key, "SEARCH_KEY": key}}},
    "flags": lambda key: {"server": {"args": ["--api-key", key, f"--token={key}"]}},
    "a login": lambda key: {"url": f"postgres://app:{key}@db.test/shop"},
    "a query": lambda key: {"url": f"https://mcp.test/sse?v=2&api_key={key}&sig={key}"},
    "properties": lambda key: {"connection": {"properties": {"apiKey": key}}},
    "beside a schema": lambda key: {"form": {"properties": {}, "token": key}},
    "its form": lambda key: {"passed": [f"Bearer {key}", f"sk-{key}{key}"]},
}


def everything(seen):
    return json.dumps([span.attributes for span in seen.spans])


@pytest.mark.parametrize("place", HIDING_PLACES.values(), ids=HIDING_PLACES)
def test_a_credential_is_not_stored_and_rotating_it_makes_no_version(seen, place):
    for key in ("madeup0001", "madeup0002"):
        hosted = {"type": "mcp", "server_label": "wiki", **place(key)}
        model = ScriptedChatModel(["ok"]).bind(tools=[hosted], **place(key))
        with observe.run("a", metadata=place(key)):
            with observe.module("declared") as module:
                module.declare(model=model, tools=[hosted], runtime=place(key), extra=place(key))
            with observe.module("calls") as module:
                model.invoke("hi")
                module.record_llm(payload={"messages": ["hi"], **place(key)})

    assert "madeup" not in everything(seen)
    assert "wiki" in json.dumps(seen.runs[0].nodes("llm")[0].tools)
    assert len({run.module("declared").fingerprint for run in seen.runs}) == 1
    assert len({run.module("calls").span.attributes["obagent.variant"] for run in seen.runs}) == 1


def test_a_real_client_still_sends_what_is_not_stored(seen):
    servers = [{"type": "url", "name": "wiki", "url": "u", "authorization_token": "madeup1"}]
    with ModelServer() as server, observe.run("a"):
        server.anthropic([{"type": "text", "text": "ok"}], {"input_tokens": 9, "output_tokens": 2})
        server.anthropic_model().bind(mcp_servers=servers).invoke("hi")

    assert server.requests[0]["mcp_servers"] == servers
    assert seen.run.flow[0].parameters["mcp_servers"] == [
        {"type": "url", "name": "wiki", "url": "u"}
    ]


def test_a_tools_schema_keeps_its_properties_and_loses_a_secret_default(seen):
    @tool
    def sign_in(password: str, headers: dict, api_key: str = "madeup1", region: str = "eu") -> str:
        """Signs in. Token: the one from the mail."""

    with observe.run("a"), observe.module("m") as module:
        module.declare(tools=[sign_in])
        ScriptedChatModel(["ok"]).bind_tools([sign_in]).invoke("hi")

    for (recorded,) in (seen.run.module("m").structure["tools"], seen.run.nodes("llm")[0].tools):
        properties = recorded["parameters"]["properties"]
        assert {name: one.get("default") for name, one in properties.items()} == {
            **dict.fromkeys(("password", "headers", "api_key")),
            "region": "eu",
        }
        assert recorded["description"] == "Signs in. Token: the one from the mail."


def test_what_only_sounds_like_a_credential_stays_part_of_the_version(seen):
    harmless = {
        "max_tokens": 5,
        "max_token": 5,
        "stop_token": "</s>",
        "prompt_cache_key": "faq",
        "secretary": "Basic knowledge",
        "use_auth": True,
        "table": {"headers": ["Name", "Age"]},
        "stop": ["password", "end"],
        "url": "https://docs.test/a@b?page=2",
        "schema": {"type": "object", "properties": {"token": {"type": "string"}}},
    }
    with observe.run("a"), observe.module("m") as module:
        module.declare(system_prompt="password: ask", runtime=harmless, extra=harmless)

    expected = {"system_prompt": "password: ask", "parameters": harmless, **harmless}
    expected["output_schema"] = expected.pop("schema")
    assert seen.run.module("m").structure == expected
