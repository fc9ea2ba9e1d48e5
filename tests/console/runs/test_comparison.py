"""What counts as a difference between two runs, and when none can be claimed."""

import pytest

from obagent_console.run.loading import LoadedRun
from obagent_console.side_by_side.comparison import Comparison
from tests.console.runs.rows import Rows
from tests.support.spans import message


def compared(build, *sides):
    runs = []
    for side in sides:
        build(rows := Rows(), side)
        runs.append(LoadedRun(rows.flat, "r"))
    return Comparison(*runs, tuple(run.tree.root for run in runs))


def by_id(first, *values):
    return {f"{first + n:08}-0000-4000-8000-000000000000": v for n, v in enumerate(values)}


@pytest.mark.parametrize("nest", [lambda value: value, lambda value: [value]], ids=["top", "deep"])
@pytest.mark.parametrize(("first", "differing"), [("yes", 0), ("no", 1)])
def test_values_under_generated_ids_are_compared_and_the_ids_are_not(nest, first, differing):
    def build(rows, output):
        rows.module("step", "root", output=nest(output))

    assert (
        len(compared(build, by_id(1, "yes", "x"), by_id(5, first, "x")).differing())
        == 2 * differing
    )


def test_the_first_of_two_slots_with_one_key_is_compared():
    def build(rows, text):
        slots = [{"key": "doc", "value": {"text": value}} for value in (text, "same")]
        rows.module("step", "root", slots=slots)

    assert compared(build, "a", "b").counts()["input"] == 1


def left_out_for_its_size(rows, _side):
    rows.module("step", "root", problems=["its content is left out"])


def masked_inside_a_tool(rows, _side):
    rows.node("tool", "root")
    rows.node("inner", "root", seq=1, masked=["gen_ai.tool.call.result"])
    rows.flat.parents = {"inner": "tool"}


def context_that_never_arrived(rows, _side):
    context = {"input_ranges": "0-1", "input": {"obagent.messages": "0-1"}}
    rows.node("call", "root", type="llm", output=[message("assistant", "Yes")], **context)


def tool_without_its_result(rows, _side):
    rows.node("tool", "root", missing=["result"])


def module_that_never_arrived(rows, _side):
    rows.node("tool", "absent")


@pytest.mark.parametrize(
    "build",
    [
        left_out_for_its_size,
        masked_inside_a_tool,
        context_that_never_arrived,
        tool_without_its_result,
        module_that_never_arrived,
    ],
)
def test_runs_whose_content_is_not_all_there_are_not_called_the_same(build):
    comparison = compared(build, "a", "b")
    assert (comparison.differing(), comparison.is_partial) == ([], True)
