"""An OpenAPI document, shaped for reading."""

import json
import re
import shlex
from collections import defaultdict
from typing import Any, NamedTuple

Schema = dict[str, Any]


class Type(NamedTuple):
    """One of the types that a value may have. `shape` names the schema that `text` mentions."""

    text: str
    shape: str = ""


class Property(NamedTuple):
    name: str
    types: list[Type]
    is_required: bool
    description: str
    limits: list[str]


class Operation(NamedTuple):
    id: str
    method: str
    path: str
    summary: str
    description: str
    parameters: list[Property]
    body: list[Property]
    body_types: list[str]
    answer: list[Type]
    example: str


class Shape(NamedTuple):
    name: str
    description: str
    properties: list[Property]


class Reference(NamedTuple):
    groups: dict[str, list[Operation]]
    shapes: list[Shape]


def reference(document: Schema, address: str, *, needs_key: bool) -> Reference:
    """Only the shapes that some answer or body leads to are listed."""
    schemas = document.get("components", {}).get("schemas", {})
    groups = defaultdict(list)
    for path, methods in document["paths"].items():
        for method, stated in methods.items():
            operation = _operation(method.upper(), path, stated, schemas)
            example = _example(operation, address, needs_key)
            groups[stated.get("tags", ["API"])[0]].append(operation._replace(example=example))

    operations = [operation for group in groups.values() for operation in group]
    named = [kind for one in operations for kind in (*one.answer, *_types_in(one.body))]
    shapes: dict[str, Shape] = {}
    # The list grows while it is read.
    for kind in named:
        if kind.shape and kind.shape not in shapes:
            schema = schemas[kind.shape]
            shapes[kind.shape] = Shape(kind.shape, _prose(schema), _properties(schema))
            named += _types_in(shapes[kind.shape].properties)
    # What only reads comes first.
    ordered = sorted(groups.items(), key=lambda group: any(o.method != "GET" for o in group[1]))
    return Reference(dict(ordered), sorted(shapes.values()))


def _operation(method: str, path: str, stated: Schema, schemas: Schema) -> Operation:
    bodies = stated.get("requestBody", {}).get("content", {})
    body = bodies.get("application/json", {}).get("schema", {})
    success: Schema = next((one for code, one in stated["responses"].items() if code < "3"), {})
    answer = success.get("content", {}).get("application/json", {}).get("schema")
    return Operation(
        id=stated["operationId"],
        method=method,
        path=path,
        summary=stated["summary"],
        description=_prose(stated),
        parameters=[_parameter(one) for one in stated.get("parameters", ())],
        body=_properties(schemas[_shape_name(body)] if "$ref" in body else body),
        body_types=list(bodies),
        answer=_types(answer) if answer else [],
        example="",
    )


def _example(operation: Operation, address: str, needs_key: bool) -> str:
    """What is left to fill in is in capitals."""
    path = re.sub(r"\{(\w+)\}", lambda name: name[1].upper(), operation.path)
    needed = [one.name for one in operation.parameters if one.is_required]
    query = "&".join(f"{n}={n.upper()}" for n in needed if f"{{{n}}}" not in operation.path)
    words = ["curl", shlex.quote(address + path + (f"?{query}" if query else ""))]
    if operation.method != "GET":
        words.insert(1, f"-X {operation.method}")
    if needs_key:
        words.append('\\\n  -H "Authorization: Bearer $OBAGENT_CONSOLE_KEY"')
    if operation.body:
        given = [one for one in operation.body if one.is_required] or operation.body[:1]
        body = json.dumps({one.name: one.name.upper() for one in given})
        words.append(f"\\\n  -H 'Content-Type: application/json' -d {shlex.quote(body)}")
    elif operation.body_types:
        words.append(f"\\\n  -H 'Content-Type: {operation.body_types[0]}' --data-binary @FILE")
    return " ".join(words)


def _parameter(stated: Schema) -> Property:
    """An address cannot say null: such a parameter is just left out."""
    found = _property(stated["name"], stated["schema"], stated.get("required", False))
    return found._replace(types=[kind for kind in found.types if kind.text != "null"])


def _properties(schema: Schema) -> list[Property]:
    required = schema.get("required", ())
    stated = schema.get("properties", {})
    return [_property(name, inner, name in required) for name, inner in stated.items()]


def _property(name: str, schema: Schema, is_required: bool) -> Property:
    merged = {
        key: value for one in (*schema.get("anyOf", ()), schema) for key, value in one.items()
    }
    signs = {"default": "default", "minimum": "≥", "maximum": "≤"}
    limits = [
        f"{sign} {json.dumps(merged[key]).removesuffix('.0')}"
        for key, sign in signs.items()
        if merged.get(key) not in (None, "")
    ]
    return Property(name, _types(schema), is_required, _prose(schema), limits)


def _types(schema: Schema) -> list[Type]:
    if "$ref" in schema:
        return [Type(_shape_name(schema), _shape_name(schema))]
    if alternatives := schema.get("anyOf"):
        return [kind for alternative in alternatives for kind in _types(alternative)]
    if "enum" in schema:
        return [Type(json.dumps(value)) for value in schema["enum"] if value != ""]
    for key, form in (("items", "{}[]"), ("additionalProperties", "{{string: {}}}")):
        if isinstance(schema.get(key), dict):
            return [Type(form.format(kind.text), kind.shape) for kind in _types(schema[key])]
    return [Type(schema.get("format") or schema.get("type", "any"))]


def _types_in(properties: list[Property]) -> list[Type]:
    return [kind for one in properties for kind in one.types]


def _shape_name(schema: Schema) -> str:
    return str(schema["$ref"]).rpartition("/")[2]


def _prose(stated: Schema) -> str:
    """A docstring's lines, joined again into paragraphs."""
    return re.sub(r"(?<!\n)\n(?![\n*-])", " ", stated.get("description", ""))
