"""A shop's support agent, run on the same tickets under two versions of one prompt.

A router sends each ticket to a tool loop or to a short answer. A code stage cleans the reply, and
three judges read it at once. The first prompt lets the model guess; the second makes it look the
order up. Every model here is a script, which has a real model's name only so that it gets a price.
"""

import re
import sys
from typing import Literal, TypedDict

from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.graph import END, START, StateGraph
from pydantic import BaseModel

from obagent_otel import flush, observe, testing
from obagent_otel.config import sdk_config
from obagent_otel.integrations.langgraph import graph_spec
from obagent_otel.observe import InputBlock, ViewField, ViewItems, ViewSpec
from obagent_otel.testing import ScriptedChatModel, reply, tool_call

PROMPTS = (
    "You answer support tickets for an outdoor shop.\nBe warm and brief.",
    "You answer support tickets for an outdoor shop.\nBe warm and brief.\n"
    "Always look up the order before you answer, and never guess a date.",
)
RULES = {
    "grounded": "The reply rests on what the tools returned.",
    "helpful": "The reply tells the customer what happens next.",
    "polite": "The reply is courteous.",
}
ORDER_QUESTIONS = (
    "Please track order {}.",
    "Order {} still has not come. I leave on Friday!",
    "我的订单 {} 什么时候能到？",
    "Any news on {}? It was meant as a gift.",
    "Can you track {} for me?",
    "I paid for {} last week and have heard nothing.",
)
TICKETS = [
    "Do you open on public holidays?",
    "Can I return boots that I have worn once?",
    *(ORDER_QUESTIONS[n % len(ORDER_QUESTIONS)].format(f"A-{1021 + n}") for n in range(20)),
]
ORDER_ID = re.compile(r"A-\d+")


@tool
def look_up_order(order_id: str) -> dict:
    """What an order holds, and whether it has left the warehouse."""
    item = ("tent", "rain jacket", "camping stove")[int(order_id[2:]) % 3]
    return {"order_id": order_id, "item": item, "status": "shipped"}


@tool
def track_parcel(order_id: str) -> dict:
    """Where an order's parcel is, and when it should arrive."""
    if order_id == "A-1030":
        return {"error": "The carrier has no record of this parcel."}
    return {"location": "regional depot", "arrives": "Thursday"}


class Verdict(BaseModel):
    passed: bool
    reason: str


def play_router(messages):
    return "order" if ORDER_ID.search(messages[-1].text) else "question"


def play_agent(messages):
    system, ticket = messages[0].text, messages[1].text
    order = ORDER_ID.search(ticket)[0]
    if messages[-1].type == "tool":
        if "no record" in messages[-1].text:
            return f"Sorry, I cannot find the parcel for {order}. We will write again tomorrow."
        if "订单" in ticket:
            return f"您的订单 {order} 已到达配送中心，预计**周四**送达。"
        return f"Order {order} is at the regional depot and should arrive on **Thursday**. Thanks!"
    if "Always look up" not in system and "track" not in ticket:
        return reply("Thanks for waiting! It should be with you soon.", reasoning="Most orders do.")
    return reply(
        "",
        tool_call("look_up_order", order_id=order),
        tool_call("track_parcel", order_id=order),
        reasoning=f"I need the status of {order} and where its parcel is. Both can be had at once.",
    )


def play_judge(messages):
    prompt = messages[-1].text
    if "soon" in prompt and RULES["polite"] not in prompt:
        return Verdict(passed=False, reason="It promises a delivery without having checked.")
    return Verdict(passed=True, reason="Nothing in the reply breaks the rule.")


def scripted(script, delay_s):
    return ScriptedChatModel(script, model_name="gpt-4o-mini", provider="openai", delay_s=delay_s)


router_model = scripted(play_router, 0.01)
agent_model = scripted(play_agent, 0.03)
judge_model = scripted(play_judge, 0.02)
faq_model = scripted(lambda _: "Yes. Our help page has the details. Thanks for asking!", 0.02)


class State(TypedDict, total=False):
    system_prompt: str
    ticket: str
    topic: Literal["order", "question"]
    reply: str
    verdicts: list[dict]


@observe.llm(
    key="route", title="Route", system_prompt="Say: order or question.", model=router_model
)
def choose_topic(ticket: str) -> str:
    return observe.call()


