import pytest
from langchain_core.messages import AIMessage, HumanMessage

from obagent_evals.scorers import built_in
from obagent_otel._core.messages import json_value

STATE = json_value({"messages": [HumanMessage("Hi"), AIMessage("billing")], "turns": 1})
CALLS = [{"name": "find", "args": {"id": 1, "full": True}}, {"name": "find", "args": {"id": 2}}]


@pytest.mark.parametrize(
    ("scorer", "output", "expected", "score"),
    [
        ("exact", "billing\n", "billing", True),
        ("exact", "Billing", "billing", False),
        ("exact", STATE, "billing", True),
        ("exact", {"a": [1.0]}, {"a": [1]}, True),
        ("exact", {"a": 1, "b": 2}, {"a": 1}, False),
        ("exact", True, 1, False),
        ("exact", 5, "5", False),
        ("exact", "Done", {"output": "Done", "tools": []}, True),
        ("exact", "Done", {"tools": []}, None),
        ("contains", "It takes 30 Days.", "30 days", True),
        ("contains", "It takes 30 days.", ["30 days", "receipt"], False),
        ("contains", STATE, "Hi", False),
        ("json", '```json\n{"a": 1, "b": {"c": 2, "d": 3}}\n```', {"b": {"c": 2}}, True),
        ("json", {"a": [1, 2]}, '{"a": [1]}', False),
        ("json", "not JSON", {}, False),
        ("json", STATE, {"turns": 1}, True),
        ("json=equal", '{"a": 1, "b": 2}', {"a": 1}, False),
        ("close", 0.1 + 0.2, 0.3, True),
        ("close", " 1.5 ", "1,5", True),
        ("close", 1.001, 1, False),
        ("close", "about one", 1, False),
        ("close", True, 1, False),
        ("close=0.01", 1.01, 1, True),
        ("close=1%", 1011, 1000, False),
    ],
)
def test_an_output_is_compared_with_what_is_expected(scorer, output, expected, score):
    assert built_in(scorer).function(output, expected) is score


@pytest.mark.parametrize(
    ("scorer", "expected", "score"),
    [
        ("tools", "find, find", True),
        ("tools", ["find"], False),
        ("tools", [], False),
        ("tools", ["find", {"name": "find", "args": {"id": 1}}], True),
        ("tools", [{"name": "find", "args": {"id": 1}}] * 2, False),
        ("tools=ordered", ["find", {"name": "find", "args": {"id": 1}}], False),
        ("tools=ordered", {"output": "Done", "tools": ["find", "find"]}, True),
    ],
)
def test_tool_calls_are_compared_in_order_or_not(scorer, expected, score):
    assert built_in(scorer).function("Done", expected, CALLS) is score


@pytest.mark.parametrize(
    ("scorer", "expected"),
    [("close", "1,250"), ("close", "many"), ("contains", ""), ("tools", "It is booked.")],
)
def test_what_a_scorer_cannot_use_is_found_beforehand(scorer, expected):
    with pytest.raises(ValueError, match=r"is (not|empty)"):
        built_in(scorer).check(expected)
