import pytest
from hypothesis import given
from hypothesis import strategies as st

from obagent_semconv import attributes, json_text, read_attributes, validate
from obagent_semconv.payloads import format_ranges, parse_ranges

MODULE = {"obagent.module_key": "a.b"}


def test_a_key_alone_is_valid_and_other_attributes_are_not_ours_to_judge():
    assert validate({**MODULE, "http.route": None, "gen_ai.request.model": 7}) == []


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("seq", "3", 3),
        ("seq", 3.0, 3),
        ("ok", "False", False),
        ("caller", "00F067AA0BA902B7", "00f067aa0ba902b7"),
        ("task_id", 17, "17"),
        ("annotation.score", "0.5", 0.5),
        ("structure", {"model": "m"}, {"model": "m"}),
        ("output", "[1e999, 0.5]", ["1e999", 0.5]),
        ("output", "plain words", "plain words"),
        ("output", '{"n": 18446744073709551617, "x": NaN}', {"n": 2**64 + 1, "x": "NaN"}),
        ("slots", '{"q": "\\u5317\\u4eac"}', [{"key": "q", "name": "q", "value": "北京"}]),
        ("slots", '[{"name": "Q", "value": 0}]', [{"key": "Q", "name": "Q", "value": 0}]),
        ("payload.input", "0-2,7", [range(3), range(7, 8)]),
    ],
)
def test_readers_accept_every_allowed_spelling(name, value, expected):
    assert read_attributes({f"obagent.{name}": value}) == ({f"obagent.{name}": expected}, [])


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("module_key", " ", "must not be empty"),
        ("kind", "chain", "must be one of agent, llm, code, workflow"),
        ("seq", -1, "must be a whole number"),
        ("seq", True, "must be a whole number"),
        ("ok", "maybe", "must be true or false"),
        ("run_id", "run-1", "must be 32 hex digits"),
        ("structure", "{'model': 'm'}", "cannot be read as JSON"),
        ("structure", "[]", "must be a JSON object"),
        ("structure", '{"a":' * 129 + "1" + "}" * 129, "nested deeper than 128"),
        ("structure", "[" * 100_000, "nested deeper than 128"),
        ("structure", '{"tools": "search"}', "must give tools as an array"),
        ("structure", '{"slots": [{"key": "q", "value": "hi"}]}', "holds slot values"),
        ("slots", "[1]", "must give slot 0 as an object"),
        ("slots", '[{"key": "q"}, {"key": "q"}]', "two slots the same key"),
        ("annotation.score", "nan", "must be a finite number"),
        ("payload.input", "0-999999999", "at most 100,000"),
        ("payload.input", "5-2", "ascending ranges"),
        ("fanout_group", "g", "no effect without obagent.seq"),
        ("pending.revision", 1, "no effect without obagent.pending"),
        ("moduleKey", "a", "did you mean obagent.module_key?"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_each_fault_is_named(name, value, message):
    [problem] = validate({**MODULE, f"obagent.{name}": value})
    assert problem.attribute == f"obagent.{name}"
    assert message in str(problem)


def test_module_attributes_without_a_key_are_reported():
    assert [str(problem) for problem in validate({"obagent.output": "x"})] == [
        "obagent.output has no effect without obagent.module_key"
    ]


def test_a_bad_value_costs_only_its_field():
    values, problems = read_attributes({**MODULE, "obagent.seq": "first", "obagent.title": "T"})
    assert values == {**MODULE, "obagent.title": "T"}
    assert [problem.attribute for problem in problems] == ["obagent.seq"]


JSON = st.recursive(
    st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["key", "slots", "x"]), inner),
    max_leaves=6,
)


@given(JSON | JSON.map(json_text.dumps) | st.binary())
def test_any_value_is_either_read_or_reported(value):
    everything = dict.fromkeys(attributes.FORMATS, value)
    values, problems = read_attributes(everything)
    assert sorted([*values, *(problem.attribute for problem in problems)]) == sorted(everything)
    assert set(problems) <= set(validate(everything))


@given(st.lists(st.integers(0, 12)))
def test_ranges_keep_order_and_repeats(numbers):
    assert [n for run in parse_ranges(format_ranges(numbers)) for n in run] == numbers
