import json

from langchain_core.runnables import RunnableLambda

from obagent_otel import configure, observe
from obagent_otel.integrations.langgraph import wrap
from obagent_otel.testing import ScriptedChatModel
from tests.support.graphs import QUESTION, add, adding_agent


def labels(run):
    found = run.span.attributes
    metadata = json.loads(found.get("obagent.metadata", "{}"))
    return metadata, found.get("obagent.tags", []), found.get("user.id"), found.get("session.id")


def test_a_run_takes_metadata_and_tags(seen):
    with observe.run("a", metadata={"tier": 2, "none": None, "user_id": 7}, tags=["x", "y", "x"]):
        pass
    with observe.run("b", tags="alone"):
        pass

    assert list(map(labels, seen.runs)) == [
        ({"tier": 2}, ["x", "y"], "7", None),
        ({}, ["alone"], None, None),
    ]


def test_tags_given_as_a_mapping_are_still_a_slot_and_also_metadata(seen):
    with observe.run("a", tags={"tier": "gold"}):
        pass

    assert (seen.run.slots, labels(seen.run)[0]) == ({"tags": {"tier": "gold"}}, {"tier": "gold"})


def test_a_configs_labels_and_ids_become_the_runs_without_langchains_own(seen):
    metadata = {"user_id": "u7", "session_id": "s7", "tenant": "gold"}
    config = {"metadata": metadata, "tags": ["beta"], "configurable": {"thread_id": "t1"}}
    wrap(adding_agent(name="adder")).invoke(QUESTION, config)

    assert labels(seen.run) == ({"tenant": "gold", "thread_id": "t1"}, ["beta"], "u7", "s7")


def test_every_outermost_call_adds_its_own_and_the_first_value_stands(seen):
    inner = ScriptedChatModel(["ok"]).with_config(tags=["inner"])
    with observe.run("a", user_id="given", metadata={"tier": "gold"}), observe.module("m"):
        config = {"metadata": {"tier": "tin", "user_id": "other", "by": "model"}, "tags": ["m"]}
        ScriptedChatModel(["ok"]).invoke("hi", config)
        add.invoke({"a": 1, "b": 2}, {"metadata": {"by": "tool"}, "tags": ["t"]})
        RunnableLambda(inner.invoke).invoke("hi", {"tags": ["c"]})

    assert labels(seen.run) == ({"tier": "gold", "by": "model"}, ["m", "t", "c"], "given", None)


def test_labels_pass_the_mask_and_the_content_switch(seen):
    configure(mask=lambda name, value: json.loads(json.dumps(value).replace("ann", "***")))
    with observe.run("a", metadata={"who": "ann"}, tags=["ann"]):
        pass
    configure(capture_content=False)
    with observe.run("b", metadata={"who": "ann", "session_id": "s"}, tags=["ann"]):
        pass

    assert list(map(labels, seen.runs)) == [
        ({"who": "***"}, ["***"], None, None),
        ({}, [], None, "s"),
    ]
    assert seen.runs[0].span.attributes["obagent.masked"] == ["obagent.metadata", "obagent.tags"]


def test_metadata_that_is_no_mapping_is_refused_in_the_log(seen, caplog):
    with observe.run("a", metadata=["x"]):
        pass

    assert "metadata= takes a dict" in caplog.text
