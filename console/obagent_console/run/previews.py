"""What came of a box, in the one line that stands for it while it is closed."""

from typing import Any

from obagent_console.reads.rows import Alert, ContextSpan, FlowNode, Instance
from obagent_console.run.facts import RunFacts
from obagent_console.run.messages import gist, replies, stands_for_messages
from obagent_console.run.sections import apply_view
from obagent_console.run.tree import Box
from obagent_console.web.formats import clipped


def preview(facts: RunFacts, box: Box) -> str:
    row = box.row
    if isinstance(row, Alert):
        return gist(row.message)
    if row.error or row.error_type:
        return gist(row.error or row.error_type)
    if isinstance(row, ContextSpan):
        return gist(row.details)
    if isinstance(row, Instance):
        # A graph's tool nodes all have one name, so the tool is what tells them apart.
        if not row.declared and box.size == 2 and (call := box.steps[0][0]).type == "tool":
            return f"{call.title} {preview(facts, call)}"
        return gist(_with_last_messages(facts, row.payload_scope, _leading_value(row)))
    if row.type == "llm":
        return " ".join(gist(reply.gist) for reply in replies(row.output)[:1])
    asked = f"({clipped(gist(row.input), 60)})" if row.input else ""
    return " → ".join(filter(None, (asked, gist(row.output))))


def tool_result(tool: FlowNode) -> str:
    return gist(tool.error or tool.output)


def _leading_value(instance: Instance) -> Any:
    """What the output section begins with, so never a part that the view hides."""
    shown = apply_view(instance.output, instance.view)
    values = [shown.summary, *(f.value for f in shown.fields if not f.is_absent), shown.rest]
    return next((value for value in values if value is not None), None)


def _with_last_messages(facts: RunFacts, scope: str, value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if messages := facts.referred(scope, value):
        return messages[-1].gist or value
    joined = {key: _with_last_messages(facts, scope, item) for key, item in value.items()}
    is_only_messages = len(value) == 1 and all(map(stands_for_messages, value.values()))
    return next(iter(joined.values())) if is_only_messages else joined
