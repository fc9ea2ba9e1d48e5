"""A decorated function's parameters as the slots of its module."""

import inspect
import re
import sys
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

from obagent_otel._guard import warn_once
from obagent_otel.observe._blocks import InputBlock
from obagent_otel.observe._lineage import bare, origins_of

# Arguments that LangGraph injects are not input, and may hold credentials.
_INJECTED = re.compile(r"\b(RunnableConfig|Runtime|ToolRuntime|BaseStore|StreamWriter)\b")


@dataclass(frozen=True)
class Slot:
    """Refines a parameter's slot: `question: Annotated[str, Slot("Question", required=True)]`."""

    name: str
    required: bool = False
    image: bool = False
    source: str = ""
    key: str = ""
    item_type: str = ""

    def to_block(self, param_name: str, value: Any) -> InputBlock:
        block = InputBlock(
            self.name,
            key=self.key or param_name,
            optional=not self.required,
            source=self.source,
            item_type=self.item_type,
            value=None if self.image else value,
        )
        if self.image:
            given = bare(value)
            images = given if isinstance(given, list | tuple) else [given]
            # An array of pixels has no truth value.
            block.images = [one for one in images if not isinstance(one, str | None) or one]
            block.origin = origins_of(value)
        return block


class Parameters:
    """Reads annotations on first use, when the names in them are likely to be defined."""

    def __init__(self, function: Callable[..., Any], local_names: dict[str, Any]) -> None:
        self._function = function
        self._local_names = local_names
        self._signature = inspect.signature(function)

    def blocks(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[InputBlock]:
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError:
            # The call is about to raise its own TypeError. Empty slots keep the version the same.
            return [slot.to_block(name, None) for name, slot in self.slots.items()]
        bound.apply_defaults()
        return [
            slot.to_block(name, bound.arguments[name])
            for name, slot in self.slots.items()
            if not (name == "config" and _is_runnable_config(bound.arguments[name]))
        ]

    @cached_property
    def returns(self) -> Any:
        """The return annotation, without any `| None`."""
        annotation = self.resolved(self._signature.return_annotation)
        if typing.get_origin(annotation) in (typing.Union, types.UnionType):
            others = [one for one in typing.get_args(annotation) if one is not type(None)]
            return others[0] if len(others) == 1 else annotation
        return annotation

    @cached_property
    def slots(self) -> dict[str, Slot]:
        slots = {}
        for position, (name, parameter) in enumerate(self._signature.parameters.items()):
            annotation = self.resolved(parameter.annotation)
            is_receiver = position == 0 and name in ("self", "cls")
            if slot := _slot_in(annotation):
                slots[name] = slot
            elif not (is_receiver or _INJECTED.search(str(parameter.annotation))):
                slots[name] = Slot(name)
        return slots

    def resolved(self, annotation: Any) -> Any:
        if not isinstance(annotation, str):
            return None if annotation is inspect.Parameter.empty else annotation
        function = inspect.unwrap(self._function)
        module = sys.modules.get(function.__module__)
        names = getattr(function, "__globals__", vars(module) if module else {})
        try:
            # One at a time, so that a name imported only for type checkers costs no other slot.
            return eval(annotation, names, self._local_names)
        except Exception:
            if "Slot(" in annotation:
                warn_once(
                    f"obagent: the annotation {annotation} of {function.__qualname__} names "
                    "something undefined, so its Slot was ignored. Import that name at run time."
                )
            return None


def _slot_in(annotation: Any) -> Slot | None:
    if typing.get_origin(annotation) is Annotated:
        return next((note for note in annotation.__metadata__ if isinstance(note, Slot)), None)
    is_union = type(None) in typing.get_args(annotation)
    return (
        next(filter(None, map(_slot_in, typing.get_args(annotation))), None) if is_union else None
    )


def _is_runnable_config(value: Any) -> bool:
    return isinstance(value, dict) and ("configurable" in value or "callbacks" in value)
