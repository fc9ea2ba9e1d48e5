"""A LangGraph graph with nothing declared: one `observe.run` around it is the only line added.

Each node becomes an undeclared module, with its state as input and its update as output.
"""

import operator
from typing import Annotated, TypedDict

from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import tool
from langgraph.graph import END, START, StateGraph

from obagent_otel import observe, testing

SYSTEM = "Answer from the facts alone."
model = testing.ScriptedChatModel(["Yes: ferries run in wind up to 25 knots."], cycle=True)


class State(TypedDict):
    question: str
    facts: Annotated[list[str], operator.add]
    answer: str


class Handbook(BaseRetriever):
    def _get_relevant_documents(self, query, *, run_manager):
        return [Document("Ferries run in wind up to 25 knots.", metadata={"page": 4})]


@tool
def wind(harbour: str) -> str:
    """The wind at a harbour right now."""
    return f"{harbour}: 18 knots"


def read_handbook(state: State):
    return {"facts": [page.page_content for page in Handbook().invoke(state["question"])]}


def check_weather(state: State):
    return {"facts": [wind.invoke({"harbour": "North Quay"})]}


def answer(state: State):
    prompt = "\n".join([state["question"], *state["facts"]])
    return {"answer": model.invoke([("system", SYSTEM), ("user", prompt)]).text}


builder = StateGraph(State).add_node(read_handbook).add_node(check_weather).add_node(answer)
builder.add_edge(START, "read_handbook").add_edge(START, "check_weather")
builder.add_edge(["read_handbook", "check_weather"], "answer").add_edge("answer", END)
graph = builder.compile(name="ferry")


def main():
    with observe.run(agent="graph_undeclared", project="examples", objective="Will it sail?"):
        return graph.invoke({"question": "Will the ferry sail today?"})


if __name__ == "__main__":
    with testing.capture(forward=True) as recorded:
        state = main()

    nodes = {module.title: module for module in recorded.run.walk()}
    assert not any(nodes[name].declared for name in ("read_handbook", "check_weather", "answer"))
    assert nodes["answer"].output == {"answer": state["answer"]}
    assert len([node for node in recorded.run.nodes("call") if node.fanout_group]) == 2

    print(recorded.report())
    print("See: two nodes side by side, then the answer, each labelled as undeclared.")
