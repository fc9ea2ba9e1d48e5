"""Fills a callback's parameters from the run: its context, dependencies and variables."""

import builtins
import inspect
import typing
from collections import defaultdict
from collections.abc import Callable
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager
from typing import Annotated, Any, NamedTuple

from obagent_otel._compat.ag2 import refuse_from_ag2
from obagent_otel._core.hubs import run_unsuspended


class RunValues:
    """The part of a `Context` that parameters are filled from."""

    dependencies: dict[Any, Any]
    variables: dict[Any, Any]


class _Lookup:
    _argument = ""

    def __init__(
        self,
        real_name: Any = "",
        *,
        default: Any = ...,
        default_factory: Callable[[], Any] | None = None,
    ) -> None:
        self._key = real_name
        self._default = default
        self._default_factory = default_factory

    def _find(self, context: RunValues, parameter: inspect.Parameter) -> Any:
        values, key = getattr(context, self._argument), self._key or parameter.name
        if key in values:
            return values[key]
        if self._default_factory is not None:
            return values.setdefault(key, self._default_factory())
        if self._default is not ...:
            return self._default
        if parameter.default is not parameter.empty and parameter.default is not self:
            return parameter.default
        raise LookupError(
            f"The run has no {key!r} among its {self._argument}. "
            f"Pass observe.run(..., {self._argument}={{{key!r}: ...}})."
        )


class Inject(_Lookup):
    """`Annotated[T, Inject("key")]` is that entry of `dependencies=`. The key is optional."""

    _argument = "dependencies"


class Variable(_Lookup):
    """`Annotated[T, Variable("key")]` is that entry of `variables=`. The key is optional."""

    _argument = "variables"


class Depends:
    """`Annotated[T, Depends(fn)]` is what `fn` returns or yields. It is injected in its turn.

    With `use_cache`, `fn` runs once for each call of the callback, however often it is named.
    """

    def __init__(self, dependency: Callable[..., Any], *, use_cache: bool = True) -> None:
        self._callback = Callback(dependency)
        self._use_cache = use_cache


_PAYLOAD, _CONTEXT = "payload", "context"


class _Need(NamedTuple):
    parameter: inspect.Parameter
    source: "_Lookup | Depends | str"


