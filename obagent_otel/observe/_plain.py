"""Converts a value for a prompt: to JSON values, or to text."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from obagent_otel._core.values import (
    MAX_DEPTH,
    Copier,
    Wrapper,
    cut_label,
    loaded_class,
    text_of,
)


def jsonable(x: Any) -> Any:
    """The value as `json.dumps` accepts it, whole. What has no JSON form goes through `str`."""
    return _jsonable(x, ())


def _jsonable(value: Any, ancestors: tuple[int, ...]) -> Any:
    # Prompts are made of this, so unlike a recording it cuts nothing for size.
    if value is None or isinstance(value, str | int | float):
        return value
    if id(value) in ancestors:
        return cut_label("cycle")
    if len(ancestors) >= MAX_DEPTH:
        return cut_label(f"deeper than {MAX_DEPTH} levels")
    ancestors = (*ancestors, id(value))
    if isinstance(value, Wrapper):
        return _jsonable(value.value, ancestors)
    if isinstance(value, Mapping):
        return {text_of(key): _jsonable(item, ancestors) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_jsonable(item, ancestors) for item in value]
    if isinstance(value, loaded_class("pydantic.main", "BaseModel")):
        model: Any = value
        try:
            return _jsonable(model.model_dump(), ancestors)
        except Exception:
            return Copier().copy(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = (field.name for field in dataclasses.fields(value))
        return {name: _jsonable(getattr(value, name, None), ancestors) for name in names}
    return text_of(value)


def prompt_text(value: Any) -> str:
    """Text as it is, nothing for None, and JSON for anything else."""
    while isinstance(value, Wrapper):
        value = value.value
    if value is None:
        return ""
    if isinstance(value, str):
        return str.__str__(value)
    return json.dumps(jsonable(value), ensure_ascii=False)
