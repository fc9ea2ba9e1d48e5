"""Filters on events: a type, a field test, and what `|`, `&` and `~` make of them."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from types import NoneType, UnionType
from typing import Any, TypeAlias

from obagent_otel._compat.ag2 import refuse_from_ag2


class Condition(ABC):
    """A test of an event. Subclass it and define `__call__` for one of your own."""

    @abstractmethod
    def __call__(self, event: Any) -> bool: ...

    def __and__(self, other: "Filter") -> "Condition":
        second = as_condition(other)
        return _Test(lambda event: self(event) and second(event))

    def __or__(self, other: "Filter | None") -> "Condition":
        # `A | B | None` is also a type annotation.
        second = as_condition(NoneType if other is None else other)
        return _Test(lambda event: self(event) or second(event))

    def __invert__(self) -> "Condition":
        return _Test(lambda event: not self(event))

    def __rand__(self, other: "Filter") -> "Condition":
        return as_condition(other) & self

    def __ror__(self, other: "Filter | None") -> "Condition":
        return self | other

    def __instancecheck__(self, event: object) -> bool:
        """`isinstance(event, A | B)` works as it does for any other classes."""
        return self(event)

    def __bool__(self) -> bool:
        raise TypeError(
            "A filter has no truth value: `and`, `or`, `not` and `in` would drop a part of it. "
            "Combine filters with &, | and ~, with each field test in brackets."
        )

    and_ = __and__
    or_ = __or__
    not_ = __invert__


Filter: TypeAlias = Condition | type | UnionType | tuple[Any, ...]


class _Test(Condition):
    def __init__(self, test: Callable[[Any], object]) -> None:
        self._test = test

    def __call__(self, event: Any) -> bool:
        return bool(self._test(event))


EVERYTHING: Condition = _Test(lambda event: True)


def as_condition(given: Filter | None) -> Condition:
    if given is None:
        return EVERYTHING
    if isinstance(given, Condition):
        return given
    if isinstance(given, tuple):
        members = [as_condition(member) for member in given]
        return _Test(lambda event: any(member(event) for member in members))
    refuse_from_ag2(given, "events")
    if isinstance(given, type | UnionType):
        return _Test(lambda event: isinstance(event, given))
    raise TypeError(
        f"A filter is an event type or a test such as ToolCallEvent.name == 'search', not a "
        f"{type(given).__name__}. For a test of your own, subclass Condition."
    )


class FieldOf:
    """`ToolCallEvent.name`: comparing it gives a filter on events of that type."""

    def __init__(self, kind: type, name: str) -> None:
        self._kind = kind
        self._name = name

    def _test(self, compare: Callable[[Any, Any], object], wanted: Any) -> Condition:
        def test(event: Any) -> object:
            if not isinstance(event, self._kind):
                return False
            try:
                return compare(getattr(event, self._name), wanted)
            except TypeError:
                # An unknown value is neither more nor less than a number.
                return False

        return _Test(test)

    def __eq__(self, wanted: object) -> Condition:  # type: ignore[override]
        # A member of a text enum, such as one of tool names, equals its text.
        kind = str if isinstance(wanted, str) else type(wanted)
        return self._test(lambda value, to: isinstance(value, kind) and value == to, wanted)

    def __ne__(self, wanted: object) -> Condition:  # type: ignore[override]
        return self._test(operator.ne, wanted)

    def __lt__(self, wanted: Any) -> Condition:
        return self._test(operator.lt, wanted)

    def __le__(self, wanted: Any) -> Condition:
        return self._test(operator.le, wanted)

    def __gt__(self, wanted: Any) -> Condition:
        return self._test(operator.gt, wanted)

    def __ge__(self, wanted: Any) -> Condition:
        return self._test(operator.ge, wanted)

    def is_(self, wanted: Any) -> Condition:
        return self._test(operator.is_, wanted)

    __hash__ = object.__hash__
