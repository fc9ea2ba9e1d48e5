"""A recorded run, played again with no model, tool or network."""

import asyncio
import operator
import socket
import threading
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain_core.documents import Document
from langchain_core.language_models import FakeListLLM
from langchain_core.messages import ToolMessage
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import InjectedToolCallId, ToolException, tool
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send
from pydantic import BaseModel

import obagent_otel
from obagent_evals.trials.local_sink import collecting_spans
from obagent_otel import observe
from obagent_otel.testing import ReplayError, ScriptedChatModel, replay, tool_call
from tests.support.model_server import ModelServer

booked = []


@tool
def book(flight: str, seats: int = 1) -> dict:
    """Books a flight."""
    booked.append(flight)
    return {"code": f"{flight}-{len(booked)}"}


@pytest.fixture
def record(tmp_path):
    """Runs a program for real, and gives the file of its run and what it returned."""

    def recording(program, *arguments):
        file = tmp_path / "run.jsonl"
        with (
            file.open("wb") as out,
            collecting_spans(out.write),
            observe.run("trips", project="air"),
        ):
            result = program(*arguments)
        booked.clear()
        return file, result

    return recording


def again(file, program, *arguments, **options):
    with replay(file, **options), observe.run("trips", project="air"):
        return program(*arguments)


def silent():
    return ScriptedChatModel([])


def travel(model, prompt="Book it.\nBe brief.", tools=(book,), how="invoke"):
    agent, asked = (
        create_agent(model, tools, system_prompt=prompt),
        {"messages": [("user", "Oslo")]},
    )
    if how == "invoke":
        state = agent.invoke(asked)
    elif how == "stream":
        *_, (_mode, state) = agent.stream(asked, stream_mode=["messages", "values"])
    else:
        state = asyncio.run(agent.ainvoke(asked))
    return [message.text for message in state["messages"]]


def books_once():
    return ScriptedChatModel([tool_call("book", flight="SK1"), "Done."])


@pytest.mark.parametrize("how", ["invoke", "stream", "async"])
def test_an_agent_runs_again_with_no_model_and_no_side_effect(record, how):
    file, said = record(travel, books_once())

    assert again(file, lambda: travel(silent(), how=how)) == said
    assert (said[-2:], booked) == (['{"code": "SK1-1"}', "Done."], [])
    assert book.invoke({"flight": "SK2"}) == {"code": "SK2-1"}
    booked.clear()


def test_the_first_call_that_differs_is_shown_as_a_diff_with_its_module(record):
    file, _ = record(travel, books_once())

    with pytest.raises(ReplayError) as failure:
        again(file, travel, silent(), "Book it.\nBe thorough.")

    told = str(failure.value)
    assert "in air.trips.model differs from the recording" in told
    changed = [line for line in told.split("\n") if line[0] in "+-"][2:]
    assert changed == ['-Be brief.",', '+Be thorough.",']


def test_a_program_that_swallows_the_error_still_fails(record):
    def careful(flight):
        try:
            return book.invoke({"flight": flight})
        except BaseException:
            return "later"

    file, _ = record(careful, "SK1")

    with pytest.raises(
        ReplayError, match=r'(?s)tool call book.*-  "flight": "SK1"\n\+  "flight": "SK9"'
    ):
        again(file, careful, "SK9")
    assert booked == []


def test_a_call_too_many_and_a_call_too_few_both_fail(record):
    def bookings(count):
        return [book.invoke({"flight": "SK1"})["code"] for _ in range(count)]

    file, codes = record(bookings, 2)

    assert again(file, bookings, 2) == codes == ["SK1-1", "SK1-2"]
    with pytest.raises(ReplayError, match="is not in the recording"):
        again(file, bookings, 3)
    with pytest.raises(ReplayError, match="never made 1 recorded call"):
        again(file, bookings, 1)
    assert booked == []


class Survey(TypedDict):
    cities: list
    notes: Annotated[list, operator.add]


def survey(model, cities):
    def look(state):
        # Every branch asks this, and is told something else.
        mood = model.invoke("Pick a mood.").text
        return {"notes": [(mood, model.invoke(f"{state['city']}, {mood}").text)]}

    graph = StateGraph(Survey).add_node("look", look)
    graph.add_node("weather", lambda state: {"notes": [book.invoke({"flight": "WX"})["code"]]})
    graph.add_conditional_edges(
        START, lambda state: [Send("look", {"city": city}) for city in state["cities"]], ["look"]
    )
    return graph.add_edge(START, "weather").compile().invoke({"cities": cities})["notes"]


