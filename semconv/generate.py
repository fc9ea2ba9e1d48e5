"""Writes the Python constants and the reference page from the Weaver registry."""

import json
from pathlib import Path
from typing import Any

import yaml

ROOT = Path(__file__).parent.parent
REGISTRY = ROOT / "semconv" / "registry"
NOTICE = "Generated from semconv/registry by `make generate`. Edit the registry, not this file."
SECTIONS = {
    "module": "Modules",
    "flow": "Flow",
    "run": "Runs",
    "payload": "Payloads that are sent once",
    "marker": "Running spans",
    "annotation": "Annotations and alerts",
}
FORMAT_NAMES = {
    "json_object": "JSON object",
    "json_array": "JSON array",
    "json_or_text": "JSON or text",
    "slots": "JSON",
}
PAGE_INTRO = """\
Everything on the wire is an ordinary OpenTelemetry span. Model and tool calls use the `gen_ai.*`
conventions, and `obagent.*` adds what those lack. **`obagent.module_key` alone makes any span a
module**; every other attribute is optional.

JSON travels as UTF-8 text in one attribute. Readers also accept OTLP's structured values, and
numbers or booleans written as strings. A bad value loses only that field. Session, user,
environment and release use OpenTelemetry's own names: `session.id`, `user.id`,
`deployment.environment.name` and `service.version`. A run lies within one trace, and a trace may
hold many runs. [Fingerprints](fingerprints.md) has the version hash."""

Attribute = dict[str, Any]


def load_registry() -> dict[str, list[Attribute]]:
    """The attributes under the title of each section, in the order of the page."""
    return {
        title: yaml.safe_load((REGISTRY / f"{name}.yaml").read_text("utf-8"))["attributes"]
        for name, title in SECTIONS.items()
    }


def constant(attribute: Attribute) -> str:
    return str(attribute["key"]).removeprefix("obagent.").replace(".", "_").upper()


def annotation(attribute: Attribute, name: str) -> Any:
    return attribute.get("annotations", {}).get("obagent", {}).get(name)


def members(attribute: Attribute) -> list[str]:
    declared = attribute["type"]
    return [m["value"] for m in declared["members"]] if isinstance(declared, dict) else []


def render_constants(sections: dict[str, list[Attribute]]) -> str:
    attributes = [attribute for section in sections.values() for attribute in section]
    lines = ['"""Names of the `obagent.*` attributes.', "", NOTICE, '"""', ""]
    lines += ["from typing import Final"]
    for title, section in sections.items():
        lines += ["", f"# {title}"]
        lines += [f'{constant(a)}: Final = "{a["key"]}"' for a in section]
    lines += ["", "# How each attribute is read.", "FORMATS: Final[dict[str, str]] = {"]
    for a in attributes:
        value_format = "enum" if members(a) else annotation(a, "format") or a["type"]
        lines.append(f'    {constant(a)}: "{value_format}",')
    lines += ["}", "", "MEMBERS: Final[dict[str, list[str]]] = {"]
    lines += [f"    {constant(a)}: {json.dumps(members(a))}," for a in attributes if members(a)]
    lines += ["}", "", "# Attributes that can hold prompts or users' data.", "CONTENT: Final = {"]
    lines += [f"    {constant(a)}," for a in attributes if annotation(a, "content")]
    return "\n".join([*lines, "}", ""])


def type_name(attribute: Attribute) -> str:
    if values := members(attribute):
        return ", ".join(f"`{value}`" for value in values)
    return FORMAT_NAMES.get(annotation(attribute, "format"), str(attribute["type"]))


def render_page(sections: dict[str, list[Attribute]]) -> str:
    lines = [f"<!-- {NOTICE} -->", "", "# Attributes", "", PAGE_INTRO]
    for title, section in sections.items():
        lines += ["", f"## {title}", ""]
        lines += ["| Attribute | Type | Meaning | When absent |", "|---|---|---|---|"]
        for a in section:
            absent = annotation(a, "when_absent") or ""
            lines.append(f"| `{a['key']}` | {type_name(a)} | {a['brief']} | {absent} |")
        for a in section:
            if "note" in a:
                lines += ["", f"**`{a['key']}`.** {a['note']}"]
    return "\n".join([*lines, ""])


def generated_files() -> dict[Path, str]:
    sections = load_registry()
    return {
        ROOT / "semconv" / "obagent_semconv" / "attributes.py": render_constants(sections),
        ROOT / "docs" / "reference" / "attributes.md": render_page(sections),
    }


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text, "utf-8")
