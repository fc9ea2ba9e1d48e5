"""AG2 has classes with the same names as ours. This keeps the two sets from being confused."""

from typing import Any


def refuse_from_ag2(given: object, our_module: str) -> None:
    """Raises TypeError for a class or object of AG2's, which would be silently ignored."""
    kind = given if isinstance(given, type) else type(given)
    if any(each.__module__.startswith("ag2.") for each in kind.__mro__):
        raise TypeError(
            f"This {kind.__name__} is AG2's own, and would do nothing here. "
            f"Use the classes of obagent_otel.{our_module} instead."
        )


def hide_from_ag2() -> None:
    """Keeps AG2 from taking our classes for its own.

    AG2 annotates its handlers with text, such as `"ToolCallEvent"`. fast-depends looks that up in
    every frame on the stack before the handler's own module, so a script that imported our
    `ToolCallEvent` would make each of AG2's tools fail its validation.
    """
    from fast_depends import utils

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