def test_parallel_branches_get_their_own_answers_in_any_order(record):
    moods = iter(range(100))
    model = ScriptedChatModel(lambda sent: f"{sent[0].text} {next(moods)}")
    cities = [f"city {n}" for n in range(8)]
    file, notes = record(survey, model, cities)

    for _ in range(5):
        assert again(file, survey, silent(), cities) == notes
    with pytest.raises(ReplayError, match=r"(?s)in air.trips.look differs.*\+.*Rome"):
        again(file, survey, silent(), [*cities[:-1], "Rome"])
    assert booked == []


def test_a_module_or_a_tool_that_is_live_runs_for_real(record):
    def trip(model):
        with observe.module("plan"):
            flight = model.invoke("Which?").text
        with observe.module("pay"):
            return book.invoke({"flight": flight})

    file, _ = record(trip, ScriptedChatModel(["SK1"]))

    assert again(file, trip, ScriptedChatModel(["SK1"]), live=["plan"]) == {"code": "SK1-1"}
    assert booked == []
    with pytest.raises(ReplayError, match=r"tool call book in air.trips.pay differs"):
        again(file, trip, ScriptedChatModel(["SK2"]), live=["plan"])
    again(file, trip, silent(), live="book")
    assert booked == ["SK1"]
    with pytest.raises(ReplayError, match="'plam', which is no module or tool"):
        again(file, trip, silent(), live=["plam"])
    booked.clear()


def test_text_that_is_ignored_may_differ(record):
    def ask(model, day):
        return model.invoke(f"Today is {day}.").text

    file, _ = record(ask, ScriptedChatModel(["Fine."]), "2026-03-01")

    assert again(file, ask, silent(), "2027-04-02", ignore=[r"\d{4}-\d\d-\d\d"]) == "Fine."


class SoldOut(LookupError):
    def __init__(self, flight, left):
        super().__init__(f"{flight} has {left} seats")


class Seat(BaseModel):
    row: int


@pytest.mark.parametrize("error", [SoldOut("SK1", 0), KeyError("SK1"), TimeoutError()])
def test_a_recorded_error_is_raised_again_and_a_result_has_its_type(record, error):
    @tool
    def seat(flight: str) -> Seat:
        """Finds a seat."""
        booked.append(flight)
        if flight == "SK1":
            raise error
        return Seat(row=7)

    def program():
        try:
            seat.invoke({"flight": "SK1"})
        except type(error) as raised:
            return str(raised), seat.invoke({"flight": "SK2"})

    file, result = record(program)

    assert again(file, program) == result == (str(error), Seat(row=7))
    assert booked == []


def test_a_command_a_handled_error_and_an_agent_inside_a_tool(record):
    @tool
    def hand_over(call_id: Annotated[str, InjectedToolCallId]) -> Command:
        """Asks a colleague."""
        text = ScriptedChatModel(["Ask Ada."]).invoke("Who?").text
        return Command(update={"messages": [ToolMessage(text, tool_call_id=call_id)]})

    @tool
    def refuse() -> str:
        """Fails."""
        raise ToolException("Closed.")

    refuse.handle_tool_error = True
    model = ScriptedChatModel([tool_call("hand_over"), tool_call("refuse"), "Sorry."])
    file, said = record(travel, model, "Help.", [hand_over, refuse])

    assert again(file, travel, silent(), "Help.", [hand_over, refuse]) == said
    assert said[2::2] == ["Ask Ada.", "Closed."]


def test_every_sort_of_observed_tool_is_answered(record):
    @observe.tool
    def seat(flight, row=7) -> Seat:
        booked.append(flight)
        return Seat(row=row)

    @observe.tool
    async def pay(amount):
        booked.append(amount)
        return {"paid": amount}

    @observe.tool
    def updates():
        booked.append("updates")
        yield from (1, 2)

    def program(amount):
        wrapped = tool(seat, description="Finds a seat.").invoke({"flight": "SK2"})
        return seat("SK1"), wrapped, asyncio.run(pay(amount)), list(updates())

    file, result = record(program, 5)

    assert again(file, program, 5) == result == (Seat(row=7), Seat(row=7), {"paid": 5}, [1, 2])
    with pytest.raises(ReplayError, match="tool call pay"):
        again(file, program, 6)
    assert booked == []


def test_a_retriever_is_answered(record):
    class Manual(BaseRetriever):
        def _get_relevant_documents(self, query, *, run_manager):
            booked.append(query)
            return [Document("30 days", id="d1", metadata={"page": 3})]

    file, found = record(Manual().invoke, "returns")

    assert (again(file, Manual().invoke, "returns"), booked) == (found, [])


