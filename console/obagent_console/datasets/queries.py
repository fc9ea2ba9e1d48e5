"""Chooses instances of a module, and reads each as a record that stands by itself."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Final, Self

from pydantic import Field, model_validator

from obagent_collector.store.reader import IN_TRACES, Reader
from obagent_console.datasets.referred import Referred, flaw_of
from obagent_console.datasets.tool_calls import read_tool_calls
from obagent_console.modules.queries import OF_VERSION, VERSION, read_definitions
from obagent_console.modules.traffic import OF_MODULE, Traffic
from obagent_console.reads.filters import Conditions, Cursor
from obagent_console.reads.rows import Run, parsed
from obagent_console.run.messages import objects
from obagent_console.scores.definitions import Definitions
from obagent_console.scores.queries import read_instance_scores, scale_parameters, scores_sql
from obagent_console.web.language import _
from obagent_evals.comparison.scores import ScoreDefinition
from obagent_evals.datasets.examples import input_id
from obagent_semconv import attributes as oa
from obagent_semconv import json_text, otel

Row = dict[str, Any]

# Finding the next ids sorts the whole module, so many are found at once. Content comes in less.
_CHOSEN_AT_ONCE: Final = 20_000
_READ_AT_ONCE: Final = 200
_PLACE: Final = "toUnixTimestamp64Nano(started_at), inst_id"
_MARK: Final = "{failing_marks:Array(Float64)}[indexOf({score_names:Array(String)}, name)]"
_IS_FAILING: Final = f"if(has({{turned:Array(String)}}, name), score >= {_MARK}, score <= {_MARK})"
_LABELS: Final = (
    *("run_id", "inst_id", "module_key", "version", "kind", "project", "agent", "environment"),
    *("user_id", "session_id", "task_id", "status", "ok", "error", "duration_ms"),
)


class Selection(Traffic):
    key: str = Field(description="The module's whole key.")
    version: str = Field(
        default="all", min_length=1, description="Or `newest`, or a version's prefix."
    )
    failures: bool = Field(
        default=False, description="Only those that did not work or have the worst score."
    )
    score: str = Field(
        default="", description="With `below`: only those whose score of this name is less."
    )
    below: float | None = Field(default=None, allow_inf_nan=False)
    cause: str = Field(default="", description="Only the failures of this line of `/api/failures`.")
    metric: str = Field(default="success", description="With `cause`: what they failed on.")
    contains: str = Field(default="", description="Text in the slots, in either case.")
    last: int | None = Field(default=None, ge=1, description="At most so many.")
    calls: bool = Field(default=False, description="Add the structure and the first model call.")
    tools: bool = Field(
        default=False, description="Add the tool calls beneath it, with their results."
    )
    wait: bool = Field(default=False, description="First let what was just sent settle.")

    @model_validator(mode="after")
    def _score_has_a_bound(self) -> Self:
        if bool(self.score) != (self.below is not None):
            raise ValueError(_("give score and below together"))
        return self

    def conditions(self, version_id: str | None, definitions: Definitions) -> Conditions:
        where, scales = self.of_module(self.key), scale_parameters(definitions)
        if version_id is not None:
            where = where.also(OF_VERSION, id=version_id)
        if self.failures:
            marks = {"failing_marks": list(map(_failing_mark, definitions.values()))}
            turned = [name for name, one in definitions.items() if one.lower_is_better]
            failed = f"ifNull(ok, true) = false OR {_scored(_IS_FAILING)}"
            where = where.also(failed, turned=turned, **marks, **scales)
        if self.score:
            is_low = _scored("name = {score_name:String} AND score < {below:Float64}")
            where = where.also(is_low, score_name=self.score, below=self.below, **scales)
        return where


def _failing_mark(definition: ScoreDefinition) -> float:
    """The worst end of its scale. With none, it is 0; or any fault, where lower is better."""
    low, high = definition.bounds
    if definition.lower_is_better:
        return high if math.isfinite(high) else max(low, 0) + 1e-9
    return low if math.isfinite(low) else 0


def _scored(condition: str) -> str:
    return f"""(trace_id, inst_id) GLOBAL IN (
        SELECT trace_id, inst_id FROM {scores_sql(OF_MODULE)} WHERE {condition}
    )"""


def read_examples(
    reader: Reader,
    wanted: Selection,
    version_id: str | None,
    definitions: Definitions,
    only: list[str] | None = None,
) -> Iterator[list[Row]]:
    """In batches, the newest first, with memory for one.

    `docs/reference/datasets.md` has the fields.
    """
    text, left = wanted.contains.casefold(), wanted.last
    most = min(left, _CHOSEN_AT_ONCE) if left and not text else _CHOSEN_AT_ONCE
    where = wanted.conditions(version_id, definitions)
    if only is not None:
        where = where.also("inst_id IN {only:Array(String)}", only=only)
    for ids in _chosen(reader, where, most):
        examples = read_lines(reader, ids, definitions, calls=wanted.calls, tools=wanted.tools)
        if wanted.failures or wanted.score or wanted.cause:
            examples = [one | {"by_outcome": True} for one in examples]
        if text:
            examples = [one for one in examples if _holds(list(one["slots"].values()), text)]
        yield examples[:left]
        if left is not None and (left := left - len(examples)) <= 0:
            return


def _holds(value: Any, text: str) -> bool:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return any(_holds(item, text) for item in items)
    return text in (value if isinstance(value, str) else json_text.dumps(value)).casefold()


def _chosen(reader: Reader, where: Conditions, most: int) -> Iterator[list[Row]]:
    cursor = None
    while True:
        rest = where.beyond(cursor, "DESC", _PLACE)
        found = reader.query(
            "SELECT toUnixTimestamp64Nano(started_at) AS at_ns, trace_id, inst_id "
            f"FROM oa_module_outcome WHERE {rest} ORDER BY at_ns DESC, inst_id DESC LIMIT {most}",
            rest.values,
        )
        for start in range(0, len(found), _READ_AT_ONCE):
            yield found[start : start + _READ_AT_ONCE]
        if len(found) < most:
            return
        cursor = Cursor(found[-1]["at_ns"], found[-1]["inst_id"])


def read_instance(reader: Reader, run: Run, inst_id: str) -> Row | None:
    """One finished instance with all of its recording. With no `inst_id`, the run's root."""
    ids = [{"trace_id": run.trace_id, "inst_id": inst_id or run.root_inst_id}]
    lines = read_lines(reader, ids, calls=True, tools=True)
    return next((one for one in lines if one["status"] not in ("running", "lost")), None)


