"""What comparisons and lists go by: stated outcomes, sessions, metadata and tags."""

import json

import pytest

from obagent_collector.projection.run_labels import MAX_NAMES, MAX_TAGS, MAX_VALUE_CHARS
from tests.support.scenarios import agent_span
from tests.support.spans import Trace, message
from tests.support.stores import deliver, pick, rows_of


@pytest.mark.parametrize(
    ("said", "is_stated"),
    [
        ({"ok": True, "ok_stated": True}, True),
        ({"ok": False, "ok_stated": False}, False),
        ({"ok": True}, None),
        ({"ok": False}, True),
        ({"ok": False, "error": "boom"}, False),
        ({"ok": True, "scope": "by-hand"}, True),
        ({"scope": "by-hand", "error": "boom"}, False),
        ({"ok_stated": True}, None),
    ],
)
def test_an_outcome_is_stated_only_if_its_author_gave_it(store, said, is_stated):
    trace = Trace(resource={"session.id": "s1"})
    module = trace.module("acme.support.judge", trace.root(), **said)
    trace.llm(module, input_tokens=1, output_tokens=1)
    deliver(store, trace.decoded())
    _, judge = rows_of(store, "oa_module_outcome", trace)
    assert pick([judge], "ok_stated", "session_id") == [(is_stated, "s1")]


@pytest.mark.parametrize("view", ["oa_run", "oa_run_index"])
def test_a_run_has_its_roots_metadata_and_tags(store, view):
    trace = Trace()
    metadata = json.dumps({"tier": "gold\0", "seats": 3, "none": None})
    trace.llm(trace.root(metadata=metadata, tags=["b", "a", "b"]))
    deliver(store, trace.decoded())
    assert pick(rows_of(store, view, trace), "metadata", "tags") == [
        ({"seats": "3", "tier": "gold\ufffd"}, ["b", "a"])
    ]


def test_an_undeclared_root_takes_them_from_its_run(store):
    trace = Trace()
    agent_span(trace, "planner", None, metadata='{"tier": "gold"}', tags=["beta"])
    deliver(store, trace.decoded())
    assert pick(rows_of(store, "oa_run", trace), "metadata", "tags") == [
        ({"tier": "gold"}, ["beta"])
    ]


def test_metadata_and_tags_past_their_limits_are_cut_and_say_so(store):
    trace = Trace()
    many = [f"n{n:03}" for n in range(100)]
    trace.root(metadata=json.dumps(dict.fromkeys(many, "x" * 2000)), tags=many)
    deliver(store, trace.decoded())
    [run] = rows_of(store, "oa_run", trace)
    assert run["metadata"] == dict.fromkeys(many[:MAX_NAMES], "x" * MAX_VALUE_CHARS)
    assert run["tags"] == many[:MAX_TAGS]
    assert len(rows_of(store, "oa_module_inst", trace)[0]["problems"]) == 2


def test_the_hosts_copy_of_an_adopted_span_is_not_counted_and_keeps_no_content(store):
    trace = Trace()
    root = trace.root()
    trace.llm(root, input_tokens=5, output_tokens=1)
    secret = [message("user", "unmasked")]
    trace.llm(root, placed=False, adopted=True, messages=secret, input_tokens=9, error="unmasked")
    deliver(store, trace.decoded())
    assert pick(rows_of(store, "oa_run", trace), "llm_calls", "input_tokens") == [(1, 5)]
    assert not rows_of(store, "oa_context", trace)
    assert len(store.trace(trace.id)) == 3
    assert "unmasked" not in repr(store.trace(trace.id))
