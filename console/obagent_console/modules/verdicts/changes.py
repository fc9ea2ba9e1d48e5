"""What differs between the structures of two versions."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Final

from obagent_console.rendering.code import as_text

_FIRST_PARTS: Final = ("system_prompt", "model", "parameters", "tools", "slots", "source", "graph")
# The key that names each item of these lists.
_ITEM_NAMES: Final = {"tools": "name", "slots": "key", "nodes": "key"}


@dataclass(frozen=True)
class Change:
    """One key of the structure, or the `item` within it. A side that lacks it is None."""

    part: str
    item: str
    before: str | None
    after: str | None
    is_code: bool


def changes_between(before: Any, after: Any) -> list[Change] | None:
    """None if either structure is not known."""
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return None
    parts = dict.fromkeys([*_FIRST_PARTS, *before, *after])
    return [
        change for part in parts for change in _changes(part, before.get(part), after.get(part))
    ]


def _changes(part: str, before: Any, after: Any) -> Iterator[Change]:
    if before == after:
        return
    old, new = _items(part, before), _items(part, after)
    if old is None or new is None:
        yield _change(part, "", before, after)
    elif old == new:
        # Only their order differs, which a model sees too.
        yield _change(part, "", list(old), list(new))
    else:
        for item in old | new:
            if old.get(item) != new.get(item):
                yield _change(part, item, old.get(item), new.get(item))


def _items(part: str, value: Any) -> dict[str, Any] | None:
    """The value as named items, or None if it is best compared whole."""
    if part == "parameters" and isinstance(value or {}, dict):
        return value or {}
    if part == "graph" and isinstance(value, dict):
        return _graph_items(value)
    if part not in _ITEM_NAMES or not isinstance(value or [], list):
        return None
    items = value or []
    named = {as_text(item.get(_ITEM_NAMES[part])): item for item in items if isinstance(item, dict)}
    return named if len(named) == len(items) else None


def _graph_items(graph: dict[str, Any]) -> dict[str, Any] | None:
    nodes = _items("nodes", graph.get("nodes"))
    if nodes is None:
        return None
    items = {key: value for key, value in graph.items() if key != "nodes"}
    for key, node in nodes.items():
        # A node's source reads as code, and not as a string within JSON.
        items[f"nodes.{key}"] = {name: value for name, value in node.items() if name != "source"}
        items[f"nodes.{key}.source"] = node.get("source")
    return items


def _change(part: str, item: str, before: Any, after: Any) -> Change:
    is_source = "source" in (part, item.rpartition(".")[2])
    is_code = is_source or any(isinstance(side, dict | list) for side in (before, after))
    old, new = (None if side is None else as_text(side) for side in (before, after))
    return Change(part, item, old, new, is_code)
