"""A flat run as indented text: each module's input, structure, flow and output."""

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Any, Final

from obagent_cli.invariants import Row
from obagent_evals.formats import shorten
from obagent_evals.terminal import sanitize
from obagent_otel._plural import counted
from obagent_semconv.messages import is_message
from obagent_semconv.payloads import LAST_KEY, MESSAGES_KEY, with_last_messages

_VALUE_CHARS: Final = 72
# Deeper levels are numbered instead, so that the text stays linear in the run.
_MAX_INDENT: Final = 16
_SHOWN_PARTS: Final = ("text", "tool_call", "tool_call_response")


def heading(run: Row) -> str:
    facts = [f"{run['project']} / {run['agent']}", run["status"], _time(run), _tokens(run)]
    if run["cost_usd"] is not None:
        facts.append(f"{'at least ' if run['unpriced_calls'] else ''}${run['cost_usd']:.6f}")
    elif run["unpriced_calls"]:
        facts.append("cost unknown")
    return sanitize(f"Run {run['run_id']}  {_joined(facts)}")


def outline(flat: Row, *, with_ids: bool = False) -> Iterator[str]:
    """Every instance once, also those that the root does not reach. It does not recurse."""
    writer = _Writer(flat, with_ids)
    called = {node["callee_inst_id"] for node in flat["flow_nodes"]}
    tops = [flat["run"]["root_inst_id"], *(i for i in writer.ids if i not in called), *writer.ids]
    for top in tops:
        stack = [writer.module(top, "", 0)] if top in writer.unwritten else []
        while stack:
            match next(stack[-1], None):
                case None:
                    stack.pop()
                case (int(depth), str(text)):
                    level = f"[{depth}] " if depth > _MAX_INDENT else ""
                    yield "  " * min(depth, _MAX_INDENT) + level + sanitize(text)
                case callee:
                    stack.append(callee)


def own_flow(flat: Row, inst_id: str) -> Iterator[str]:
    """One instance's steps with their ids, and nothing of what is inside those."""
    for step in _Writer(flat, with_ids=True).flow(inst_id, 0):
        depth, text = step if isinstance(step, tuple) else next(step)
        yield "  " * depth + sanitize(text)


class _Writer:
    def __init__(self, flat: Row, with_ids: bool) -> None:
        self._with_ids = with_ids
        self._instances = {row["inst_id"]: row for row in flat["instances"]}
        self._structures = {
            (row["module_key"], row["fingerprint"]): row["structure"] for row in flat["definitions"]
        }
        self._messages = {
            (row["payload_scope"], row["number"]): row["payload"] for row in flat["payloads"]
        }
        self._flows: dict[str, list[Row]] = defaultdict(list)
        for node in flat["flow_nodes"]:
            self._flows[node["inst_id"]].append(node)
        for alert in flat["alerts"]:
            self._flows[alert["inst_id"]].append(alert | {"type": "alert", "fanout_group": ""})
        self.ids = list(dict.fromkeys([*self._instances, *self._flows]))
        self.unwritten = set(self.ids)

    def module(self, inst_id: str, lead: str, depth: int) -> Iterator[Any]:
        """Yields `(depth, text)` for a line, and an iterator like itself for a callee."""
        row = self._instances.get(inst_id)
        if inst_id not in self.unwritten:
            yield depth, f"{lead}{inst_id} ({'shown above' if row else 'not received'})"
            return
        self.unwritten.remove(inst_id)
        yield (
            depth,
            lead + (module_line(row) + self._id(inst_id) if row else f"{inst_id} (not received)"),
        )
        if row and row["slots"]:
            slots = {slot["name"]: slot.get("value") for slot in row["slots"]}
            yield depth + 1, f"input      {self._value(slots, row)}"
        if row and (structure := self._structures.get((row["module_key"], row["fingerprint"]))):
            yield depth + 1, f"structure  {_short(', '.join(structure))}"
        yield from self.flow(inst_id, depth + 1)
        if row and row["output"] is not None:
            yield depth + 1, f"output     {self._value(row['output'], row)}"
        if row and row["error"]:
            yield depth + 1, f"error      {_short(row['error'])}"
        for problem in row["problems"] if row else ():
            yield depth + 1, f"missing    {problem}"

    def _value(self, value: Any, row: Row) -> str:
        scope = row["payload_scope"]
        return _short(with_last_messages(value, lambda number: self._messages.get((scope, number))))

    def _id(self, span_id: str | None) -> str:
        return f"  #{span_id}" if self._with_ids and span_id else ""

    def flow(self, inst_id: str, depth: int) -> Iterator[Any]:
        nodes = sorted(self._flows[inst_id], key=lambda node: (node["seq"], node["fanout_group"]))
        for (seq, group), found in groupby(nodes, lambda n: (n["seq"], n["fanout_group"])):
            peers = list(found)
            is_fanout = bool(group) and len(peers) > 1
            if is_fanout:
                yield depth, f"{seq}. {len(peers):,} started together"
            lead = "| " if is_fanout else f"{seq}. " if seq >= 0 else "-  "
            for node in peers:
                if node["type"] == "call":
                    yield self.module(node["callee_inst_id"], lead, depth + is_fanout)
                else:
                    yield depth + is_fanout, lead + node_line(node) + self._id(node.get("node_id"))


