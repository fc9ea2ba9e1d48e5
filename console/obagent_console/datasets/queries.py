"""Chooses instances of a module, and reads each as a record that stands by itself."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean
from typing import Any, Final, Self

from pydantic import Field, model_validator

from obagent_collector.store.reader import IN_TRACES, Reader
from obagent_console.datasets.referred import Referred, flaw_of
from obagent_console.modules.queries import OF_VERSION, VERSION, read_definitions
from obagent_console.modules.traffic import OF_MODULE, Traffic
from obagent_console.reads.filters import Conditions, Cursor
from obagent_console.reads.rows import parsed
from obagent_console.run.messages import objects
from obagent_console.web.language import _
from obagent_semconv import attributes as oa
from obagent_semconv import json_text, otel

Row = dict[str, Any]

# Finding the next ids sorts the whole module, so many are found at once. Content comes in less.
_CHOSEN_AT_ONCE: Final = 20_000
_READ_AT_ONCE: Final = 200
_PLACE: Final = "toUnixTimestamp64Nano(started_at), inst_id"
_LABELS: Final = (
    *("run_id", "inst_id", "module_key", "version", "kind", "project", "agent", "environment"),
    *("user_id", "task_id", "status", "ok", "error", "duration_ms"),
)


class Selection(Traffic):
    key: str = Field(description="The module's whole key.")
    version: str = Field("all", min_length=1, description="Or `newest`, or a version's prefix.")
    failures: bool = Field(False, description="Only those that did not work or have a score of 0.")
    score: str = Field("", description="With `below`: only those whose score of this name is less.")
    below: float | None = Field(None, allow_inf_nan=False)
    contains: str = Field("", description="Text in the slots, in either case.")
    last: int | None = Field(None, ge=1, description="At most so many.")
    calls: bool = Field(False, description="Add the structure and the first model call.")
    wait: bool = Field(False, description="First let what was just sent settle.")

    @model_validator(mode="after")
    def _score_has_a_bound(self) -> Self:
        if bool(self.score) != (self.below is not None):
            raise ValueError(_("give score and below together"))
        return self

    def conditions(self, version_id: str | None) -> Conditions:
        where = self.of_module(self.key)
        if version_id is not None:
            where = where.also(OF_VERSION, id=version_id)
        if self.failures:
            where = where.also(f"ifNull(ok, true) = false OR {_scored('avg(score) <= 0')}")
        if self.score:
            is_low = _scored("name = {score:String} AND avg(score) < {below:Float64}")
            where = where.also(is_low, score=self.score, below=self.below)
        return where


def _scored(condition: str) -> str:
    return f"""(trace_id, inst_id) GLOBAL IN (
        SELECT trace_id, inst_id FROM oa_annotation WHERE {OF_MODULE} AND score IS NOT NULL
        GROUP BY trace_id, inst_id, name HAVING {condition}
    )"""


def read_examples(reader: Reader, wanted: Selection, version_id: str | None) -> Iterator[list[Row]]:
    """In batches, the newest first, with memory for one batch. `docs/trials.md` has the fields."""
    text, left = wanted.contains.casefold(), wanted.last
    most = min(left, _CHOSEN_AT_ONCE) if left and not text else _CHOSEN_AT_ONCE
    for ids in _chosen(reader, wanted.conditions(version_id), most):
        examples = _examples(reader, ids, wanted)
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


def _examples(reader: Reader, ids: list[Row], wanted: Selection) -> list[Row]:
    given = {f"{name}s": list({row[name] for row in ids}) for name in ("trace_id", "inst_id")}
    own = "inst_id IN {inst_ids:Array(String)}"
    instances = reader.query(
        f"WITH {VERSION} AS version SELECT {', '.join(_LABELS)}, trace_id, fingerprint, "
        "started_at, slots, output, payload_scope, cut, masked, withheld "
        f"FROM oa_module_inst WHERE {IN_TRACES} AND {own}",
        given,
    )
    annotations = defaultdict(list)
    for said in reader.query(
        "SELECT trace_id, inst_id, name, score, text, source, author FROM oa_annotation "
        f"WHERE trace_id IN {{trace_ids:Array(String)}} AND {own} ORDER BY created_at",
        given,
    ):
        annotations[said.pop("trace_id"), said.pop("inst_id")].append(said)
    calls, structures = [], {}
    if wanted.calls:
        calls = reader.query(
            "SELECT trace_id, inst_id, provider, if(request_model = '', model, request_model) AS "
            "asked, parameters, input, tools_number, payload_scope, cut, masked, withheld "
            f"FROM oa_flow_node WHERE {IN_TRACES} AND {own} AND type = 'llm' "
            "ORDER BY seq, started_at LIMIT 1 BY trace_id, inst_id",
            given,
        )
        structures = read_definitions(reader, wanted.key, [row["fingerprint"] for row in instances])

    referred = Referred(reader, [*instances, *calls])
    first_calls = {(call["trace_id"], call["inst_id"]): call for call in calls}
    examples = {}
    for row in instances:
        place = row["trace_id"], row["inst_id"]
        examples[place] = example = _example(row, annotations[place], referred)
        if wanted.calls:
            definition = structures.get(row["fingerprint"])
            example["structure"] = definition.structure if definition else None
            example["call"] = None
            if call := first_calls.get(place):
                example["call"], flaw = _call(call, referred)
                example["flaws"] |= {"call": flaw} if flaw else {}
    # One may have been deleted since it was chosen.
    return list(filter(None, (examples.get((row["trace_id"], row["inst_id"])) for row in ids)))


def _example(row: Row, annotations: list[Row], referred: Referred) -> Row:
    slots, slots_flaw = referred.joined(row, "slots")
    output, output_flaw = referred.joined(row, "output")
    flaws = {
        "slots": flaw_of(row, "slots", oa.SLOTS) or slots_flaw,
        "output": flaw_of(row, "output", oa.OUTPUT) or output_flaw,
    }
    scores = defaultdict(list)
    for said in annotations:
        if said["score"] is not None:
            scores[said["name"]].append(said["score"])
    return {name: row[name] for name in _LABELS} | {
        "started_at": row["started_at"].isoformat(),
        "slots": {slot["key"]: _value(slot) for slot in objects(slots)},
        "slot_details": {
            slot["key"]: {name: slot[name] for name in ("name", "images", "items") if name in slot}
            for slot in objects(slots)
        },
        "output": output,
        "scores": {name: fmean(values) for name, values in scores.items()},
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
