"""Declares a compiled LangGraph graph as the structure of a module."""

import copy
import inspect
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from langchain_core.language_models import BaseLanguageModel
from langchain_core.prompts import BasePromptTemplate

from obagent_otel._core import context
from obagent_otel._core.definitions import model_definition, tool_definition
from obagent_otel._core.frames import ModuleFrame
from obagent_otel._core.sources import code_of, source_of
from obagent_otel._integrations.langchain.topology import (
    END_KEY,
    START_KEY,
    function_of,
    runnable_of,
    topology_of,
)
from obagent_otel.observe import _observing, _runs, _scopes
from obagent_otel.observe._wrapping import Arguments, as_module

__all__ = ["END_KEY", "START_KEY", "graph_spec", "wrap"]

Graph = TypeVar("Graph")

_LIBRARIES = ("langchain", "langgraph")
# The fields in which bindings, fallbacks, sequences and parallels hold other runnables.
_COMPOSED_OF = ("bound", "runnable", "fallbacks", "first", "middle", "last", "steps__", "mapper")


def graph_spec(
    app: Any,
    *,
    module_keys: Mapping[str, str] | None = None,
    titles: Mapping[str, str] | None = None,
    note: str = "",
) -> dict[str, Any]:
    """The graph's nodes and edges, for `module(spec=...)` or `run(spec=...)`.

    Branches are marked `conditional` and back edges `loop`. `module_keys` and `titles` go by the
    names of nodes.
    """
    _check_compiled(app)
    spec = copy.deepcopy(topology_of(app))
    for node in spec["nodes"]:
        node["module_key"] = (module_keys or {}).get(node["key"], node["module_key"])
        node["title"] = (titles or {}).get(node["key"], node["key"])
    return spec | {"note": note} if note else spec


def wrap(app: Graph, agent: str = "", **run_arguments: Any) -> Graph:
    """The same graph, opening its own run each time it is run, or a module when a run is open.

    It takes the arguments of `observe.run`, and `agent` defaults to the graph's name. The topology
    and the source of each node and router are declared, so an edit to one is a new version.
    """
    _check_compiled(app)
    original: Any = app
    name = agent or (original.name if original.name != "LangGraph" else "graph")
    inspect.signature(_runs.run).bind(name, **run_arguments)
    spec = _spec_with_sources(original) | dict(run_arguments.pop("spec", None) or {})

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[ModuleFrame, Arguments]:
        around = context.current_frame()
        if around is not None and around.run.is_real:
            observers = _observing.join_open_run(around, run_arguments)
            scope: _scopes.Scope[Any] = _scopes.module(
                name, kind="workflow", spec=spec, observers=observers
            )
        else:
            scope = _runs.run(name, spec=spec, **run_arguments)
        frame = scope.begin()
        frame.mirrors_graph = frame.ok_on_success = True
        return frame, (args, kwargs)

    base: Any = getattr(type(app), "_unwrapped", type(app))

    members = {
        "_unwrapped": base,
        "__module__": base.__module__,
        # Every way of running a graph goes through one of these two.
        "stream": as_module(base.stream, begin, None),
        "astream": as_module(base.astream, begin, None),
    }
    wrapped: Any = object.__new__(type(base.__name__, (base,), members))
    vars(wrapped).update(vars(app))
    return wrapped  # type: ignore[no-any-return]


def _check_compiled(app: Any) -> None:
    if not (hasattr(app, "nodes") and hasattr(app, "stream")):
        raise TypeError(
            f"This takes a compiled LangGraph graph, and got a {type(app).__name__}. "
            "Pass the result of builder.compile()."
        )


def _spec_with_sources(app: Any) -> dict[str, Any]:
    spec = graph_spec(app)
    for node in spec["nodes"]:
        node.update(_definition_of(runnable_of(app, node["key"])))
    branches = getattr(getattr(app, "builder", None), "branches", {})
    routers = {
        source: [found for one in named.values() if (found := _own_source(function_of(one.path)))]
        for source, named in branches.items()
    }
    routers = {source: sources for source, sources in routers.items() if sources}
    return spec | {"routers": routers} if routers else spec


def _definition_of(runnable: Any) -> dict[str, Any]:
    if hasattr(runnable, "tools_by_name"):
        return {"tools": [tool_definition(tool) for tool in runnable.tools_by_name.values()]}
    if hasattr(runnable, "nodes"):
        # A wrapped subgraph is a module with a version of its own.
        is_module = hasattr(runnable, "_unwrapped")
        return {} if is_module else {"subgraph": _without_keys(_spec_with_sources(runnable))}
    source = "\n".join(filter(None, _sources_within(runnable)))
    return {"source": source} if source else {}


def _sources_within(runnable: Any) -> Iterator[str]:
    """The functions, prompt templates and models that a node is composed of, in their order."""
    if isinstance(runnable, BasePromptTemplate):
        yield _template_of(runnable)
    elif isinstance(runnable, BaseLanguageModel):
        yield f"# model: {model_definition(runnable)[0]}"
    elif parts := list(_parts_of(runnable)):
        for part in parts:
            yield from _sources_within(part)
    else:
        yield _own_source(function_of(runnable))


def _parts_of(runnable: Any) -> Iterator[Any]:
    """From its own fields only, since a binding forwards other names to what it binds."""
    for field in _COMPOSED_OF:
        held = getattr(runnable, "__dict__", {}).get(field)
        if isinstance(held, list | dict):
            yield from held.values() if isinstance(held, dict) else held
        elif held is not None:
            yield held


def _template_of(prompt: Any) -> str:
    try:
        return f'"""{prompt.pretty_repr()}"""'
    except NotImplementedError:
        return ""


def _without_keys(spec: dict[str, Any]) -> dict[str, Any]:
    """Drops module keys, which are relative to the subgraph and would be read as this module's."""
    for node in spec["nodes"]:
        del node["module_key"], node["title"]
    return spec


def _own_source(function: Any) -> str:
    """The user's code only: upgrading a library must not make a new version."""
    if function is None or code_of(function) is None:
        return ""
    module = getattr(getattr(function, "func", function), "__module__", None) or ""
    return "" if module.partition(".")[0].startswith(_LIBRARIES) else source_of(function)