def read_lines(
    reader: Reader,
    ids: list[Row],
    definitions: Definitions | None = None,
    *,
    calls: bool = False,
    tools: bool = False,
) -> list[Row]:
    """Of the instances with these `trace_id` and `inst_id`, which are all of one module."""
    given = {f"{name}s": list({row[name] for row in ids}) for name in ("trace_id", "inst_id")}
    own = "inst_id IN {inst_ids:Array(String)}"
    instances = reader.query(
        f"WITH {VERSION} AS version SELECT {', '.join(_LABELS)}, trace_id, fingerprint, "
        "started_at, slots, output, payload_scope, cut, masked, withheld "
        f"FROM oa_module_inst WHERE {IN_TRACES} AND {own}",
        given,
    )
    stating = reader.query(
        "SELECT inst_id, ok_stated FROM oa_module_outcome "
        f"WHERE trace_id IN {{trace_ids:Array(String)}} AND {own}",
        given,
    )
    stated = {row["inst_id"]: row["ok_stated"] for row in stating}
    annotations = defaultdict(list)
    for said in reader.query(
        "SELECT trace_id, inst_id, name, score, text, source, author FROM oa_annotation "
        f"WHERE trace_id IN {{trace_ids:Array(String)}} AND {own} ORDER BY created_at",
        given,
    ):
        annotations[said.pop("trace_id"), said.pop("inst_id")].append(said)
    of_these = Conditions(f"trace_id IN {{trace_ids:Array(String)}} AND {own}", **given)
    scores = read_instance_scores(reader, of_these, definitions or {}) if annotations else {}
    model_calls, structures = [], {}
    if calls and instances:
        model_calls = reader.query(
            "SELECT trace_id, inst_id, provider, if(request_model = '', model, request_model) AS "
            "asked, parameters, input, tools_number, payload_scope, cut, masked, withheld "
            f"FROM oa_flow_node WHERE {IN_TRACES} AND {own} AND type = 'llm' "
            "ORDER BY seq, started_at LIMIT 1 BY trace_id, inst_id",
            given,
        )
        structures = read_definitions(
            reader, instances[0]["module_key"], [row["fingerprint"] for row in instances]
        )
    tool_calls = read_tool_calls(reader, instances) if tools else {}

    referred = Referred(reader, [*instances, *model_calls])
    first_calls = {(call["trace_id"], call["inst_id"]): call for call in model_calls}
    examples = {}
    for row in instances:
        place = row["trace_id"], row["inst_id"]
        examples[place] = example = _example(
            row, annotations[place], scores.get(row["inst_id"], {}), referred
        )
        example["ok_stated"] = stated.get(row["inst_id"])
        example["input_id"] = input_id(example)
        if tools:
            example["tool_calls"] = tool_calls.get(place, [])
        if calls:
            definition = structures.get(row["fingerprint"])
            example["structure"] = definition.structure if definition else None
            example["call"] = None
            if call := first_calls.get(place):
                example["call"], flaw = _call(call, referred)
                example["flaws"] |= {"call": flaw} if flaw else {}
    # One may have been deleted since it was chosen.
    return list(filter(None, (examples.get((row["trace_id"], row["inst_id"])) for row in ids)))


def _example(row: Row, annotations: list[Row], scores: dict[str, float], referred: Referred) -> Row:
    slots, slots_flaw = referred.joined(row, "slots")
    output, output_flaw = referred.joined(row, "output")
    flaws = {
        "slots": flaw_of(row, "slots", oa.SLOTS) or slots_flaw,
        "output": flaw_of(row, "output", oa.OUTPUT) or output_flaw,
    }
    return {name: row[name] for name in _LABELS} | {
        "started_at": row["started_at"].isoformat(),
        "slots": {slot["key"]: _value(slot) for slot in objects(slots)},
        "slot_details": {
            slot["key"]: {name: slot[name] for name in ("name", "images", "items") if name in slot}
            for slot in objects(slots)
        },
        "output": output,
        "scores": scores,
        "annotations": annotations,
        "flaws": {part: flaw for part, flaw in flaws.items() if flaw},
    }


def _value(slot: Row) -> Any:
    value = slot.get("value")
    return (slot.get("items") or slot.get("images") or None) if value is None else value


def _call(row: Row, referred: Referred) -> tuple[Row, str]:
    messages, messages_flaw = referred.joined(row, "input")
    tools, tools_flaw = referred.tools(row)
    call = {
        "provider": row["provider"],
        "model": row["asked"],
        "parameters": parsed(row["parameters"]),
        "messages": messages,
        "tools": tools,
    }
    stated = flaw_of(row, "input", otel.INPUT_MESSAGES, otel.TOOL_DEFINITIONS)
    return call, stated or messages_flaw or tools_flaw