def module_line(row: Row) -> str:
    branch = f" [{_short(row['branch_key'])}]" if row["branch_key"] else ""
    version = f"@{row['fingerprint'][:8]}" if row["fingerprint"] else ""
    facts = [row["kind"] if row["declared"] else f"undeclared {row['kind']}"]
    facts += [row["module_key"] + version, row["status"], _time(row)]
    if row["ok"] is False and row["status"] != "failed":
        facts.append("did not work")
    return f"{_short(row['title'])}{branch}  {_joined(facts)}"


def node_line(node: Row) -> str:
    if node["type"] == "alert":
        halt = ", halted the run" if node["halt"] else ""
        return (
            f"alert {_short(node['source'])} ({node['severity']}{halt})  {_short(node['message'])}"
        )
    if node["type"] == "note":
        return f"note {_short(node['name'])}  {_short(node['output'])}"
    state = "" if node["status"] == "success" else node["status"]
    if node["type"] == "llm":
        name, result = node["model"] or node["name"], _reply(node["output"])
        facts = _joined([state, _time(node), _tokens(node) or "tokens unknown"])
    else:
        name, result = f"{node['name']}({_short(node['input'])})", node["output"]
        facts = _joined([state, _time(node)])
    result = _short(node["error"] or result)
    return f"{node['type']} {name}  {facts}" + (f"  -> {result}" if result else "")


def _reply(output: Any) -> str:
    messages = output if isinstance(output, list) else []
    parts = [p for m in messages for p in _parts_of(m)]
    return " ".join(
        f"{part.get('name')}(…)"
        if part["type"] == "tool_call"
        else _short(part.get("content", part.get("response")))
        for part in parts
        if isinstance(part, dict) and part.get("type") in _SHOWN_PARTS
    )


def _parts_of(message: Any) -> list[Any]:
    parts: list[Any] = message["parts"] if is_message(message) else []
    return parts


def _short(value: Any) -> str:
    if isinstance(value, dict) and MESSAGES_KEY in value:
        text = str(value.get(LAST_KEY) or f"<messages {value[MESSAGES_KEY]}>")
    elif isinstance(value, dict):
        text = ", ".join(f"{key}={_short(item)}" for key, item in value.items())
    elif value is None or isinstance(value, str):
        text = value or ""
    else:
        text = _reply(value) or json.dumps(value, ensure_ascii=False)
    return shorten(" ".join(text[: _VALUE_CHARS * 4].split()), _VALUE_CHARS)


def _time(row: Row) -> str:
    ms = row["duration_ms"]
    return "" if ms is None else f"{ms:.0f} ms" if ms < 1000 else f"{ms / 1000:,.2f} s"


def _tokens(row: Row) -> str:
    if row["input_tokens"] is None and row["output_tokens"] is None:
        return ""
    total = counted((row["input_tokens"] or 0) + (row["output_tokens"] or 0), "token")
    return f"at least {total}" if row.get("uncounted_calls") else total


def _joined(facts: list[str]) -> str:
    return ", ".join(filter(None, facts))
