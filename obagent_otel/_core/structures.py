"""Turns a declaration into a module's structure and version."""

import encodings.utf_16_be  # noqa: F401  # Else a fork may catch a fingerprint importing it.
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

from obagent_otel._core.credentials import without_credentials
from obagent_otel._core.definitions import (
    model_definition,
    schema_definition,
    tool_definition,
    tool_source,
)
from obagent_otel._core.runs import BaseRun, qualify
from obagent_otel._core.sources import source_of
from obagent_otel._core.span_attributes import SpanAttributes
from obagent_otel._core.values import Copier, dumps
from obagent_semconv import attributes as oa
from obagent_semconv import fingerprint, json_text

_DISPLAY_KEYS = ("note", "source_hint")
_GRAPH_KEYS = ("nodes", "edges")
# These hold prompts, slots and nodes, so they are not searched for credentials.
_AUTHORED_KEYS = ("system_prompt", "slots", "heading_style", "source", "graph", "routers")
_MAX_REMEMBERED = 10_000

# By fingerprint: whether instances finish with this structure, or go on to declare more.
_is_complete: dict[str, bool] = {}


class Declared(Protocol):
    """What versioning needs of a module's frame."""

    module_key: str
    namespace: str
    kind: str
    declared: bool
    structure: dict[str, Any]
    display: dict[str, Any]

    @property
    def run(self) -> BaseRun: ...


class Version(NamedTuple):
    """`attrs` holds the structure and what is shown beside it, ready to be sent."""

    fingerprint: str
    attrs: SpanAttributes
    # Differs whenever `attrs` does.
    identity: str

    def write(self, attributes: dict[str, Any], run: BaseRun, *, deliver: bool) -> None:
        if self.fingerprint:
            attributes[oa.FINGERPRINT] = self.fingerprint
        if self.identity in run.sent_structures and not run.self_contained:
            return
        if deliver:
            run.sent_structures.add(self.identity)
        for name, value in self.attrs.read(deliver=False).items():
            is_list = name in (oa.CUT, oa.MASKED)
            attributes[name] = attributes.get(name, []) + value if is_list else value


def describe(frame: Declared, declaration: Mapping[str, Any]) -> None:
    """Adds the declaration to the frame's structure and display, as JSON values."""
    structure, display = dict(frame.structure), dict(frame.display)
    for key, value in declaration.items():
        if key == "tools":
            structure[key] = [tool_definition(tool) for tool in value]
            sources = zip(structure[key], map(tool_source, value), strict=True)
            if found := {tool["name"]: source for tool, source in sources if source}:
                display["tool_sources"] = found
        elif key == "model":
            structure[key], parameters = model_definition(value)
            if parameters:
                structure["parameters"] = parameters | structure.get("parameters", {})
        elif key == "parameters" and isinstance(value, Mapping):
            structure[key] = structure.get(key, {}) | without_credentials(_stable(value))
        elif key == "output_schema":
            structure[key] = schema_definition(value)
        elif key == "source" and callable(value):
            structure[key] = source_of(value)
        elif key == "observed_graph":
            display["graph"] = value
        elif key in _GRAPH_KEYS:
            structure["graph"] = {**structure.get("graph", {}), key: _stable(value)}
        elif key in _DISPLAY_KEYS:
            display[key] = _stable(value)
        elif key in _AUTHORED_KEYS:
            structure[key] = _stable(value)
        else:
            structure |= without_credentials({str(key): _stable(value)})
    if isinstance(graph := structure.get("graph"), dict):
        structure["graph"] = _tidy_graph(graph, display)
    frame.structure, frame.display = structure, display


def version_of(frame: Declared) -> Version:
    """The fingerprint is taken before the mask, so it is the same with any mask or none."""
    attrs, names = SpanAttributes(frame.run), (frame.run.key, frame.namespace)

    def put(name: str, value: dict[str, Any]) -> bytes:
        encoded, needs_copy = _qualified_json(dumps(value), *names)
        if needs_copy:
            attrs.put(name, _qualified(value, *names))
        else:
            attrs.put_json(name, encoded)
        return encoded

    identity = version = ""
    if frame.declared:
        structure_json = put(oa.STRUCTURE, frame.structure)
        identity = version = _fingerprint(frame.module_key, frame.kind, structure_json)
    if frame.display:
        put(oa.DISPLAY, frame.display)
        identity += f" {frame.module_key} {hash(attrs.values.get(oa.DISPLAY))}"
    return Version(version, attrs, identity)


def is_complete(version: Version, structure: Mapping[str, Any]) -> bool:
    """Whether an instance that ended early had finished declaring its structure.

    If it had not, it would create a version that never really ran. Earlier instances decide this.
    Without any, an empty structure counts as unfinished.
    """
    return _is_complete.get(version.fingerprint, bool(structure))


def note_extended(version: Version) -> None:
    _remember(version.fingerprint, False)


def note_completed(version: Version) -> None:
    if version.fingerprint not in _is_complete:
        _remember(version.fingerprint, True)


def _remember(fingerprint: str, is_complete: bool) -> None:
    if len(_is_complete) >= _MAX_REMEMBERED:
        _is_complete.clear()
    _is_complete[fingerprint] = is_complete


@lru_cache(maxsize=256)
def _fingerprint(module_key: str, kind: str, structure_json: bytes) -> str:
    return fingerprint(module_key, kind, json_text.loads(structure_json.decode()))


def _stable(value: Any) -> Any:
    return Copier(_without_ids, stable=True).copy(value)


def _without_ids(messages: list[Any]) -> Any:
    return [{"role": message.type, "content": _stable(message.content)} for message in messages]


def _tidy_graph(graph: dict[str, Any], display: dict[str, Any]) -> dict[str, Any]:
    """Accepts bare names and pairs, and moves titles to the display, out of the fingerprint."""
    nodes, edges = graph.get("nodes") or [], graph.get("edges") or []
    if not (isinstance(nodes, list) and isinstance(edges, list)):
        return graph
    nodes = [dict(node) if isinstance(node, dict) else {"key": node} for node in nodes]
    titles = {str(node.get("key")): node.pop("title") for node in nodes if "title" in node}
    if titles := {key: title for key, title in titles.items() if title != key}:
        display["node_titles"] = display.get("node_titles", {}) | titles
    edges = [
        dict(zip(("from", "to", "label"), edge, strict=False)) if isinstance(edge, list) else edge
        for edge in edges
    ]
    return {**graph, "nodes": nodes, "edges": edges}


@lru_cache(maxsize=256)
def _qualified_json(value_json: bytes, run_key: str, namespace: str) -> tuple[bytes, bool]:
    """Also returns whether a `Copier` would change it. Cached, as most structures repeat."""
    value = _qualified(json_text.loads(value_json.decode()), run_key, namespace)
    return dumps(value), Copier().copy(value) != value


def _qualified(value: Any, run_key: str, namespace: str) -> Any:
    """With every reference to a module as its full key. `.name` is a name inside this module."""
    if isinstance(value, list):
        return [_qualified(item, run_key, namespace) for item in value]
    if not isinstance(value, dict):
        return value
    qualified = {
        key: item if key in ("tools", "output_schema") else _qualified(item, run_key, namespace)
        for key, item in value.items()
    }
    if (local := value.get("module_key")) and isinstance(local, str):
        is_inner = local.startswith(".")
        qualified["module_key"] = namespace + local if is_inner else qualify(run_key, local)
    return qualified