@pytest.mark.slow
def test_a_real_client_needs_no_key_and_gives_its_structured_answer(record, monkeypatch):
    from langchain_openai import ChatOpenAI

    def program(url):
        model = ChatOpenAI(model="gpt-4o", base_url=url, use_responses_api=False, temperature=0.5)
        streamed = "".join(chunk.text for chunk in model.stream("Hello"))
        return streamed, model.with_structured_output(Seat).invoke("Which seat?")

    monkeypatch.setenv("OPENAI_API_KEY", "real")
    with ModelServer() as models:
        models.openai("Hi there")
        models.openai('{"row": 7}')
        file, result = record(program, models.url)
        monkeypatch.delenv("OPENAI_API_KEY")

        assert again(file, program, models.url) == result == ("Hi there", Seat(row=7))
        assert len(models.requests) == 2


@pytest.mark.slow
@pytest.mark.parametrize("client", ["anthropic", "openai, streamed", "responses"])
def test_a_real_clients_tool_loop_is_replayed(record, client):
    arguments, usage = '{"flight": "SK1"}', {"input_tokens": 5, "output_tokens": 2}
    with ModelServer() as models:
        if client == "anthropic":
            model = models.anthropic_model()
            call = {"type": "tool_use", "id": "t1", "name": "book", "input": {"flight": "SK1"}}
            models.anthropic([{"type": "text", "text": "Sure."}, call], usage)
            models.anthropic([{"type": "text", "text": "Done."}], usage)
        elif client == "responses":
            model = models.openai_model(use_responses_api=True)
            call = {"type": "function_call", "id": "f1", "call_id": "t1", "name": "book"}
            models.openai_response(None, call | {"arguments": arguments})
            models.openai_response("Done.")
        else:
            model = models.openai_model(use_responses_api=False, streaming=True)
            call = {"index": 0, "id": "t1", "type": "function"}
            models.openai(
                "", tool_calls=[call | {"function": {"name": "book", "arguments": arguments}}]
            )
            models.openai("Done.")
        file, said = record(travel, model)

        for how in ("invoke", "stream", "async"):
            assert again(file, lambda how=how: travel(model, how=how)) == said
        assert ("Done." in said, len(models.requests), booked) == (True, 2, [])


def test_a_call_that_cannot_be_answered_is_an_error(record):
    def by_hand():
        with observe.module("lookup") as module:
            module.record_tool("lookup", {"id": 1}, "found")

    for program in (by_hand, lambda: FakeListLLM(responses=["text"]).invoke("Hi")):
        file, _ = record(program)
        with pytest.raises(ReplayError, match="cannot be replayed: only LangChain's"):
            again(file, program)


def test_other_code_may_not_connect_unless_it_is_allowed(record):
    with socket.create_server(("127.0.0.1", 0)) as listening:

        def fetch():
            with observe.module("fetch"):
                socket.create_connection(listening.getsockname()).close()

        file, _ = record(fetch)
        with pytest.raises(ReplayError, match=r"in air.trips.fetch tried to connect to 127.0.0.1"):
            again(file, fetch)
        again(file, fetch, network=True)
        again(file, fetch, live=["fetch"])


def test_a_tool_on_a_thread_that_lost_its_context_does_not_run(record):
    file, _ = record(book.invoke, {"flight": "SK1"})
    results = []

    with replay(file):
        thread = threading.Thread(target=lambda: results.append(book.invoke({"flight": "SK1"})))
        thread.start()
        thread.join()

    assert (results, booked) == ([{"code": "SK1-1"}], [])


def test_a_file_that_cannot_be_replayed_says_why(record, tmp_path):
    (tmp_path / "examples.jsonl").write_text('{"slots": {"n": 1}}\n')
    with pytest.raises(ReplayError, match="is not what `obagent export --run` writes"):
        again(tmp_path / "examples.jsonl", print)

    obagent_otel.configure(max_value_bytes=2000)
    file, _ = record(lambda: ScriptedChatModel(["long " * 2000]).invoke("Hi"))
    with pytest.raises(ReplayError, match="too large to record whole"):
        again(file, lambda: silent().invoke("Hi"))

    obagent_otel.configure(capture_content=False)
    file, _ = record(book.invoke, {"flight": "SK1"})
    with pytest.raises(ReplayError, match="recorded without content"):
        again(file, print)
