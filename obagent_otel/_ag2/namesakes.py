"""Keeps AG2 from taking our classes for its own, which have the same names.

AG2 annotates its handlers with text, such as `"ToolCallEvent"`. fast-depends looks that up in every
frame on the stack before the handler's own module, so a script that imported our `ToolCallEvent`
would make each of AG2's tools fail its validation.
"""

from typing import Any

from fast_depends import utils


def hide_from_ag2() -> None:
    collect = getattr(utils, "collect_outer_stack_locals", None)
    if collect is None:
        return

    def without_ours() -> dict[str, Any]:
        return {name: value for name, value in collect().items() if not _is_ours(value)}

    utils.collect_outer_stack_locals = without_ours


def _is_ours(value: object) -> bool:
    # `isinstance` would ask a lazy proxy among the program's variables for its class.
    module = getattr(value, "__module__", "") if issubclass(type(value), type) else ""
    return str(module).startswith("obagent_otel.")
