"""Small real graphs and agents on scripted models."""

import operator
import textwrap
from itertools import pairwise
from typing import Annotated, TypedDict

from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.graph import END, START, StateGraph

from obagent_otel.testing import ScriptedChatModel, reply, tool_call

QUESTION = {"messages": [("user", "What is 1 + 2?")]}


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]
    extra: object


@tool
def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


def line(checkpointer=None, **nodes):
    """A graph that runs its nodes one after another."""
    builder = StateGraph(State)
    for name, node in nodes.items():
        builder.add_node(name, node)
    for source, target in pairwise([START, *nodes, END]):
        builder.add_edge(source, target)
    return builder.compile(checkpointer=checkpointer)


def says(word):
    return lambda state: {"log": [word]}


def calling(*calls):
    """A model that asks for these tool calls, and answers once it has their results."""
    return ScriptedChatModel(
        lambda messages: "3" if messages[-1].type == "tool" else reply("", *calls)
    )


def adding_agent(**options):
    return create_agent(calling(tool_call("add", a=1, b=2)), [add], **options)


def outline(text):
    return textwrap.dedent(text).strip()
