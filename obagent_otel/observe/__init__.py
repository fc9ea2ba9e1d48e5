"""Declare runs and modules. What LangChain and LangGraph do inside them is captured."""

from typing import Final

from obagent_otel.observe._blocks import InputBlock, render
from obagent_otel.observe._calling import acall, areact, call, react
from obagent_otel.observe._concurrency import run_parallel, spawn
from obagent_otel.observe._decorators import agent, code, llm, workflow
from obagent_otel.observe._handles import ModuleHandle, current, rendered
from obagent_otel.observe._images import collect_images
from obagent_otel.observe._lineage import (
    REF_EXTERNAL,
    REF_INVOCATION,
    REF_LITERAL,
    REF_STATE,
    REF_TASK,
    OutRef,
    Ref,
)
from obagent_otel.observe._plain import jsonable
from obagent_otel.observe._runs import RunHandle, current_run, handoff, run
from obagent_otel.observe._scopes import module
from obagent_otel.observe._slots import Slot
from obagent_otel.observe._tools import tool
from obagent_otel.observe._views import ViewField, ViewItems, ViewSpec

KIND_AGENT: Final = "agent"
KIND_LLM: Final = "llm"
KIND_CODE: Final = "code"
KIND_WORKFLOW: Final = "workflow"

__all__ = [
    "KIND_AGENT",
    "KIND_CODE",
    "KIND_LLM",
    "KIND_WORKFLOW",
    "REF_EXTERNAL",
    "REF_INVOCATION",
    "REF_LITERAL",
    "REF_STATE",
    "REF_TASK",
    "InputBlock",
    "ModuleHandle",
    "OutRef",
    "Ref",
    "RunHandle",
    "Slot",
    "ViewField",
    "ViewItems",
    "ViewSpec",
    "acall",
    "agent",
    "areact",
    "call",
    "code",
    "collect_images",
    "current",
    "current_run",
    "handoff",
    "jsonable",
    "llm",
    "module",
    "react",
    "render",
    "rendered",
    "run",
    "run_parallel",
    "spawn",
    "tool",
    "workflow",
]
