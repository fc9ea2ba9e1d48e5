"""The one line that a closed box shows of its result."""

from typing import Any

from obagent_console.reads.rows import Alert, ContextSpan, FlowNode, Instance
from obagent_console.run.facts import RunFacts
from obagent_console.run.messages import gist, replies, stands_for_messages, without_markup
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
        return without_markup(line_of(facts, row.payload_scope, _leading_value(row)))
    if row.type == "llm":
        return " ".join(gist(reply.gist) for reply in replies(row.output)[:1])
    return call_line(row.input, tool_result(row))


def call_line(arguments: Any, result: str) -> str:
    asked = f"({clipped(gist(arguments), 60)})" if arguments else ""
    return " → ".join(filter(None, (asked, result)))


def tool_result(tool: FlowNode) -> str:
    """Of a result that holds messages, as one that updates a graph's state, the last of them."""
    if tool.error:
        return gist(tool.error)
    update = tool.output.get("update") if isinstance(tool.output, dict) else None
    messages = update.get("messages") if isinstance(update, dict) else None
    return gist(messages if stands_for_messages(messages) else tool.output)


def line_of(facts: RunFacts, scope: str, value: Any) -> str:
    return gist(_with_last_messages(facts, scope, value))


def _leading_value(instance: Instance) -> Any:
    """What the output section begins with, so never a part that the view hides."""
    shown = apply_view(instance.output, instance.view)
    values = [shown.summary, *(f.value for f in shown.fields if not f.is_absent), shown.rest]
    return next((value for value in values if value is not None), None)


def _with_last_messages(facts: RunFacts, scope: str, value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if messages := facts.resolve_messages(scope, value):
        return messages[-1].gist or value
    joined = {key: _with_last_messages(facts, scope, item) for key, item in value.items()}
    # The last message comes first, and needs no name.
    lists = [key for key, item in value.items() if stands_for_messages(item)]
    if len(lists) != 1:
        return joined
    last = gist(joined.pop(lists[0]))
    rest = gist(
        {key: item for key, item in joined.items() if item not in (None, "", [], {})} or None
    )
    return " · ".join(filter(None, (last, rest)))
