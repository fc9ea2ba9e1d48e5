"""The renderers that come with the console."""

from collections.abc import Mapping
from typing import Any, Final

from markupsafe import Markup

from obagent_console.rendering.code import as_text, code, json_code
from obagent_console.rendering.markdown import markdown
from obagent_console.rendering.media import gallery
from obagent_console.rendering.shortening import with_omissions
from obagent_console.rendering.tree import mark, tree
from obagent_console.web.templating import macros

_MAX_COLUMNS: Final = 24


def render_text(value: Any, view: Mapping[str, Any]) -> Markup:
    return tree(value)


def render_markdown(value: Any, view: Mapping[str, Any]) -> Markup:
    return markdown(value) if isinstance(value, str) else tree(value)


def render_code(value: Any, view: Mapping[str, Any]) -> Markup:
    return code(as_text(with_omissions(value)), str(view.get("language", "")))


def render_json(value: Any, view: Mapping[str, Any]) -> Markup:
    return json_code(value)


def render_image(value: Any, view: Mapping[str, Any]) -> Markup:
    addresses = [
        element.get(_named(view, "image")) if isinstance(element, dict) else element
        for element in _elements(value)
    ]
    images = gallery(addresses)
    return images + mark(value) if images else tree(value)


def render_list(value: Any, view: Mapping[str, Any]) -> Markup:
    items = [_item(element, view) for element in _elements(value)]
    return (
        Markup(macros("values/collections.html").items(items)) + mark(value)
        if items
        else tree(value)
    )


def render_table(value: Any, view: Mapping[str, Any]) -> Markup:
    rows = _elements(value)
    # A row that was shortened would look as if it had empty cells.
    if not all(isinstance(row, dict) and not mark(row) for row in rows):
        return render_list(value, view)
    columns = list(dict.fromkeys(key for row in rows for key in row))
    if not 0 < len(columns) <= _MAX_COLUMNS:
        return render_list(value, view)
    cells = [[_cell(row, column, view) for column in columns] for row in rows]
    return Markup(macros("values/collections.html").table(columns, cells)) + mark(value)


def _elements(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _named(view: Mapping[str, Any], part: str) -> str:
    """The key of an element that the view gives for one part of it."""
    return str(view.get(part) or "")


def _label(value: Any, view: Mapping[str, Any]) -> str:
    names = view.get("label_map")
    label = "" if value is None else as_text(value)
    return as_text(names.get(label, label)) if isinstance(names, dict) else label


def _cell(row: dict[str, Any], column: str, view: Mapping[str, Any]) -> Markup:
    if column not in row:
        return Markup()
    if column == _named(view, "image"):
        return gallery(row[column]) or tree(row[column])
    return tree(_label(row[column], view) if column == _named(view, "label") else row[column])


def _item(element: Any, view: Mapping[str, Any]) -> dict[str, Any]:
    """What the view does not place is shown after the rest, so nothing is hidden by omission."""
    if not isinstance(element, dict):
        return {"rest": tree(element)}
    rest = dict(element)
    label, icon, image, note, primary = (
        rest.pop(_named(view, part), None) for part in ("label", "icon", "image", "note", "primary")
    )
    return {
        "label": _label(label, view),
        "icon": "" if icon is None else as_text(icon),
        "is_primary": primary is True,
        "primary": None if primary is None or isinstance(primary, bool) else tree(primary),
        "images": None if image is None else gallery(image) or tree(image),
        "note": None if note is None else tree(note),
        "rest": (tree(rest) if rest else Markup()) + mark(element),
    }


BUILTIN: Final = {
    "text": render_text,
    "md": render_markdown,
    "markdown": render_markdown,
    "code": render_code,
    "json": render_json,
    "list": render_list,
    "table": render_table,
    "image": render_image,
}