@observe.llm(key="faq", title="Answer a question", system_prompt="Be brief.", model=faq_model)
def answer_question(ticket: str) -> str:
    return observe.call()


@observe.code(key="tidy", title="Tidy the reply")
def tidy_reply(text: str) -> str:
    """Takes out anything shaped like a card number, and signs off."""
    return re.sub(r"\b\d{13,19}\b", "[card]", text).strip() + "\n\nThe support desk"


def resolve(state: State):
    tools = [look_up_order, track_parcel]
    view = ViewSpec(fields=[ViewField("reply", "Reply", as_="md")])
    with observe.module("resolve", kind="agent", title="Resolve the order", view=view) as ctx:
        prompt = ctx.declare(
            system_prompt=state["system_prompt"],
            tools=tools,
            model=agent_model,
            blocks=[
                InputBlock("Ticket", state["ticket"], key="ticket", optional=False),
                InputBlock("Earlier tickets", "", key="history"),
            ],
        )
        agent = create_agent(agent_model, tools, system_prompt=state["system_prompt"])
        messages = agent.invoke({"messages": [("user", prompt)]})["messages"]
        # The module's job is to find the parcel. A reply without that is a job not done.
        found = any(message.type == "tool" and "arrives" in message.text for message in messages)
        ctx.set_output({"reply": messages[-1].text, "parcel_found": found}, ok=found)
    return {"reply": messages[-1].text}


def review(state: State):
    def judge(branch, rule):
        branch.declare(
            system_prompt="Say whether the reply keeps the rule.",
            model=judge_model,
            blocks=[
                InputBlock("Rule", RULES[rule], key="rule", optional=False),
                InputBlock("Reply", state["reply"], key="reply", optional=False),
            ],
        )
        verdict = observe.call(schema=Verdict)
        branch.set_output(verdict, ok=True)
        return {"rule": rule, **verdict.model_dump()}

    view = ViewSpec(items=ViewItems("verdicts", as_="table"))
    with observe.module("review", kind="workflow", title="Review", view=view) as ctx:
        ctx.declare(blocks=[InputBlock("Reply", state["reply"], key="reply", optional=False)])
        titles = [f"Judge: {rule}" for rule in RULES]
        verdicts = ctx.map("judge", judge, RULES, keys=list(RULES), titles=titles)
        ctx.set_output({"verdicts": verdicts}, ok=True)
    return {"verdicts": verdicts}


builder = StateGraph(State)
builder.add_node("route", lambda state: {"topic": choose_topic(state["ticket"])})
builder.add_node("resolve", resolve)
builder.add_node("faq", lambda state: {"reply": answer_question(state["ticket"])})
builder.add_node("tidy", lambda state: {"reply": tidy_reply(state["reply"])})
builder.add_node("review", review)
builder.add_edge(START, "route")
builder.add_conditional_edges(
    "route", lambda state: state["topic"], {"order": "resolve", "question": "faq"}
)
builder.add_edge("resolve", "tidy").add_edge("faq", "tidy")
builder.add_edge("tidy", "review").add_edge("review", END)
graph = builder.compile()


def answer(ticket, system_prompt):
    with observe.run("support", project="demo", objective=ticket, spec=graph_spec(graph)) as run:
        state = graph.invoke({"ticket": ticket, "system_prompt": system_prompt})
        passed = all(verdict["passed"] for verdict in state["verdicts"])
        run.finish(final_output={"reply": state["reply"], "passed_review": passed}, ok=True)
    return passed


def main():
    return [sum(answer(ticket, prompt) for ticket in TICKETS) for prompt in PROMPTS]


if __name__ == "__main__":
    with testing.capture(forward=True) as recorded:
        before, after = main()

    resolvers = [module for run in recorded.runs for module in run.modules("resolve")]
    assert len({module.fingerprint for module in resolvers}) == len(PROMPTS)
    assert before < after

    print(f"Of {len(TICKETS)} replies, {before} passed review under the first prompt,")
    print(f"and {after} under the second.\n")
    if not (sdk_config().endpoint and flush(60)):
        sys.exit("The runs reached no server. `obagent demo` starts one and runs this file.")
    console = sdk_config().console_url
    print(f"  One run, in four sections    {console}/runs/{recorded.runs[-1].run_id}")
    print(f"  All runs                     {console}/")
    print(f"  Is the new prompt better?    {console}/compare?key=demo.support.resolve")
