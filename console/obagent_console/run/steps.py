"""The rows of one run's views, from a single read of the table behind them all.

A query costs mostly by its columns, so asking each view would take several times as long. A test
holds these rows equal to the views'.
"""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any, Final

from obagent_collector.store.tables.steps import display_where, time_of, unpacked
from obagent_console.reads.rows import Alert, ContextSpan, FlowNode, Instance, Payload, as_rows

Step = dict[str, Any]

STEP_COLUMNS: Final = """
    span_id, caller, type, is_root, finished, start_ns, end_ns, status, ok, task_id, name, input,
    output, error, payloads, display, module_key, fingerprint, structure_id, model, input_tokens,
    output_tokens, cached_input_tokens, cache_write_tokens, reasoning_tokens, cost
"""
# For a run too large to hold: a step of more than `max_bytes` comes without its content.
BOUNDED_COLUMNS: Final = f"""
    * EXCEPT (name, input, output, error, payloads, display),
    length(s.name) + length(s.input) + length(s.output) + length(s.error) + length(s.display)
        + arraySum(arrayMap(length, s.payloads)) > {{max_bytes:UInt64}} AS is_oversized,
    if(is_oversized, leftUTF8(s.name, 200), s.name) AS name,
    if(is_oversized, leftUTF8(s.error, 200), s.error) AS error,
    if(is_oversized, '', s.input) AS input,
    if(is_oversized, '', s.output) AS output,
    if(is_oversized, [], s.payloads) AS payloads,
    if(is_oversized, {display_where("length(pair.2) < 1000")}, s.display) AS display
"""
_CONTENT_LEFT_OUT: Final = (
    "its content is left out, since the run is too large; its raw span has it"
)
_FLOW_TYPES: Final = frozenset({"module", "llm", "tool", "note"})
_REPLIES: Final = "gen_ai.output.messages"


class RunSteps:
    """Takes rows of `steps` with `STEP_COLUMNS`, and whether their run was heard of lately."""

    def __init__(self, stored: Sequence[Step], is_live: bool) -> None:
        steps = (_as_shown(unpacked(step), is_live) for step in stored)
        self._steps = sorted(steps, key=itemgetter("start_ns", "span_id"))

    def of_type(self, step_type: str) -> list[Step]:
        """The earliest first."""
        return [step for step in self._steps if step["type"] == step_type]

    def instances(self) -> list[Instance]:
        named = {"inst_id": "span_id", "title": "name", "slots": "input"}
        return as_rows(Instance, self._renamed("module", named))

    def context_spans(self) -> list[ContextSpan]:
        named = {"inst_id": "caller", "details": "input"}
        return as_rows(ContextSpan, self._renamed("context", named))

    def alerts(self) -> list[Alert]:
        named = {"inst_id": "caller", "alert_id": "span_id", "source": "name", "message": "output"}
        named |= {"data": "input", "created_at": "started_at"}
        return as_rows(Alert, self._renamed("alert", named))

    def flow_nodes(self) -> list[FlowNode]:
        steps = [s for s in self._steps if s["type"] in _FLOW_TYPES and not s["is_root"]]
        steps.sort(key=itemgetter("caller", "seq"))
        nodes = as_rows(FlowNode, map(_as_node, steps))
        for node, step in zip(nodes, steps, strict=True):
            if node.type == "note":
                # The one output that is plain text and not JSON.
                node.output = step["output"]
        return nodes

    def payloads(self) -> list[Payload]:
        """Of one that was delivered twice, a finished span's copy is preferred to a marker's."""
        best: dict[tuple[str, int], Step] = {}
        for step in sorted(self._steps, key=lambda step: not step["finished"]):
            for payload in _delivered(step):
                best.setdefault((payload["payload_scope"], payload["number"]), payload)
        return as_rows(Payload, (best[key] for key in sorted(best)))

    def parents(self) -> dict[str, str]:
        indirect = (step for step in self._steps if step["parent_id"] not in ("", step["caller"]))
        return {step["span_id"]: step["parent_id"] for step in indirect if not step["is_root"]}

    def heard_at(self) -> datetime | None:
        latest_ns = max((step["end_ns"] for step in self._steps), default=0)
        return datetime.fromtimestamp(latest_ns / 1e9, UTC) if latest_ns else None

    def _renamed(self, step_type: str, columns: dict[str, str]) -> Iterator[Step]:
        for step in self.of_type(step_type):
            yield step | {name: step[column] for name, column in columns.items()}


def _as_shown(step: Step, is_live: bool) -> Step:
    """Adds what the views work out."""
    step["started_at"] = time_of(step["start_ns"])
    if step["status"] == "running":
        step.update(status="running" if is_live else "lost", ended_at=None, duration_ms=None)
    else:
        step["ended_at"] = time_of(step["end_ns"])
        step["duration_ms"] = (step["end_ns"] - step["start_ns"]) / 1e6
    if step.get("is_oversized"):
        step.update(
            payload_numbers=[], reply_count=0, problems=[*step["problems"], _CONTENT_LEFT_OUT]
        )
    step["cost_usd"] = None if step["cost"] is None else step["cost"] / 1e12
    step["first_chunk_ms"] = None if step["first_chunk_s"] is None else step["first_chunk_s"] * 1e3
    return step


def _as_node(step: Step) -> Step:
    node = step | {"inst_id": step["caller"], "node_id": step["span_id"], "callee_inst_id": ""}
    if step["type"] == "module":
        return node | {"type": "call", "callee_inst_id": step["span_id"], "input": "", "output": ""}
    if step["input_ranges"]:
        node["input"] = f'{{"obagent.messages":"{step["input_ranges"]}"}}'
    if step["reply_count"]:
        node["output"] = f"[{','.join(step['payloads'][-step['reply_count'] :])}]"
    return node


def _delivered(step: Step) -> Iterator[Step]:
    numbers = step["payload_numbers"]
    for position, (number, text) in enumerate(zip(numbers, step["payloads"], strict=True)):
        if number >= 0:
            labels = {f"obagent.payload.items.{number}"}
            if position >= len(numbers) - step["reply_count"]:
                labels.add(_REPLIES)
            yield {
                "payload_scope": step["payload_scope"],
                "number": number,
                "payload": text,
                "cut": not labels.isdisjoint(step["cut"]),
                "masked": not labels.isdisjoint(step["masked"]),
            }
