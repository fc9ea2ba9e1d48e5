"""How the console shows an output. A view is not part of a module's version."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any


@dataclass
class ViewField:
    """One key of the output, shown under `name` as `text`, `md`, `code` or `json`."""

    key: str
    name: str
    as_: str = "text"


@dataclass
class ViewItems:
    """The list under `key`. `as_` names a renderer; the rest name keys of each item."""

    key: str
    as_: str = "list"
    label: str = ""
    label_map: dict[str, str] = field(default_factory=dict)
    icon: str = ""
    image: str = ""
    note: str = ""
    primary: str = ""


@dataclass
class ViewSpec:
    summary: str = ""
    fields: list[ViewField] = field(default_factory=list)
    items: ViewItems | None = None
    hide: list[str] = field(default_factory=list)


def view_json(view: Any) -> Any:
    if isinstance(view, list | tuple):
        return [view_json(item) for item in view]
    if not dataclasses.is_dataclass(view):
        return view
    return {name.removesuffix("_"): view_json(value) for name, value in vars(view).items() if value}
