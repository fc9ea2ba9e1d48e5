"""Describes tools, models and output schemas as JSON, in one shape whatever the provider."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from obagent_otel._compat.langchain import function_of_tool, parameters_of
from obagent_otel._core.credentials import without_credentials
from obagent_otel._core.sources import source_of
from obagent_otel._core.values import Copier, loaded_class

_MAX_CACHED_TOOLS = 512
# Transport options, and what is recorded elsewhere.
_NOT_PARAMETERS = frozenset(
    {
        *("_type", "model", "model_name", "model_id", "tools", "functions", "stream", "streaming"),
        *("max_retries", "default_request_timeout", "ls_structured_output_format"),
    }
)

# Holds each tool, so that its id cannot pass to another object.
_tools: dict[int, tuple[Any, tuple[Any, ...], dict[str, Any]]] = {}


def tool_definition(tool: Any) -> dict[str, Any]:
    """`name`, `description` and `parameters`. Building a schema is slow, so it is cached."""
    if isinstance(tool, str):
        return {"name": tool}
    if isinstance(tool, Mapping):
        flat = flatten_tools([Copier(stable=True).copy(tool)])[0]
        return {key: value for key, value in flat.items() if (key, value) != ("type", "function")}
    traits = tuple(getattr(tool, name, None) for name in ("name", "description", "args_schema"))
    known = _tools.get(id(tool))
    if known is None or known[1] != traits:
        if len(_tools) >= _MAX_CACHED_TOOLS:
            _tools.clear()
        known = _tools[id(tool)] = (tool, traits, _convert_tool(tool))
    return known[2]


def _convert_tool(tool: Any) -> dict[str, Any]:
    from langchain_core.utils.function_calling import convert_to_openai_tool

    try:
        return tool_definition(convert_to_openai_tool(tool))
    except Exception:
        # LangChain could not bind it, so it has no schema.
        name = getattr(tool, "name", None) or getattr(tool, "__name__", type(tool).__name__)
        description = getattr(tool, "description", None) or inspect.getdoc(tool)
        return {"name": str(name), "description": str(description or "")}


def tool_source(tool: Any) -> str:
    if isinstance(tool, str | Mapping | type):
        return ""
    return source_of(function_of_tool(tool))


def flatten_tools(tools: list[Any]) -> list[dict[str, Any]]:
    """OpenAI's, Anthropic's, Bedrock's and Gemini's definitions, as JSON, less any credentials."""
    flat = []
    for tool in tools:
        if not isinstance(tool, dict):
            flat.append({"type": "function", "name": str(tool)})
        elif declared := tool.get("function_declarations"):
            flat += flatten_tools(declared)
        else:
            flat.append(without_credentials(_flatten_tool(tool)))
    return flat


def _flatten_tool(tool: dict[str, Any]) -> dict[str, Any]:
    inner = tool.get("function") or tool.get("toolSpec")
    flat = dict(inner if isinstance(inner, dict) else tool)
    for name in ("input_schema", "inputSchema", "args_schema"):
        if isinstance(schema := flat.pop(name, None), dict):
            flat["parameters"] = schema.get("json", schema)
    kind = flat.pop("type", "function")
    return {"type": kind, "name": str(flat.pop("name", kind)), **flat}


def request_parameters(parameters: Mapping[str, Any], *, stable: bool = False) -> dict[str, Any]:
    """What shapes a model's answer, as JSON values, with nothing that could be a credential."""
    kept = {
        name: schema_definition(value) if isinstance(value, type) else value
        for name, value in parameters.items()
        if value is not None and name not in _NOT_PARAMETERS
        if not (type(value) is dict and not value)
    }
    cleaned: dict[str, Any] = without_credentials(Copier(stable=stable).copy(kept))
    return cleaned


def model_definition(model: Any) -> tuple[str, dict[str, Any]]:
    """The name and parameters of a model given by name, or as a LangChain object."""
    if isinstance(model, str):
        return model, {}
    bound: dict[str, Any] = {}
    while (inner := _wrapped_by(model)) is not None:
        model, bound = inner, vars(model).get("kwargs", {}) | bound
    parameters = parameters_of(model)
    if tools := bound.get("tools"):
        # `with_structured_output` binds its schema this way too.
        parameters["bound_tools"] = [tool_definition(tool) for tool in tools]
    names = (getattr(model, name, None) for name in ("model_name", "model", "model_id"))
    name = next((name for name in names if name and isinstance(name, str)), type(model).__name__)
    return name, request_parameters(parameters | bound, stable=True)


def _wrapped_by(model: Any) -> Any:
    """What a binding, fallbacks or `with_structured_output` hold, or None for a model itself."""
    if isinstance(model, loaded_class("langchain_core.language_models", "BaseLanguageModel")):
        return None
    fields = getattr(model, "__dict__", {})
    held = (fields.get(name) for name in ("bound", "runnable", "first"))
    return next((one for one in held if one is not None), fields.get("steps__", {}).get("raw"))


def schema_definition(schema: Any) -> Any:
    if not isinstance(schema, Mapping):
        with suppress(Exception):
            return _json_schema(schema)
    return Copier(stable=True).copy(schema)


@lru_cache(maxsize=256)
def _json_schema(annotation: Any) -> Any:
    from pydantic import TypeAdapter

    return Copier(stable=True).copy(TypeAdapter(annotation).json_schema())
