"""The columns of a module's instance, and its structure."""

import json
from typing import Any, Final

import orjson

from obagent_collector.projection.rows import Row, Step, hash_of, json_of
from obagent_semconv import attributes as oa
from obagent_semconv import fingerprint
from obagent_semconv.dialects.readings import Module
from obagent_semconv.payloads import DIGEST_KEY, MESSAGES_KEY
from obagent_semconv.reading import slot_list

# A run's objective is shown in lists. The whole of it stays in its slot.
MAX_OBJECTIVE_CHARS: Final = 2000

_COLUMNS: Final = {
    oa.FINGERPRINT: "fingerprint",
    oa.VARIANT: "variant",
    oa.KIND: "kind",
    oa.TITLE: "name",
    oa.SUMMARY: "summary",
    oa.DECLARED: "declared",
    oa.GRAPH_NODE: "graph_node",
}
_JSON_COLUMNS: Final = {oa.OUTPUT: "output", oa.IMAGES: "images", oa.VIEW: "view"}
_ROOT_COLUMNS: Final = {
    oa.ROUND_ANCHOR: "round_anchor",
    oa.PARENT_RUN_ID: "parent_run_id",
    oa.PARENT_INST_ID: "parent_inst_id",
    oa.USAGE_INPUT_TOKENS: "input_tokens",
    oa.USAGE_OUTPUT_TOKENS: "output_tokens",
}


def fill(step: Step, values: dict[str, Any]) -> None:
    """Stated attributes win over what a dialect read. An undeclared key is left to settling."""
    row, reading = step.row, step.reading
    key = values.get(oa.MODULE_KEY)
    row.update(type="module", kind="workflow", declared=key is not None)
    slots = values.get(oa.SLOTS)
    if isinstance(reading, Module):
        if key is None:
            row.update(name=reading.name, stated_key=reading.name, kind=reading.kind)
        if reading.is_graph_node:
            row["graph_node"] = reading.name
        if oa.OUTPUT not in values and reading.output is not None:
            row["output"] = json_of(reading.output)
        if slots is None:
            slots = slot_list(reading.slots)
    for name, value in values.items():
        if name in _COLUMNS and value != "":
            row[_COLUMNS[name]] = value
        elif name in _JSON_COLUMNS:
            row[_JSON_COLUMNS[name]] = json_of(value)
    if slots:
        row["input"] = json_of(slots)
        # Two inputs that were cut or masked can look the same and not be.
        if oa.SLOTS not in row.get("cut", ()) and oa.SLOTS not in row.get("masked", ()):
            row["slots_hash"] = _slots_hash(slots, MESSAGES_KEY in row["input"])
    if key is not None:
        row["module_key"] = row["stated_key"] = key
        # With no version, a display stands alone, as an undeclared graph's observed shape does.
        if oa.STRUCTURE in values or (oa.DISPLAY in values and "fingerprint" not in row):
            step.structure = _structure(row, values.get(oa.STRUCTURE), values.get(oa.DISPLAY))
    if values.get(oa.RUN_ROOT):
        _fill_root(row, values, slots or [])


def fill_input(row: Row, slots: dict[str, Any]) -> None:
    """For an input that was found after the module's own span was read."""
    row.update(input=json_of(slot_list(slots)), slots_hash=_slots_hash(slot_list(slots), False))


def objective_of(slots: list[dict[str, Any]]) -> str:
    value = next((slot.get("value") for slot in slots if slot["key"] == "objective"), None)
    return (value if isinstance(value, str) else json_of(value))[:MAX_OBJECTIVE_CHARS]


def _fill_root(row: Row, values: dict[str, Any], slots: list[dict[str, Any]]) -> None:
    row.update(is_root=True, objective=objective_of(slots), caller="", seq=0)
    row.update({column: values[name] for name, column in _ROOT_COLUMNS.items() if name in values})


def _structure(row: Row, structure: dict[str, Any] | None, display: dict[str, Any] | None) -> Row:
    key = row["module_key"]
    if structure is not None and "fingerprint" not in row:
        row["fingerprint"] = fingerprint(key, row["kind"], structure)
    described = {
        "module_key": key,
        "fingerprint": row.get("fingerprint", ""),
        "structure": json_of(structure),
        "display": json_of(display),
    }
    row["structure_id"] = hash_of("\0".join(described.values()))
    refs = _references(structure) if '"module_key"' in described["structure"] else []
    return {**described, "structure_id": row["structure_id"], "refs": refs}


def _references(structure: Any) -> list[str]:
    keys: set[str] = set()
    pending: list[Any] = [structure]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            if (key := value.get("module_key")) and isinstance(key, str):
                keys.add(key)
            pending.extend(value.values())
        elif isinstance(value, list):
            pending.extend(value)
    return sorted(keys)


def _slots_hash(slots: list[dict[str, Any]], has_references: bool) -> str:
    """Equal for equal input in any run, whatever its titles, order or origin. Empty for none."""
    filled = []
    for slot in sorted(slots, key=lambda slot: slot["key"]):
        given = [slot.get("value"), slot.get("images") or None, slot.get("items") or None]
        if given[1] or given[2] or given[0] not in (None, "", [], {}):
            filled.append([slot["key"], *given])
    if not filled:
        return ""
    value = _by_content(filled) if has_references else filled
    try:
        return hash_of(orjson.dumps(value, option=orjson.OPT_SORT_KEYS))
    except TypeError:
        return hash_of(json.dumps(value, sort_keys=True))


def _by_content(value: Any) -> Any:
    """Message numbers differ from run to run, where their digest does not."""
    if isinstance(value, dict):
        if MESSAGES_KEY in value and DIGEST_KEY in value:
            return {DIGEST_KEY: value[DIGEST_KEY]}
        return {key: _by_content(item) for key, item in value.items()}
    return [_by_content(item) for item in value] if isinstance(value, list) else value
