"""Calls the user's functions with recorded slots, by the names of their parameters."""

import functools
import inspect
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from obagent_evals.datasets.examples import Example
from obagent_evals.tables import letters_of
from obagent_evals.trials.errors import TrialError
from obagent_evals.trials.public import Function
from obagent_otel._core.messages import restore_messages
from obagent_otel._core.sources import source_of
from obagent_otel._core.values import loaded_class
from obagent_otel.observe._slots import Parameters

# All that was recorded of an object with no fields, such as a connection.
_ONLY_NAMED = re.compile(r"<.+ at 0x[0-9a-fA-F]+>")
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class UnusableExample(TrialError):
    """One example lacks what a function, a scorer or the model needs. The trial skips it."""


class UserFunction:
    """A candidate, a baseline, a scorer or a filter.

    A parameter gets the slot of its name, as the type that it is annotated with. The names `slots`
    and `recorded` get all the slots and the dataset's line, unless a slot has that name.
    """

    def __init__(self, function: Function, role: str, name: str = "") -> None:
        if not callable(function):
            raise TrialError(
                f"The {role} must be a function, not {type(function).__name__}. For a graph "
                "or a chain, write one that takes the slots and calls its invoke."
            )
        inner, fixed = function, set[str]()
        while isinstance(inner, functools.partial):
            fixed.update(inner.keywords)
            inner = inner.func
        self.function, self.role = function, role
        self.name = name or getattr(inner, "__name__", type(inner).__name__).strip("<>")
        self.source = source_of(function)
        self._signature = inspect.signature(function)
        self._own = Parameters(function, {})
        self._parameters = [p for p in self._signature.parameters.values() if p.name not in fixed]

    def reads_outcome(self, example: Example) -> bool:
        return "recorded" not in example["slots"] and "recorded" in self._signature.parameters

    def unannotated(self, keys: Iterable[str]) -> list[str]:
        """Those of the slots that go to a parameter which does not say its type."""
        bare = {letters_of(one.name) for one in self._parameters if one.annotation is one.empty}
        return [key for key in keys if letters_of(key) in bare]

    def unused(self, keys: Iterable[str]) -> list[str]:
        """Those of the slots that no parameter takes."""
        taken = {letters_of(self._slot_key(one)) for one in self._parameters}
        takes_all = any(one.kind is one.VAR_KEYWORD for one in self._parameters)
        if takes_all or taken & {"slots", "recorded", "state"}:
            return []
        return [key for key in keys if letters_of(key) not in taken]

    def _slot_key(self, parameter: inspect.Parameter) -> str:
        slot = self._own.slots.get(parameter.name)
        return slot.key if slot and slot.key else parameter.name

    def arguments(self, example: Example, *first: Any, **named: Any) -> inspect.BoundArguments:
        """Fresh for each call, which may change them. `first` fills the leading parameters."""
        slots, from_csv = restore_messages(example["slots"]), example.get("from_csv")
        given: dict[str, Any] = {}
        for position, parameter in enumerate(self._parameters):
            slot, key = self._own.slots.get(parameter.name), self._slot_key(parameter)
            is_image = bool(slot and slot.image)
            if from_csv and key not in slots:
                # A column is headed `Order ID`, and its parameter is `order_id`.
                key = next((one for one in slots if letters_of(one) == letters_of(key)), key)
            if position < len(first):
                value = first[position]
            elif parameter.name in named:
                value = named[parameter.name]
            elif key in slots and not _is_only_named(slots[key]):
                value = slots[key]
            elif parameter.kind is parameter.VAR_KEYWORD:
                value = {k: v for k, v in slots.items() if k not in self._signature.parameters}
            elif key == "slots":
                value = slots
            elif key == "recorded":
                value = restore_messages(example)
            elif parameter.kind in _VARIADIC or parameter.default is not parameter.empty:
                continue
            elif position == 0 and key == "state" and key not in slots:
                # A graph's node. Its slots are the fields of the state.
                value = slots
            else:
                raise UnusableExample(self._missing_slot(key, slots))
            annotation = None if parameter.kind in _VARIADIC else parameter.annotation
            adapter = _adapter_of(self._own.resolved(annotation))
            if from_csv and adapter and isinstance(value, str) and position >= len(first):
                if value or parameter.default is parameter.empty:
                    given[parameter.name] = _from_cell(value, adapter, key)
            else:
                given[parameter.name] = _typed(value, adapter, is_image)
        return inspect.BoundArguments(self._signature, given)

    def _missing_slot(self, key: str, slots: Mapping[str, Any]) -> str:
        fix = f"or supply it with functools.partial({self.name}, {key}=...)"
        if key in slots:
            return (
                f"The {self.role} {self.name} needs `{key}`, an object of which only the name was "
                f"recorded. Give it a default, {fix}."
            )
        return (
            f"The {self.role} {self.name} needs `{key}`, and the recorded slots are "
            f"{', '.join(slots) or 'none'}. Name the parameter as one of them or `slots`, {fix}."
        )


def _is_only_named(value: Any) -> bool:
    return isinstance(value, str) and _ONLY_NAMED.fullmatch(value) is not None


def _from_cell(text: str, adapter: Any, key: str) -> Any:
    """A cell is text, unless its parameter's annotation asks for something else."""
    with suppress(Exception):
        return adapter.validate_python(text)
    try:
        return adapter.validate_json(text or "null")
    except Exception:
        raise UnusableExample(
            f"The cell of `{key}` does not fit its parameter's annotation."
        ) from None


def _typed(value: Any, adapter: Any, is_image: bool) -> Any:
    """The value as the annotated type, if JSON has no such type and the value fits it."""
    if adapter is None:
        return value
    with suppress(Exception):
        built = adapter.validate_python(value)
        # Validation would turn 1 into 1.0 and drop a dict's other keys, and so change the input.
        return value if _is_plain(built) else built
    # One message, or one image, is recorded as a list of one.
    if (
        isinstance(value, list)
        and len(value) == 1
        and (is_image or _is_langchain_message(value[0]))
    ):
        with suppress(Exception):
            adapter.validate_python(value[0])
            return value[0]
    return value


def _adapter_of(annotation: Any) -> Any:
    try:
        return None if annotation in (None, Any, inspect.Parameter.empty) else _adapter(annotation)
    except Exception:
        return None


@lru_cache(maxsize=256)
def _adapter(annotation: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(annotation)


def _is_langchain_message(value: Any) -> bool:
    return isinstance(value, loaded_class("langchain_core.messages.base", "BaseMessage"))


def _is_plain(value: Any) -> bool:
    if type(value) in (dict, list):
        keys_are_text = type(value) is list or all(type(key) is str for key in value)
        items = value.values() if type(value) is dict else value
        return keys_are_text and all(map(_is_plain, items))
    return value is None or type(value) in (str, int, float, bool) or _is_langchain_message(value)
