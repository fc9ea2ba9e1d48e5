"""A graph that waits for a person, and then goes on.

`interrupt()` ends the run as paused, not failed. The thread id ties both runs into one session.
"""

import uuid
from typing import TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from obagent_otel import observe, testing


class Refund(TypedDict, total=False):
    order: str
    amount: int
    approved: bool
    result: str


def price(refund: Refund):
    return {"amount": 480}


def approve(refund: Refund):
    answer = interrupt({"question": f"Refund {refund['amount']} for {refund['order']}?"})
    return {"approved": answer == "yes"}


def pay(refund: Refund):
    return {"result": "refunded" if refund["approved"] else "declined"}


builder = StateGraph(Refund).add_sequence([price, approve, pay]).add_edge(START, "price")
graph = builder.compile(checkpointer=InMemorySaver(), name="refund")


def main():
    thread = {"configurable": {"thread_id": f"refund-{uuid.uuid4().hex[:8]}"}}
    with observe.run(agent="pause_for_approval", project="examples", objective="Ask for approval"):
        question = graph.invoke({"order": "A-1042"}, thread)["__interrupt__"][0].value
    with observe.run(agent="pause_for_approval", project="examples", objective="Go on, approved"):
        return question, graph.invoke(Command(resume="yes"), thread)


if __name__ == "__main__":
    with testing.capture(forward=True) as recorded:
        question, refund = main()

    paused, resumed = recorded.runs
    assert (paused.status, resumed.status) == ("paused", "success")
    assert paused.span.attributes["session.id"] == resumed.span.attributes["session.id"]
    assert refund["result"] == "refunded"

    print(recorded.report())
    print("See: the first run paused with its question, and both runs on one session's page.")
