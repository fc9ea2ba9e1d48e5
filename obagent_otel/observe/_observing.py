"""Connects runs and modules to their observers, whose code is loaded only if there are any."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from obagent_otel._core.frames import Frame, ModuleFrame
from obagent_otel._core.runtime import runtime
from obagent_otel._integrations import hooks

if TYPE_CHECKING:
    from obagent_otel._observers.context import Observer
    from obagent_otel._observers.hub import Hub, Options


def checked(observers: Any) -> "tuple[Observer, ...]":
    return options(observers).observers


def options(
    observers: Any = None,
    assembly: Any = None,
    stream: Any = None,
    dependencies: Any = None,
    variables: Any = None,
) -> "Options":
    """Raises TypeError for an argument that would otherwise be silently ignored."""
    with runtime.loading:
        from obagent_otel._observers.hub import Options

    return Options.of(observers, assembly, stream, dependencies, variables)


def hub_for(frame: ModuleFrame, given: "Options | None" = None, objective: str = "") -> "Hub":
    with runtime.loading:
        from obagent_otel._observers import hub

    hooks.install()
    return hub.hub_for(frame, given or hub.NO_OPTIONS, objective)


def attach(frame: ModuleFrame, observers: "Iterable[Observer]") -> None:
    hub_for(frame).attach(frame, observers)


def join_open_run(around: Frame, run_arguments: Mapping[str, Any]) -> "Iterable[Observer] | None":
    """For work that becomes a module of an open run, instead of opening its own.

    Its dependencies, variables and policies are added to the run. Its observers are returned, to be
    attached to the module.
    """
    given = {name: run_arguments.get(name) for name in ("assembly", "dependencies", "variables")}
    if any(given.values()):
        hub_for(around.module).add_options(options(**given))
    return run_arguments.get("observers")
