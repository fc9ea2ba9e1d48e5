"""Usage: with_langchain.py PRODUCER streamed|long|graph|priced

`streamed` is the agent of the scenario, and `long` gives it 100 earlier messages. `graph` has what
that lacks: a fan-out, a subgraph, a router, a chain, a retriever and a pause. `priced` makes
the calls of priced_calls.py. A PRODUCER that ends in `-clients` traces the vendors' clients.
"""

import importlib
import operator
import os
import sys
from typing import Annotated, TypedDict

import priced_calls
import scenario

producer, program = sys.argv[1:]
config = {"configurable": {"thread_id": scenario.SESSION}, "metadata": {"user_id": scenario.USER}}
if producer == "langsmith":
    os.environ.update(LANGSMITH_TRACING="true", LANGSMITH_TRACING_MODE="otel")
if producer == "langfuse":
    from langfuse import get_client
    from langfuse.langchain import CallbackHandler

    get_client()
    config["callbacks"] = [CallbackHandler()]
    config["metadata"] = {
        "langfuse_session_id": scenario.SESSION,
        "langfuse_user_id": scenario.USER,
    }
else:
    scenario.start_tracing()
if producer == "openinference":
    from openinference.instrumentation.langchain import LangChainInstrumentor

    LangChainInstrumentor().instrument()
elif producer == "openllmetry":
    from opentelemetry.instrumentation.langchain import LangchainInstrumentor

    LangchainInstrumentor().instrument()
elif producer == "genai":
    from opentelemetry.instrumentation.genai.langchain import LangChainInstrumentor

    LangChainInstrumentor().instrument()
elif producer.endswith("-clients"):
    package = {
        "openinference-clients": "openinference.instrumentation",
        "openllmetry-clients": "opentelemetry.instrumentation",
        "genai-clients": "opentelemetry.instrumentation.genai",
    }[producer]
    importlib.import_module(f"{package}.openai").OpenAIInstrumentor().instrument()
    importlib.import_module(f"{package}.anthropic").AnthropicInstrumentor().instrument()


def run_agent():
    from langchain_openai import ChatOpenAI
    from langgraph.prebuilt import ToolNode, create_react_agent

    tools = ToolNode([scenario.get_weather, scenario.get_stock_price], handle_tool_errors=True)
    model = ChatOpenAI(model=scenario.MODEL, temperature=0, stream_usage=True)
    agent = create_react_agent(model, tools, prompt=scenario.SYSTEM, name="demo_agent")
    history = [("user", "Hello"), ("assistant", "Hello")] * (50 if program == "long" else 0)
    list(agent.stream({"messages": [*history, scenario.ASKED]}, config, stream_mode="messages"))


class State(TypedDict):
    question: str
    notes: Annotated[list[str], operator.add]


def run_graph():
    from langchain_core.documents import Document
    from langchain_core.output_parsers import StrOutputParser
    from langchain_core.prompts import ChatPromptTemplate
    from langchain_core.retrievers import BaseRetriever
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, StateGraph
    from langgraph.types import interrupt

    class Handbook(BaseRetriever):
        def _get_relevant_documents(self, query, *, run_manager):
            return [Document("Beijing is dry in winter.", metadata={"page": 3})]

    prompt = ChatPromptTemplate([("system", scenario.SYSTEM), ("user", "{question}")])
    chain = prompt | ChatOpenAI(model=scenario.MODEL) | StrOutputParser()

    def look_up(state):
        return {"notes": [found.page_content for found in Handbook().invoke(state["question"])]}

    def route(state):
        return ["look_up", "writer"]

    writer = StateGraph(State).add_node("draft", lambda state: {"notes": [chain.invoke(state)]})
    graph = StateGraph(State)
    graph.add_node("plan", lambda state: {"notes": []})
    graph.add_node("look_up", look_up)
    graph.add_node("writer", writer.add_edge(START, "draft").compile())
    graph.add_node("approve", lambda state: {"notes": [interrupt("Send it?")]})
    graph.add_edge(START, "plan").add_conditional_edges("plan", route)
    graph.add_edge(["look_up", "writer"], "approve")
    graph.compile(InMemorySaver(), name="research").invoke({"question": scenario.QUESTION}, config)


if program == "priced":
    priced_calls.make(f"{scenario.ADDRESS}/model/priced", config)
else:
    run_graph() if program == "graph" else run_agent()
if producer == "langsmith":
    from langchain_core.tracers.langchain import wait_for_all_tracers

    wait_for_all_tracers()
