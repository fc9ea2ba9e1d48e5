"""Runs, their steps and modules as text for a model to read."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, Final

from obagent_cli.invariants import Row
from obagent_cli.outline import heading, module_line, node_line, outline, own_flow
from obagent_evals.formats import percent, shorten
from obagent_evals.terminal import sanitize
from obagent_semconv.messages import EXTRAS, is_message
from obagent_semconv.payloads import MESSAGES_KEY, parse_ranges

# A heading, and the four sections by name.
Sections = tuple[str, dict[str, str]]

_NAMED_FAILURES: Final = 10
_NAMED_VERSIONS: Final = 8
_PREVIEW_CHARS: Final = 200
_NOTHING: Final = "(none)"


def run_line(run: Row) -> str:
    facts = [heading(run), run["started_at"][:19] + "Z"]
    facts += [
        f"{name}: {shorten(run[name], _PREVIEW_CHARS)}"
        for name in ("objective", "error")
        if run[name]
    ]
    facts += [f"{name}: {run[name]}" for name in ("failures", "alerts", "trial_id") if run[name]]
    return sanitize("  ".join(facts))


def run_text(flat: Row) -> str:
    lines = [run_line(flat["run"])]
    steps = [(row, row["inst_id"]) for row in flat["instances"]]
    steps += [(row, row["node_id"]) for row in flat["flow_nodes"] if row["type"] != "call"]
    if failed := [f"#{span_id}" for row, span_id in steps if row["ok"] is False]:
        more = f" and {len(failed) - _NAMED_FAILURES} more" * (len(failed) > _NAMED_FAILURES)
        lines.append(f"Did not work: {', '.join(failed[:_NAMED_FAILURES])}{more}")
    if rounds := flat["rounds"]["rounds"]:
        lines.append(f"It has {len(rounds)} rounds; `round` reads one.")
    lines += [f"It started {run_line(nested)}" for nested in flat["nested_runs"]]
    lines.append("Values are shortened. read_step with an id after # gives one step whole.")
    return "\n".join([*lines, "", *outline(flat, with_ids=True)])


def step_sections(flat: Row, step_id: str) -> Sections | None:
    """Of an instance, a model call, a tool call or a note. None if the run has no such step."""
    payloads = {(row["payload_scope"], row["number"]): row["payload"] for row in flat["payloads"]}
    instance = next((row for row in flat["instances"] if row["inst_id"] == step_id), None)
    row = instance or next((row for row in flat["flow_nodes"] if row["node_id"] == step_id), None)
    if row is None:
        return None

    def joined(value: Any) -> Any:
        if isinstance(value, list):
            return [joined(item) for item in value]
        if not isinstance(value, dict):
            return value
        if isinstance(ranges := value.get(MESSAGES_KEY), str):
            with suppress(ValueError):
                numbers = (number for part in parse_ranges(ranges) for number in part)
                return [payloads.get((row["payload_scope"], n), "[not received]") for n in numbers]
        return {key: joined(item) for key, item in value.items()}

    if instance:
        slots = [(slot["key"], joined(_filled(slot))) for slot in instance["slots"] or ()]
        version = instance["module_key"], instance["fingerprint"]
        known = (d for d in flat["definitions"] if (d["module_key"], d["fingerprint"]) == version)
        head, given = module_line(instance), _pairs(slots)
        structure = _structure(next((definition["structure"] for definition in known), None))
        flow = "\n".join(own_flow(flat, step_id))
    else:
        tools = payloads.get((row["payload_scope"], row["tools_number"]))
        asked = row["input"] or ({MESSAGES_KEY: row["input_ranges"]} if row["input_ranges"] else "")
        head, given = node_line(row), _as_text(joined(asked))
        parts = {"model": row["model"], "parameters": row["parameters"], "tools": tools}
        structure, flow = _pairs(parts.items()), f"A step of #{row['inst_id']}."
    failure = _pairs((name, row[name]) for name in ("error", "traceback"))
    output = "\n".join(filter(None, [_as_text(joined(row["output"])), failure]))
    notes = [f"{flaw}: {', '.join(row[flaw])}" for flaw in ("masked", "cut") if row[flaw]]
    notes += ["Its content was withheld."] * row["withheld"]
    return "\n".join(map(sanitize, [head, *notes])), _sections(given, structure, flow, output)


def module_row(module: Row) -> str:
    return sanitize(f"{module['module_key']}  {module['versions']} versions, {_figures(module)}")


def module_sections(
    history: Row, version: Row, examples: Sequence[Row], flat: Row | None
) -> Sections:
    """`flat` is the run of the version's latest instance, whose flow stands for the module's."""
    versions = [f"  {one['id'][:12] or '(none)'}  {_figures(one)}" for one in history["versions"]]
    lines = [f"{history['module_key']}, version {version['id'][:12] or '(none)'}"]
    lines += ["Its versions keep changing, since data is in its structure."] * bool(
        history["churn"]
    )
    lines += ["Versions, the newest first:", *versions[:_NAMED_VERSIONS]]
    if len(versions) > _NAMED_VERSIONS:
        lines.append("[Older versions are left out. oa_module_def has them, for run_sql.]")
    given, made = [], []
    for number, example in enumerate(examples, 1):
        place = f"Instance {number} (run {example['run_id']}, #{example['inst_id']})"
        given += [f"### {place}", _pairs(example["slots"].items()) or _NOTHING]
        result = {name: example[name] for name in ("ok", "error", "output", "annotations", "flaws")}
        made += [f"### Instance {number}", _pairs(result.items())]
    flow = ""
    if flat is not None:
        steps = own_flow(flat, version["last_inst_id"])
        flow = "\n".join([f"That of the latest instance, in run {version['last_run_id']}:", *steps])
    structure = history["structures"].get(version["id"])
    parts = _sections("\n".join(given), _structure(structure), flow, "\n".join(made))
    return "\n".join(map(sanitize, lines)), parts


def _sections(given: str, structure: str, flow: str, output: str) -> dict[str, str]:
    parts = {"input": given, "structure": structure, "flow": flow, "output": output}
    return {name: text or _NOTHING for name, text in parts.items()}


def _figures(row: Row) -> str:
    share = (
        "outcome not stated" if row["ok_share"] is None else f"{percent(row['ok_share'])} worked"
    )
    facts = [row["kind"], f"{row['instances']} instances", share, f"median {row['p50_ms']:.0f} ms"]
    return ", ".join([*facts, f"last seen {row['last_seen'][:16]}Z"])


def _structure(structure: Any) -> str:
    return _pairs(structure.items()) if isinstance(structure, dict) else "(not declared)"


def _filled(slot: Row) -> Any:
    details = {name: slot[name] for name in ("images", "items") if slot.get(name)}
    return {"value": slot.get("value"), **details} if details else slot.get("value")


def _pairs(pairs: Iterable[tuple[str, Any]]) -> str:
    texts = ((name, _as_text(value)) for name, value in pairs if value not in ([], {}))
    return "\n".join(
        f"{name}:\n{text}" if "\n" in text else f"{name}: {text}" for name, text in texts if text
    )


def _as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, list) and any(map(is_message, value)):
        return "\n".join(_message(item) if is_message(item) else _as_text(item) for item in value)
    return json.dumps(value, ensure_ascii=False)


def _message(message: Row) -> str:
    """Without what is kept only for rebuilding it, and without inline files."""
    parts = []
    for part in message["parts"]:
        kind = part.get("type") if isinstance(part, dict) else None
        if kind == "blob":
            parts.append(f"<{part.get('mime_type') or 'file'}>")
        else:
            parts.append(_as_text(part.get("content") if kind == "text" else part))
    is_error = isinstance(extras := message.get(EXTRAS), dict) and extras.get("status") == "error"
    return f"[{message['role']}{', error' * is_error}] " + "\n".join(parts)
