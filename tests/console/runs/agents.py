"""Real LangChain programs, recorded once for the console's tests. Prints each run's id by name."""

import json
import operator
import uuid
from typing import Annotated, TypedDict

from langchain.agents import create_agent
from langchain.agents.middleware import TodoListMiddleware
from langchain_core.documents import Document
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnablePassthrough
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import interrupt

from obagent_otel import observe
from obagent_otel.testing import ScriptedChatModel, reply, tool_call

LONG_PROMPT = "\n".join(f"Rule {number}: be kind." for number in range(60))
RUNS = {}


def run(name, **options):
    opened = observe.run(agent=name.partition(" ")[0], project="real", **options)

    def recorded(work):
        with opened as handle:
            RUNS[name] = handle.run_id
            work()

    return recorded


def ask(agent, text):
    return agent.invoke({"messages": [("user", text)]})


def with_fresh_id(name, **arguments):
    return tool_call(name, **arguments) | {"id": f"call_{uuid.uuid4().hex[:24]}"}


def stock_agent(answer):
    @tool
    def stock(item: str) -> str:
        """Counts what is on the shelves."""
        return answer

    return create_agent(
        ScriptedChatModel([reply("", with_fresh_id("stock", item="tea")), "Done."]), [stock]
    )


@tool
def task(order: str) -> str:
    """Hands an order to a researcher."""

    @tool
    def track(order: str) -> str:
        """Finds a parcel."""
        return f"{order} is at the depot"

    model = ScriptedChatModel([reply("", tool_call("track", order=order)), f"Found {order}."])
    researcher = create_agent(model, [track], name="researcher", system_prompt="You research.")
    return ask(researcher, f"Track {order}")["messages"][-1].content


@run("deep")
def deep():
    tasks = [with_fresh_id("task", order=order) for order in ("A-17", "B-2")]
    model = ScriptedChatModel([reply("", *tasks), "Both are **at the depot**."])
    agent = create_agent(
        model, [task], system_prompt=LONG_PROMPT, middleware=[TodoListMiddleware()]
    )
    ask(agent, "Report on my orders")


@run("loop", round_anchor="model")
def loop():
    @tool
    def look(page: int) -> str:
        """Leafs through the gazetteer."""
        return "filler\n" * 40 + f"found-{page}-here"

    looks = [reply("", with_fresh_id("look", page=page)) for page in range(1, 30)]
    ask(
        create_agent(ScriptedChatModel([*looks, "Read."]), [look], system_prompt=LONG_PROMPT),
        "Read it",
    )


@run("odd")
def odd():
    @tool(response_format="content_and_artifact")
    def chart() -> tuple[str, dict]:
        """Draws."""
        return "Drawn.", {"file": "revenue.png"}

    invalid = {"name": "chart", "args": '{"year": twenty', "id": "c2", "error": "no JSON"}
    replies = [reply("", tool_call("chart")), AIMessage("", invalid_tool_calls=[invalid])]
    ask(create_agent(ScriptedChatModel(replies), [chart]), "Draw")


for name, answer in [
    ("stock 1", "12 in stock"),
    ("stock 2", "12 in stock"),
    ("stock 3", "ERROR 500"),
]:
    run(name)(lambda answer=answer: ask(stock_agent(answer), "Any tea?"))


class Shelf(BaseRetriever):
    text: str

    def _get_relevant_documents(self, query, *, run_manager):
        return [Document(self.text)]


for name, day in [("rag 1", "Monday"), ("rag 2", "Friday")]:
    given = {"context": Shelf(text=f"We ship on {day}."), "question": RunnablePassthrough()}
    prompt = ChatPromptTemplate.from_messages(
        [("system", "Use: {context}"), ("user", "{question}")]
    )
    chain = given | prompt | ScriptedChatModel([f"On {day}."]) | StrOutputParser()
    run(name, session_id="real-rag")(lambda chain=chain: chain.invoke("When do you ship?"))


class State(TypedDict):
    log: Annotated[list[str], operator.add]


def line(checkpointer=None, **nodes):
    graph = StateGraph(State).add_sequence(list(nodes.items()))
    names = list(nodes)
    return graph.add_edge(START, names[0]).add_edge(names[-1], END).compile(checkpointer)


for name, word in [("line 1", "yes"), ("line 2", "no")]:
    steps = {
        "first": lambda state: {"log": ["hello"]},
        "second": lambda state, word=word: {"log": [word]},
        "third": lambda state: {"log": [state["log"][-1].upper()]},
    }
    run(name)(lambda steps=steps: line(**steps).invoke({"log": []}))


@run("pause", session_id="real-pause")
def pause():
    graph = line(InMemorySaver(), approve=lambda state: {"log": [interrupt("Refund 480?")]})
    graph.invoke({"log": ["refund"]}, {"configurable": {"thread_id": "real-pause"}})


print(json.dumps(RUNS))
