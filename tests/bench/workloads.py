"""Real LangGraph programs on a scripted model. They import no tracer, so all run the same."""

import random
from itertools import pairwise

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

WORDS = ("order", "parcel", "depot", "refund", "carrier", "invoice", "stock", "route", "delay")


def prose(seed, size_bytes):
    words = random.Random(seed).choices(WORDS, k=size_bytes // 5)
    return " ".join(words)[:size_bytes]


SYSTEM = SystemMessage(prose("system", 2048))
PAGES = [prose(page, 1200) for page in range(500)]


@tool
def search(query: str, page: int) -> str:
    """One page of the handbook's passages on a topic."""
    return PAGES[page]


class Model(BaseChatModel):
    """Asks for the next page until the conversation holds `pages` of them, and then answers."""

    pages: int

    @property
    def _llm_type(self):
        return "scripted"

    @property
    def _identifying_params(self):
        return {"model_name": "gpt-4o-mini", "temperature": 0}

    def _get_ls_params(self, stop=None, **kwargs):
        return {"ls_provider": "openai", "ls_model_name": "gpt-4o-mini", "ls_model_type": "chat"}

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        page = sum(message.type == "tool" for message in messages)
        call = {"name": "search", "args": {"query": "late parcel", "page": page}, "id": f"c{page}"}
        reply = AIMessage(
            f"Step {len(messages)}: I will check what the handbook says about late parcels.",
            tool_calls=[call] if page < self.pages else [],
            usage_metadata={"input_tokens": 600, "output_tokens": 30, "total_tokens": 630},
            response_metadata={"model_name": "gpt-4o-mini", "finish_reason": "stop"},
        )
        return ChatResult(generations=[ChatGeneration(message=reply)])


def model_node(pages):
    model = Model(pages=pages).bind(tools=[convert_to_openai_tool(search)])
    return lambda state: {"messages": [model.invoke([SYSTEM, *state["messages"]])]}


def ten_nodes():
    """Five model calls, three tool calls and two plain nodes, in a row."""
    kinds = {"model": model_node(3), "tools": ToolNode([search]), "plain": lambda state: {}}
    order = ["plain", *["model", "tools"] * 3, "model", "plain", "model"]
    names = [f"{kind}_{place}" for place, kind in enumerate(order)]
    builder = StateGraph(MessagesState)
    for name, kind in zip(names, order, strict=True):
        builder.add_node(name, kinds[kind])
    for edge in pairwise([START, *names]):
        builder.add_edge(*edge)
    return builder.compile()


def tool_loop(turns):
    builder = StateGraph(MessagesState)
    builder.add_node("model", model_node(turns)).add_node("tools", ToolNode([search]))
    builder.add_edge(START, "model").add_edge("tools", "model")
    builder.add_conditional_edges("model", tools_condition)
    return builder.compile().with_config(recursion_limit=2 * turns + 2)


def build(turns):
    """The ten nodes for 0 turns, or else the loop, as a function of LangChain's config."""
    graph = tool_loop(turns) if turns else ten_nodes()
    return lambda config: graph.invoke({"messages": [HumanMessage("Where is my parcel?")]}, config)
