"""An example's values as the fields of a form, and back."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple
from urllib.parse import parse_qsl

from fastapi import Depends, HTTPException, Request

from obagent_console.web.language import _
from obagent_evals.datasets.examples import Example
from obagent_semconv import json_text

Form = Mapping[str, str]


class Field(NamedTuple):
    """`name` is the form's, and `key` the slot's, if it is one."""

    name: str
    key: str
    text: str
    is_json: bool


async def _form(request: Request) -> Form:
    """Starlette's own refuses a field of over 1 MiB. Browsers send each line break as CRLF."""
    pairs = parse_qsl((await request.body()).decode(errors="replace"), keep_blank_values=True)
    return {name: as_typed(text) for name, text in pairs}


TheForm = Annotated[Form, Depends(_form)]


def field_of(name: str, value: Any, key: str = "") -> Field:
    if value is None and not key:
        return Field(name, key, "", False)
    # Text that a browser would change is safe as JSON.
    if isinstance(value, str) and value == as_typed(value) and "\0" not in value:
        return Field(name, key, value, False)
    return Field(name, key, json.dumps(value, ensure_ascii=False, indent=2), True)


def slot_fields(slots: Mapping[str, Any]) -> list[Field]:
    """With an empty one at the end, for a further slot."""
    fields = [field_of(f"slot{n}", value, key) for n, (key, value) in enumerate(slots.items())]
    return [*fields, Field(f"slot{len(fields)}", "", "", False)]


def sent_field(form: Form, name: str) -> Field:
    key, kind = (form.get(f"{name}.{part}", "") for part in ("key", "as"))
    return Field(name, key.strip(), form.get(name, ""), kind == "json")


def sent_slots(form: Form) -> list[Field]:
    names = (name.removesuffix(".key") for name in form if name.endswith(".key"))
    return [sent_field(form, name) for name in names]


def value_of(field: Field, label: str) -> Any:
    """None for an empty field that is no slot."""
    if not field.text.strip() and (field.is_json or not field.key):
        return None
    try:
        return json_text.loads(field.text) if field.is_json else field.text
    except ValueError as error:
        text = _("{name} is not JSON: {why}", name=label[:100], why=error)
        raise HTTPException(400, text) from None


def example_of(form: Form) -> Example:
    slots: dict[str, Any] = {}
    for field in sent_slots(form):
        if field.key in slots or (field.text.strip() and not field.key):
            raise HTTPException(400, _("Each slot needs a name of its own."))
        if field.key:
            slots[field.key] = value_of(field, field.key)
    return {
        "id": form.get("id") or None,
        "slots": slots,
        "expected": value_of(sent_field(form, "expected"), _("Expected")),
        "metadata": value_of(sent_field(form, "metadata")._replace(is_json=True), _("Metadata")),
    }


def as_typed(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
