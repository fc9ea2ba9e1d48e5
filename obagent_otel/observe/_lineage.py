"""Values that remember where they came from."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Final

from obagent_otel._core.values import Wrapper, fields_of
from obagent_otel.observe._plain import prompt_text

REF_INVOCATION: Final = "invocation"
REF_TASK: Final = "task"
REF_STATE: Final = "state"
REF_EXTERNAL: Final = "external"
REF_LITERAL: Final = "literal"


@dataclass
class Ref:
    """The source of a slot's value, or of its element `at`. `inst_id` is the producer's."""

    kind: str = REF_INVOCATION
    path: str = ""
    field: str = ""
    at: int | None = None
    label: str = ""
    inst_id: str = ""


@dataclass
class OutRef(Wrapper):
    """A module's output, or a part of it, with its source. It is no proxy: compute with `value`."""

    value: Any = None
    ref: Ref | None = None

    def field(self, path: str) -> "OutRef":
        """Goes deeper by keys, fields and indexes, as in `items.0.name`. Missing is None."""
        if not path:
            return self
        value = self.value
        for step in path.split("."):
            value = _step_into(value, step)
        ref = self.ref
        if ref is not None:
            ref = dataclasses.replace(ref, field=f"{ref.field}.{path}" if ref.field else path)
        return OutRef(value, ref)

    def __str__(self) -> str:
        return prompt_text(self.value)


def _step_into(value: Any, step: str) -> Any:
    value = bare(value)
    index = int(step) if step.removeprefix("-").isdecimal() else None
    if isinstance(value, Mapping):
        return value.get(step, None if index is None else value.get(index))
    if isinstance(value, list | tuple):
        return value[index] if index is not None and -len(value) <= index < len(value) else None
    return (fields_of(value) or {}).get(step)


def bare(value: Any) -> Any:
    """The value without its lineage, also where it is a list of `OutRef`s."""
    if isinstance(value, OutRef):
        return bare(value.value)
    if type(value) in (list, tuple) and any(isinstance(item, OutRef) for item in value):
        return type(value)(item.value if isinstance(item, OutRef) else item for item in value)
    return value


def origins_of(value: Any) -> list[Ref]:
    if isinstance(value, OutRef):
        return [value.ref] if value.ref else []
    if isinstance(value, list | tuple):
        return [
            dataclasses.replace(item.ref, at=at)
            for at, item in enumerate(value)
            if isinstance(item, OutRef) and item.ref
        ]
    if isinstance(value, dict):
        return [item.ref for item in list(value.values()) if isinstance(item, OutRef) and item.ref]
    return []
