from types import SimpleNamespace

import pytest

from obagent_console.modules.verdicts.changes import changes_between
from obagent_console.modules.verdicts.churn import churn_of


def listed(before, after):
    return [(c.part, c.item, c.before, c.after) for c in changes_between(before, after)]


def test_each_parameter_and_tool_is_a_change_of_its_own():
    search, book = {"name": "search"}, {"name": "book"}
    before = {"parameters": {"temperature": 0, "top_p": 1}, "tools": [search], "model": "a"}
    after = {"parameters": {"temperature": 0.5, "top_p": 1}, "tools": [search, book], "model": "b"}
    assert listed(before, after) == [
        ("model", "", "a", "b"),
        ("parameters", "temperature", "0", "0.5"),
        ("tools", "book", None, '{\n  "name": "book"\n}'),
    ]


def test_a_new_order_of_tools_is_a_change():
    a, b = {"name": "a"}, {"name": "b"}
    assert listed({"tools": [a, b]}, {"tools": [b, a]}) == [
        ("tools", "", '[\n  "a",\n  "b"\n]', '[\n  "b",\n  "a"\n]')
    ]


def test_an_edited_graph_node_reads_as_its_source():
    before, after = (
        {"graph": {"nodes": [{"key": "plan", "source": s}]}} for s in ("x = 1", "x = 2")
    )
    [change] = changes_between(before, after)
    assert (change.item, change.after, change.is_code) == ("nodes.plan.source", "x = 2", True)


@pytest.mark.parametrize("odd", ["text", 7, [1, 1], [{"name": "a"}, {"name": "a"}], {"nodes": 3}])
@pytest.mark.parametrize("part", ["tools", "parameters", "graph"])
def test_a_misshapen_structure_still_shows_its_change(part, odd):
    assert {change.part for change in changes_between({}, {part: odd})} == {part}


def churn(prompts, runs_each):
    versions = [SimpleNamespace(runs=runs_each, is_variant=False) for _ in prompts]
    structures = [{"system_prompt": prompt} for prompt in prompts]
    return churn_of(versions, list(map(changes_between, structures, structures[1:])))


@pytest.mark.parametrize(
    ("prompt", "runs_each", "cause", "example"),
    [
        ("Today is 2026-03-0{n}.", 900, "time", ("2026-03-01", "2026-03-02")),
        ("今天是2026年3月{n}日。", 900, "time", ("2026年3月1", "2026年3月2")),
        ("Use <Client at 0x7f3a9c00{n}b>.", 1, "identifier", ("0x7f3a9c001b", "0x7f3a9c002b")),
        ("The basket holds {n} items.", 1, "number", ("1", "2")),
        ("Greet {name}.", 1, "text", ("x", "xx")),
    ],
)
def test_churn_is_traced_to_what_keeps_changing(prompt, runs_each, cause, example):
    found = churn([prompt.format(n=n, name="x" * n) for n in range(1, 6)], runs_each)
    assert (found.part, found.cause, found.example) == ("system_prompt", cause, example)


def test_versions_that_are_few_or_well_used_are_no_churn():
    assert churn([f"Answer in {n} words." for n in range(5)], runs_each=40) is None
    assert churn([f"Today is 2026-03-0{n}." for n in range(1, 5)], runs_each=1) is None
