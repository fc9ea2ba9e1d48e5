"""Plan and execute: a back edge, rounds, and checks that run in parallel.

`round_anchor="plan"` starts a new round each time that the planner runs.
"""

from typing import TypedDict

from langgraph.graph import END, START, StateGraph

from obagent_otel import observe, testing
from obagent_otel.integrations.langgraph import graph_spec

PRICES = {"train": 120, "coach": 40, "hotel": 210, "hostel": 90}
BUDGET = 200


class Trip(TypedDict, total=False):
    plan: list[str]
    bookings: dict[str, int]
    complaints: list[str]


def scripted_planner(messages):
    complaints = messages[-1].text
    if "330" in complaints:
        return "coach, hotel"
    return "coach, hostel" if "250" in complaints else "train, hotel"


model = testing.ScriptedChatModel(scripted_planner, delay_s=0.02)


@observe.llm(key="plan", title="Plan", system_prompt="List what to book.", model=model)
def write_plan(goal: str, complaints: list[str]) -> list[str]:
    return observe.call().split(", ")


@observe.code(title="Within budget")
def check_budget(bookings: dict[str, int]) -> str:
    total = sum(bookings.values())
    return f"It costs {total}, and the budget is {BUDGET}." if total > BUDGET else ""


@observe.code(title="Has a bed")
def check_bed(bookings: dict[str, int]) -> str:
    return "" if bookings.keys() & {"hotel", "hostel"} else "There is nowhere to sleep."


def plan(trip: Trip):
    return {"plan": write_plan("A weekend by the sea", trip.get("complaints", []))}


def execute(trip: Trip):
    return {"bookings": {item: PRICES[item] for item in trip["plan"]}}


def check(trip: Trip):
    bookings = trip["bookings"]
    found = observe.run_parallel([lambda: check_budget(bookings), lambda: check_bed(bookings)])
    return {"complaints": [complaint for complaint in found if complaint]}


builder = StateGraph(Trip).add_sequence([plan, execute, check]).add_edge(START, "plan")
builder.add_conditional_edges(
    "check", lambda trip: "again" if trip["complaints"] else "done", {"again": "plan", "done": END}
)
graph = builder.compile()


def main():
    with observe.run(
        agent="plan_and_execute",
        project="examples",
        objective="Book a weekend within budget",
        spec=graph_spec(graph),
        round_anchor="plan",
    ) as run:
        trip = graph.invoke({"complaints": []})
        run.finish(final_output=trip["bookings"], ok=True)
    return trip


if __name__ == "__main__":
    with testing.capture(forward=True) as recorded:
        trip = main()

    run = recorded.run
    assert trip["bookings"] == {"coach": 40, "hostel": 90}
    assert len(run.modules("plan")) == 3
    assert [edge["to"] for edge in run.structure["graph"]["edges"] if edge.get("loop")] == ["plan"]
    for checks in run.modules("check"):
        assert len(checks.flow) == 2
        assert len({node.fanout_group for node in checks.flow} - {""}) == 1

    print(recorded.report())
    print("See: the selector for three rounds, and the edge from check back to plan.")
