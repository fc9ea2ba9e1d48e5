"""Finds a renderer by the name that a view gives: ours, or one from an installed package."""

import copy
import logging
from collections.abc import Callable, Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Final

from markupsafe import Markup, escape

from obagent_console.rendering.builtin import BUILTIN
from obagent_console.rendering.code import json_code
from obagent_console.web.language import _

GROUP: Final = "obagent.renderers"

# Takes the value and the view's entry for it. `Markup` is trusted, and a plain string is text.
Renderer = Callable[[Any, Mapping[str, Any]], str]

_log: Final = logging.getLogger("obagent.console")
_reported: Final[set[str]] = set()


def render(name: str, value: Any, view: Mapping[str, Any]) -> Markup:
    """Never raises: a renderer that is missing or fails gives JSON, under a line that says so."""
    if name not in BUILTIN and name not in _plug_ins():
        return _fallback(_("No renderer named “{name}” is installed.", name=name), value)
    try:
        if name in BUILTIN:
            return BUILTIN[name](value, view)
        renderer: Renderer = _plug_ins()[name].load()
        # The run is cached, so a plug-in must not be able to change it.
        return escape(renderer(copy.deepcopy(value), copy.deepcopy(view)))
    except Exception as error:
        if name not in _reported:
            _reported.add(name)
            _log.exception("The renderer %r failed, so its values are shown as JSON.", name)
        reason = _("The renderer “{name}” raised {error}.", name=name, error=type(error).__name__)
        return _fallback(reason, value)


@cache
def _plug_ins() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=GROUP)}


def _fallback(reason: str, value: Any) -> Markup:
    return Markup('<p class="nothing">{} {}</p>{}').format(
        reason, _("This is the value as JSON."), json_code(value)
    )
