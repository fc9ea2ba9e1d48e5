"""The graph of `graph_undeclared.py`, declared.

`wrap` declares the topology and each node's source. A node can declare more, with a decorator or a
`with` block: here the answer declares its prompt, so an edit to it is a new version of that node.
"""

import operator
from typing import Annotated, TypedDict

from langchain_core.tools import tool
from langgraph.graph import END, START, StateGraph

from obagent_otel import observe, testing
from obagent_otel.integrations.langgraph import wrap
from obagent_otel.observe import InputBlock

SYSTEM = "Answer from the facts alone."
model = testing.ScriptedChatModel(["Yes: ferries run in wind up to 25 knots."], cycle=True)


class State(TypedDict):
    question: str
    facts: Annotated[list[str], operator.add]
    answer: str


@tool
def wind(harbour: str) -> str:
    """The wind at a harbour right now."""
    return f"{harbour}: 18 knots"


@observe.code(title="Read the handbook")
def read_handbook(state: State):
    return {"facts": ["Ferries run in wind up to 25 knots."]}


def check_weather(state: State):
    return {"facts": [wind.invoke({"harbour": "North Quay"})]}


def answer(state: State):
    with observe.module("answer", kind="llm", title="Answer the passenger") as ctx:
        prompt = ctx.declare(
            system_prompt=SYSTEM,
            model=model,
            blocks=[
                InputBlock("Question", state["question"], key="question", optional=False),
                InputBlock("Facts", value=state["facts"], key="facts"),
            ],
        )
        text = model.invoke([("system", SYSTEM), ("user", prompt)]).text
        ctx.set_output(text, ok=True)
    return {"answer": text}


builder = StateGraph(State).add_node(read_handbook).add_node(check_weather).add_node(answer)
builder.add_edge(START, "read_handbook").add_edge(START, "check_weather")
builder.add_edge(["read_handbook", "check_weather"], "answer").add_edge("answer", END)
graph = wrap(builder.compile(), "graph_declared", project="examples", objective="Will it sail?")


def main():
    return graph.invoke({"question": "Will the ferry sail today?"})


if __name__ == "__main__":
    with testing.capture(forward=True) as recorded:
        state = main()

    run = recorded.run
    node = run.module("answer")
    assert [node["key"] for node in run.structure["graph"]["nodes"]] == list(builder.nodes)
    assert node.declared
    assert node.structure["system_prompt"] == SYSTEM
    assert list(node.slots) == ["question", "facts"]
    assert node.output == state["answer"]

    print(recorded.report())
    print("See: the graph drawn under Structure, and the answer as one box with named slots.")
