"""Makes a module of any OpenTelemetry span, without the SDK."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol

from obagent_semconv import attributes as oa
from obagent_semconv import json_text
from obagent_semconv.text import storable

Kind = Literal["agent", "llm", "code", "workflow"]
AttributeValue = str | bool


class Span(Protocol):
    def set_attributes(self, attributes: Mapping[str, AttributeValue], /) -> None: ...


def module_attributes(
    module_key: str,
    *,
    kind: Kind | None = None,
    title: str | None = None,
    structure: Mapping[str, Any] | None = None,
    slots: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    run_root: bool = False,
) -> dict[str, AttributeValue]:
    """A module's identity, structure and input, to pass as a span's `attributes`.

    The server computes the fingerprint. `structure` must hold only JSON values, since the text of
    any other object may differ between processes; a TypeError says when it does not.
    """
    found: dict[str, AttributeValue] = {oa.MODULE_KEY: storable(module_key)}
    if kind is not None:
        found[oa.KIND] = kind
    if title is not None:
        found[oa.TITLE] = storable(title)
    if structure is not None:
        found[oa.STRUCTURE] = json_text.dumps(dict(structure))
    if isinstance(slots, Mapping):
        found[oa.SLOTS] = json_text.dumps({key: _plain(value) for key, value in slots.items()})
    elif slots is not None:
        found[oa.SLOTS] = json_text.dumps(
            [{key: _plain(value) for key, value in slot.items()} for slot in slots]
        )
    if run_root:
        found[oa.RUN_ROOT] = True
    return found


def set_output(span: Span, output: Any, *, ok: bool | None = None) -> None:
    """Records the module's product. `ok` says whether it worked; None leaves that unknown."""
    found: dict[str, AttributeValue] = {oa.OUTPUT: json_text.dumps(_plain(output))}
    if ok is not None:
        found[oa.OK] = bool(ok)
    span.set_attributes(found)


def _plain(value: Any) -> Any:
    try:
        return json_text.plain(value)
    except Exception as error:  # A value's own methods may raise anything.
        return f"[not recorded: {type(error).__name__} while writing it as JSON]"
