"""An OpenAPI document, shaped for reading."""

import json
import re
import shlex
from collections import defaultdict
from typing import Any, NamedTuple

Json = dict[str, Any]


class Type(NamedTuple):
    """One of the types that a value may have, and the schema that `text` mentions, if any."""

    text: str
    schema_name: str = ""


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
    response: list[Type]
    example: str


class Schema(NamedTuple):
    name: str
    description: str
    properties: list[Property]


class Reference(NamedTuple):
    groups: dict[str, list[Operation]]
    schemas: list[Schema]


def reference(document: Json, address: str, *, needs_key: bool) -> Reference:
    """Only the schemas that some response or body leads to are listed."""
    schemas = document.get("components", {}).get("schemas", {})
    groups = defaultdict(list)
    for path, methods in document["paths"].items():
        for method, spec in methods.items():
            operation = _operation(method.upper(), path, spec, schemas)
            example = _example(operation, address, needs_key)
            groups[spec.get("tags", ["API"])[0]].append(operation._replace(example=example))

    operations = [operation for group in groups.values() for operation in group]
    named = [kind for one in operations for kind in (*one.response, *_types_in(one.body))]
    listed: dict[str, Schema] = {}
    # The list grows while it is read.
    for kind in named:
        if kind.schema_name and kind.schema_name not in listed:
            schema = schemas[kind.schema_name]
            listed[kind.schema_name] = Schema(kind.schema_name, _prose(schema), _properties(schema))
            named += _types_in(listed[kind.schema_name].properties)
    # What only reads comes first.
    ordered = sorted(groups.items(), key=lambda group: any(o.method != "GET" for o in group[1]))
    return Reference(dict(ordered), sorted(listed.values()))


def _operation(method: str, path: str, spec: Json, schemas: Json) -> Operation:
    bodies = spec.get("requestBody", {}).get("content", {})
    body = bodies.get("application/json", {}).get("schema", {})
    success: Json = next((one for code, one in spec["responses"].items() if code < "3"), {})
    response = success.get("content", {}).get("application/json", {}).get("schema")
    return Operation(
        id=spec["operationId"],
        method=method,
        path=path,
        summary=spec["summary"],
        description=_prose(spec),
        parameters=[_parameter(one) for one in spec.get("parameters", ())],
        body=_properties(schemas[_referred_name(body)] if "$ref" in body else body),
        body_types=list(bodies),
        response=_types(response) if response else [],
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


def _parameter(spec: Json) -> Property:
    """An address cannot say null: such a parameter is just left out."""
    found = _property(spec["name"], spec["schema"], spec.get("required", False))
    return found._replace(types=[kind for kind in found.types if kind.text != "null"])


def _properties(schema: Json) -> list[Property]:
    required = schema.get("required", ())
    spec = schema.get("properties", {})
    return [_property(name, inner, name in required) for name, inner in spec.items()]


def _property(name: str, schema: Json, is_required: bool) -> Property:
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


def _types(schema: Json) -> list[Type]:
    if "$ref" in schema:
        return [Type(_referred_name(schema), _referred_name(schema))]
    if alternatives := schema.get("anyOf"):
        return [kind for alternative in alternatives for kind in _types(alternative)]
    if "enum" in schema:
        return [Type(json.dumps(value)) for value in schema["enum"] if value != ""]
    for key, form in (("items", "{}[]"), ("additionalProperties", "{{string: {}}}")):
        if isinstance(schema.get(key), dict):
            return [Type(form.format(kind.text), kind.schema_name) for kind in _types(schema[key])]
    return [Type(schema.get("format") or schema.get("type", "any"))]


def _types_in(properties: list[Property]) -> list[Type]:
    return [kind for one in properties for kind in one.types]


def _referred_name(schema: Json) -> str:
    return str(schema["$ref"]).rpartition("/")[2]


def _prose(spec: Json) -> str:
    """A docstring's lines, joined again into paragraphs."""
    return re.sub(r"(?<!\n)\n(?![\n*-])", " ", spec.get("description", ""))
