"""Applies a declaration to a module's frame."""

from collections.abc import Iterable, Mapping
from typing import Any

from obagent_otel._core.frames import KINDS, Frame, ModuleFrame
from obagent_otel._core.values import Copier, dumps, fields_of, text_of
from obagent_otel._guard import guard, warn_once
from obagent_otel.observe._blocks import InputBlock, slot_schema, slot_value
from obagent_otel.observe._images import collect_images
from obagent_otel.observe._views import view_json
from obagent_semconv import attributes as oa
from obagent_semconv.text import storable

_SPEC_ALIASES = {"runtime": "parameters", "source_fn": "source", "schema": "output_schema"}


def new_module(
    parent: Frame, key: str, kind: str, *, module_key: str = "", declared: bool = True
) -> ModuleFrame:
    """A module that has not started yet."""
    if not (isinstance(key, str) and key.strip()):
        warn_once(
            f"obagent: a module's key must be a name, and one is {text_of(key)!r}. "
            'Write observe.module("triage").'
        )
        key = text_of(key).strip() or "unnamed"
    frame = ModuleFrame(parent.run, parent, key, checked_kind(kind), declared=declared)
    if module_key:
        frame.rename(text_of(module_key))
    return frame


def checked_kind(kind: str) -> str:
    if kind in KINDS:
        return kind
    warn_once(
        f"obagent: {kind!r} is not a kind of module, so it is recorded as a workflow. "
        f"Use one of {', '.join(KINDS)}."
    )
    return "workflow"


def label(frame: ModuleFrame, title: Any = "", summary: Any = "", view: Any = None) -> None:
    """Sets the display fields, which are not part of the version."""
    if title:
        frame.title = storable(text_of(title))
    if summary:
        frame.summary = storable(text_of(summary))
    if view is not None and frame.run.recording:
        with guard:
            shown = Copier().copy(view_json(view))
            if isinstance(shown, dict):
                frame.attrs.values[oa.VIEW] = dumps(shown).decode()
            else:
                warn_once("obagent: a view was ignored. Pass view=ViewSpec(...).")


def from_spec(spec: Any) -> dict[str, Any]:
    """The declaration that a `spec=` or an `extra=` makes."""
    if spec is None:
        return {}
    fields = spec if isinstance(spec, Mapping) else fields_of(spec)
    if fields is None:
        warn_once(
            f"obagent: spec= and extra= take a dict, so a {type(spec).__name__} was ignored. For a "
            "compiled graph, pass spec=graph_spec(app) from obagent_otel.integrations.langgraph."
        )
        return {}
    return given(**{_SPEC_ALIASES.get(key, str(key)): value for key, value in fields.items()})


def given(**declaration: Any) -> dict[str, Any]:
    """Drops empty arguments, so that an omitted one never changes the fingerprint."""
    tools = declaration.get("tools")
    if tools is not None:
        is_several = isinstance(tools, Iterable) and not isinstance(tools, str | Mapping)
        # A LangChain tool is a pydantic model, and so iterable.
        declaration["tools"] = list(tools) if is_several and not fields_of(tools) else [tools]
    return {
        key: value
        for key, value in declaration.items()
        if value is not None and not (isinstance(value, str | list | dict) and not value)
    }


def declare(
    frame: ModuleFrame, declaration: dict[str, Any], blocks: list[InputBlock] | None = None
) -> None:
    label(frame, declaration.pop("title", ""), declaration.pop("summary", ""))
    if blocks and frame.run.recording:
        with guard:
            frame.set_slots([slot_value(block) for block in blocks])
            declaration["slots"] = [slot_schema(block) for block in blocks]
            declaration["heading_style"] = frame.run.config.heading_style
    frame.declare(declaration)


def set_output(frame: ModuleFrame, data: Any, ok: bool | None = None, images: Any = None) -> None:
    frame.set_output(data)
    frame.state_ok(ok)
    if not frame.run.recording:
        return
    with guard:
        if isinstance(images, str):
            images = _found_images(frame, data) if images == "auto" else [images]
        if images:
            frame.attrs.put(oa.IMAGES, list(images) if isinstance(images, Iterable) else [images])
        else:
            frame.attrs.drop(oa.IMAGES)


def _found_images(frame: ModuleFrame, data: Any) -> list[str]:
    """A URL that the mask took out of the output must not come back as an image."""
    recorded = frame.attrs.values.get(oa.OUTPUT, "")
    return [url for url in collect_images(data) if url in recorded] if "://" in recorded else []
