"""The module decorators: parameters are the slots, and the return value is the output."""

import dataclasses
import typing
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Literal, TypedDict, TypeVar, Unpack, overload

from obagent_otel._compat.python_frames import calling_frame
from obagent_otel._core.frames import KEY_ATTRIBUTE, ModuleFrame
from obagent_otel._core.sources import source_of
from obagent_otel._guard import guard
from obagent_otel.observe import _declaring
from obagent_otel.observe._blocks import InputBlock, checked, render
from obagent_otel.observe._handles import handle_of
from obagent_otel.observe._lineage import OutRef, bare
from obagent_otel.observe._scopes import begin_module
from obagent_otel.observe._slots import Parameters
from obagent_otel.observe._wrapping import Arguments, as_module

Function = TypeVar("Function", bound=Callable[..., Any])


class Options(TypedDict, total=False):
    key: str
    source: bool
    system_prompt: Any
    blocks: Iterable[InputBlock]
    tools: Iterable[Any]
    model: Any
    runtime: Mapping[str, Any]
    title: str
    kind: str
    module_key: str
    summary: str
    view: Any
    source_fn: Callable[..., Any]
    extra: Mapping[str, Any]
    nodes: Iterable[Any]
    edges: Iterable[Any]


class Decorator:
    """Makes each call of a function, coroutine, generator or method a module.

    Use it bare, or with the arguments of `declare` and these: `key` (the function's name), `source`
    (whether its source is part of the structure) and `track_lineage` (`OutRef` arguments arrive
    unwrapped, and the result is an `OutRef`).
    """

    def __init__(self, kind: str) -> None:
        self._kind = kind

    @overload
    def __call__(self, fn: Function, /, **options: Unpack[Options]) -> Function: ...

    @overload
    def __call__(
        self, /, *, track_lineage: Literal[False] = False, **options: Unpack[Options]
    ) -> Callable[[Function], Function]: ...

    @overload
    def __call__(
        self, /, *, track_lineage: bool, **options: Unpack[Options]
    ) -> Callable[[Callable[..., Any]], Callable[..., Any]]: ...

    def __call__(
        self, fn: Any = None, /, *, track_lineage: bool = False, **options: Unpack[Options]
    ) -> Any:
        if unknown := options.keys() - Options.__annotations__.keys():
            raise TypeError(
                f"@observe.{self._kind} has no argument {min(unknown)}. "
                f"It takes {', '.join(Options.__annotations__)} and track_lineage."
            )
        if fn is not None and not callable(fn) and not isinstance(fn, classmethod):
            raise TypeError(
                f"@observe.{self._kind} takes only keyword arguments. "
                f"Write @observe.{self._kind}(key={fn!r})."
            )
        # Where the function is defined, for annotations that are written as text.
        place = calling_frame()
        local_names = {} if place.f_locals is place.f_globals else _types_in(place.f_locals)
        decorate = partial(_decorate, self._kind, options, track_lineage, local_names)
        return decorate if fn is None else decorate(fn)


def _types_in(names: Mapping[str, Any]) -> dict[str, Any]:
    """Only types are kept, so that a decorated closure does not keep other locals alive."""
    return {
        name: value
        for name, value in names.items()
        if isinstance(value, type) or type(value).__module__ in ("typing", "types")
    }


def _decorate(
    kind: str, options: Options, track_lineage: bool, local_names: dict[str, Any], function: Any
) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(
            _decorate(kind, options, track_lineage, local_names, function.__func__)
        )
    if hasattr(function, "invoke") and not hasattr(function, "__name__"):
        raise TypeError(
            f"@observe.{kind} decorates a function, and this is a {type(function).__name__}. "
            "Put it directly above the `def`, below any @tool."
        )
    key = options.get("key") or getattr(function, "__name__", type(function).__name__)
    parameters = Parameters(function, local_names)
    fixed_blocks = checked(options.get("blocks") or ())
    with_source = options.get("source", kind in ("code", "workflow"))
    source: Any = options.get("source_fn") or (function if with_source else None)
    if callable(source):
        with guard:
            # Read now: by the first call, the file may hold code that this process never loaded.
            source = source_of(source)
    declaration = _declaring.from_spec(options.get("extra")) | _declaring.given(
        system_prompt=options.get("system_prompt"),
        tools=options.get("tools"),
        model=options.get("model"),
        parameters=options.get("runtime"),
        source=source,
        nodes=list(options.get("nodes") or ()),
        edges=list(options.get("edges") or ()),
    )

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[ModuleFrame, Arguments]:
        def blocks() -> list[InputBlock]:
            return fixed_blocks + parameters.blocks(args, kwargs)

        def prepare(frame: ModuleFrame) -> None:
            # Most functions never ask for it, and a graph's state can be large.
            frame.prompt = lambda: render(blocks())
            _declaring.label(
                frame, options.get("title"), options.get("summary"), options.get("view")
            )

        schema = parameters.returns if kind in ("agent", "llm") else None
        declared = declaration | ({"output_schema": schema} if _is_schema(schema) else {})
        module_key = options.get("module_key", "")
        frame = begin_module(key, options.get("kind", kind), module_key, prepare, declared, blocks)
        if track_lineage:
            return frame, (tuple(map(bare, args)), {k: bare(v) for k, v in kwargs.items()})
        return frame, (args, kwargs)

    def returned(frame: ModuleFrame, result: Any) -> Any:
        frame.is_function = not frame.has_output
        if frame.is_function:
            _declaring.set_output(frame, result, images="auto")
        return OutRef(bare(result), handle_of(frame).out().ref) if track_lineage else result

    wrapper = as_module(function, begin, returned, follows_streams=not track_lineage)
    setattr(wrapper, KEY_ATTRIBUTE, options.get("module_key") or key)
    return wrapper


def _is_schema(annotation: Any) -> bool:
    """Whether a model could be asked to answer in this type."""
    if not isinstance(annotation, type) or annotation.__module__.startswith(_NOT_ANSWERS):
        return False
    is_typed_dict = typing.is_typeddict(annotation) or hasattr(annotation, "__required_keys__")
    is_model = hasattr(annotation, "model_json_schema")
    return is_typed_dict or is_model or dataclasses.is_dataclass(annotation)


_NOT_ANSWERS = ("langchain_core.", "langgraph.", "obagent_otel.")

agent = Decorator("agent")
llm = Decorator("llm")
code = Decorator("code")
workflow = Decorator("workflow")