class Callback:
    """A user's function, with what each of its parameters needs.

    Of the parameters with no marker and no default, the first gets the event and the second the
    context. One that cannot be filled is refused now, and not when the first event comes.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"A callback must be a function, not a {type(function).__name__}.")
        self.function = function
        self.name: str = getattr(function, "__name__", type(function).__name__)
        self._needs = _needs_of(function, self.name)
        self.is_async: bool = (
            inspect.iscoroutinefunction(function)
            or inspect.iscoroutinefunction(type(function).__call__)
            or inspect.isasyncgenfunction(function)
            or any(
                isinstance(need.source, Depends) and need.source._callback.is_async
                for need in self._needs
            )
        )

    def __call__(self, payload: Any, context: RunValues) -> Any:
        """The result, which is awaitable if anything on the way to it is async."""
        if self.is_async:
            return self._call_async(payload, context)
        with ExitStack() as stack:
            return run_unsuspended(self._call(payload, context, stack, {}))

    async def _call_async(self, payload: Any, context: RunValues) -> Any:
        async with AsyncExitStack() as stack:
            return await self._call(payload, context, stack, {})

    async def _call(
        self,
        payload: Any,
        context: RunValues,
        stack: ExitStack | AsyncExitStack,
        cache: dict[Any, Any],
    ) -> Any:
        args, kwargs = [], {}
        for parameter, source in self._needs:
            if isinstance(source, Depends):
                key = source._callback.function
                if key not in cache or not source._use_cache:
                    cache[key] = await source._callback._call(payload, context, stack, cache)
                value = cache[key]
            elif isinstance(source, _Lookup):
                value = source._find(context, parameter)
            else:
                value = payload if source == _PAYLOAD else context
            if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
                args.append(value)
            else:
                kwargs[parameter.name] = value
        function = self.function
        if inspect.isgeneratorfunction(function):
            return stack.enter_context(contextmanager(function)(*args, **kwargs))
        if isinstance(stack, ExitStack):
            return function(*args, **kwargs)
        if inspect.isasyncgenfunction(function):
            return await stack.enter_async_context(asynccontextmanager(function)(*args, **kwargs))
        result = function(*args, **kwargs)
        return await result if inspect.isawaitable(result) else result


def _needs_of(function: Callable[..., Any], name: str) -> list[_Need]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:
        # Some built-in functions, such as print, do not tell.
        parameters = [inspect.Parameter("event", inspect.Parameter.POSITIONAL_ONLY)]
    if isinstance(function, type):
        parameters = [each for each in parameters if each.kind is not each.VAR_POSITIONAL]
    needs, unmarked = [], [_PAYLOAD, _CONTEXT]
    for parameter in parameters:
        source = _marked_source(function, parameter)
        if source is None and parameter.kind is parameter.VAR_POSITIONAL:
            source = unmarked.pop(0) if _PAYLOAD in unmarked else None
        elif source is None and parameter.kind is not parameter.VAR_KEYWORD:
            if parameter.default is not parameter.empty:
                continue
            if not unmarked:
                raise TypeError(
                    f"Nothing can fill the parameter {parameter.name!r} of {name}. Annotate it as "
                    "Annotated[T, Inject()], Variable() or Depends(fn), or give it a default."
                )
            source = unmarked.pop(0)
        elif source == _CONTEXT and _CONTEXT in unmarked:
            unmarked.remove(_CONTEXT)
        if source is not None:
            needs.append(_Need(parameter, source))
    return needs


def _marked_source(
    function: Callable[..., Any], parameter: inspect.Parameter
) -> _Lookup | Depends | str | None:
    annotation = parameter.annotation
    if isinstance(annotation, str):
        annotation = _evaluated(function, annotation)
    markers: list[Any] = []
    if typing.get_origin(annotation) is Annotated:
        annotation, *markers = typing.get_args(annotation)
    for marker in (*markers, parameter.default):
        if isinstance(marker, _Lookup | Depends):
            return marker
        # AG2's `Context` is a marker too, but is allowed: its position gets it our context.
        if type(marker).__name__ in (Inject.__name__, Variable.__name__):
            refuse_from_ag2(marker, "observers")
    is_named_so = annotation is parameter.empty and parameter.name in ("ctx", "context")
    return _CONTEXT if _is_context(annotation) or is_named_so else None


def _is_context(annotation: Any) -> bool:
    is_optional = type(None) in typing.get_args(annotation)
    kinds = typing.get_args(annotation) if is_optional else (annotation,)
    return any(
        RunValues in getattr(kind, "__mro__", ()) for kind in kinds if isinstance(kind, type)
    )


class _Unknown:
    """A placeholder for a type that is local to a function, or imported only for type checkers."""

    def __getattr__(self, name: str) -> "_Unknown":
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __getitem__(self, other: object) -> "_Unknown":
        return self

    __or__ = __ror__ = __getitem__


def _evaluated(function: Callable[..., Any], annotation: str) -> Any:
    """One annotation that was written as text. `get_type_hints` would fail for all at once."""
    inner = inspect.unwrap(getattr(function, "func", function))
    names = getattr(inner, "__globals__", None) or getattr(type(inner).__call__, "__globals__", {})
    ours = {"Context": RunValues} | {kind.__name__: kind for kind in (Inject, Variable, Depends)}
    try:
        return eval(
            annotation, {}, defaultdict(_Unknown, vars(builtins) | vars(typing) | ours | names)
        )
    except (AttributeError, TypeError, SyntaxError) as error:
        if annotation.startswith(("Annotated[", "typing.Annotated[")):
            raise TypeError(
                f"The annotation {annotation} cannot be read. It is text, so the names in it "
                "must be those of the module, not local ones."
            ) from error
        return _Unknown()
