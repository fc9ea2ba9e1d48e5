"""Long histories are handled as ranges, and still read as plain lists do."""

import cProfile
import pstats

import pytest
from hypothesis import given
from hypothesis import strategies as st

from obagent_console.reads.rows import Payload
from obagent_console.run.message_lists import PayloadScope
from obagent_console.run.messages import Message
from obagent_semconv.payloads import format_ranges
from tests.console.runs.rows import Rows, drawn
from tests.support.spans import message

numbers = st.integers(0, 8)
bounds = st.none() | st.integers(-9, 9)


@given(st.sets(numbers), st.lists(numbers), bounds, bounds)
def test_a_list_of_ranges_reads_as_the_list_of_its_messages(arrived, wanted, start, stop):
    known = {n: Message(f"m{n}", n, cut=n % 3 == 0) for n in arrived}
    found = PayloadScope(known.values()).messages(format_ranges(wanted))
    expected = [known.get(n, Message(None, n)) for n in wanted]
    part = found[start:stop]
    assert (list(part), len(part)) == (expected[start:stop], len(expected[start:stop]))
    assert list(reversed(found)) == expected[::-1]
    assert list(found.at(range(0, len(found), 2))) == expected[::2]
    assert list(found.flagged("cut")) == [item for item in expected if item.cut]
    assert found.starts_with(part) == (expected[: len(part)] == list(part))


def loop(turns, shape):
    """A tool loop in which every call gets the whole history."""
    rows, said = Rows(), [message("system", "Be brief."), message("user", "Go.")]
    rows.module("agent", "root", kind="agent")
    for turn in range(turns):
        call = {"type": "tool_call", "id": f"c{turn}", "name": "look"}
        reply, context = {"role": "assistant", "parts": [call]}, f"0-{len(said) - 1}"
        if shape == "clock in the prompt":
            context = f"{1000 + turn},1-{len(said) - 1}"
            prompt = message("system", f"It is {turn} o'clock.")
            rows.flat.payloads.append(Payload(payload_scope="", number=1000 + turn, payload=prompt))
        caller = "agent"
        if shape == "declared module a turn":
            slots = [{"key": "messages", "value": {"obagent.messages": context}}]
            rows.module(caller := f"m{turn}", "agent", 2 * turn, declared=True, slots=slots)
        rows.node(f"l{turn}", caller, 2 * turn, type="llm", input_ranges=context, output=[reply])
        rows.node(f"t{turn}", "agent", 2 * turn + 1, tool_call_id=f"c{turn}", output="ok")
        result = {"type": "tool_call_response", "id": f"c{turn}", "response": "ok"}
        said += [reply, {"role": "tool", "parts": [result]}]
    for number, item in enumerate(said):
        rows.flat.payloads.append(Payload(payload_scope="", number=number, payload=item))
    return rows


@pytest.mark.parametrize("shape", ["plain", "clock in the prompt", "declared module a turn"])
def test_each_further_turn_of_a_loop_adds_the_same_work_to_its_export(shape):
    def function_calls(turns):
        profile = cProfile.Profile(subcalls=False)
        profile.runcall(drawn, loop(turns, shape))
        return pstats.Stats(profile).total_calls

    drawn(loop(2, shape))
    # No limit of the page, such as the size of a window, lies between these.
    short, longer, longest = map(function_calls, (31, 35, 39))
    assert longest - longer == pytest.approx(longer - short, rel=0.001)
