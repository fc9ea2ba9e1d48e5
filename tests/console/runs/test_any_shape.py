"""JSON attributes are only known to be JSON. Whatever their shape, the page is drawn."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from obagent_console.reads.rows import Definition, Payload
from obagent_semconv.messages import EXTRAS
from tests.console.runs.rows import Rows, drawn
from tests.support.spans import message

STRUCTURE = ["system_prompt", "slots", "tools", "model", "parameters", "source", "graph"]
KEYS = [
    "nodes", "edges", "key", "name", "value", "origin", "inst_id", "from", "to", "label", "as",
    "function", "role", "parts", "type", "content", "obagent.messages", "last", "items", "get",
]  # fmt: skip
WORDS = ["text", "reasoning", "tool_call", "blob", "system", "assistant", "table", "0-1", "root"]
scalars = st.none() | st.booleans() | st.integers(-1, 2) | st.sampled_from(["", *WORDS, "x" * 2000])
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=6,
)


def with_keys(*keys):
    return st.fixed_dictionaries({}, optional=dict.fromkeys(keys, values))


parts = with_keys("type", "content", "name", "arguments", "response", "id", "uri")
messages = values | st.fixed_dictionaries({"role": values, "parts": st.lists(parts, max_size=2)})
slots = st.lists(with_keys("key", "name", "value", "items", "images", "origin"), max_size=2)


def page_with(module, structure=None, display=None, message=None, query=""):
    rows = Rows()
    rows.module("m", "root", fingerprint="f", payload_scope="s", **module)
    call = {"input_ranges": "0-1", "tools_number": 0, "output": [message], "parameters": display}
    rows.node("call", "m", type="llm", payload_scope="s", **call)
    described = {"kind": "agent", "title": "", "structure": structure, "display": display}
    rows.flat.definitions.append(Definition(module_key="p.a.m", fingerprint="f", **described))
    rows.flat.payloads.append(Payload(payload_scope="s", number=0, payload=message))
    rows.node("again", "m", seq=1, type="llm", payload_scope="s", **call)
    return drawn(rows, query)


@pytest.mark.slow
@given(
    st.fixed_dictionaries(
        {
            "slots": slots,
            "output": values,
            "images": values,
            "view": with_keys("summary", "fields", "items", "hide"),
        }
    ),
    st.none() | with_keys(*STRUCTURE),
    with_keys("graph", "node_titles", "tool_sources", "note"),
    messages,
)
def test_any_json_in_any_field_is_drawn_and_searched(module, structure, display, message):
    assert 'id="box-call"' in page_with(module, structure, display, message, query="absent")


def test_messages_that_are_written_out_in_a_slot_read_as_a_conversation():
    said = [
        {"role": "user", "parts": [{"type": "text", "content": f"turn {n}"}]} for n in range(40)
    ]
    page = page_with({"slots": [{"key": "messages", "value": said}]})
    assert "39 earlier messages" in page
    assert ">turn 39<" in page


def test_messages_within_messages_to_the_limit_of_nesting_are_drawn():
    value = "bottom"
    for _ in range(31):
        value = [{"role": "tool", "parts": [{"type": "tool_call_response", "response": value}]}]
    assert "bottom" in page_with({"output": value}, query="absent")


def test_no_reply_prompt_or_invalid_call_is_left_out_of_a_long_list():
    rows = Rows()
    prompts = [message("system", f"rule {n}.") for n in range(12)]
    replies = [message("assistant", f"sample {n}.") for n in range(25)]
    replies[0][EXTRAS] = {"invalid_tool_calls": [{"name": f"bad{n}"} for n in range(25)]}
    rows.node("call", "root", type="llm", input=prompts, output=replies)
    board, conversation = drawn(rows).split('id="conversation"')
    for text in ("rule 11.", "sample 24.", "bad24"):
        assert text in board and text in conversation


def test_a_graph_of_nothing_but_idle_middleware_does_not_break_the_page():
    assert 'id="box-m"' in page_with({}, display={"graph": {"nodes": [{"key": "A.after_model"}]}})


def test_what_a_view_calls_an_image_is_shown_though_it_is_no_address():
    view = {"items": {"key": "", "image": "photo"}}
    assert ">front.png<" in page_with({"output": [{"photo": {"file": "front.png"}}], "view": view})
