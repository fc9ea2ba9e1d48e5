"""Reads a model call in order to send it again. One that was not recorded exactly is refused."""

from dataclasses import dataclass
from typing import Any

from fastapi import HTTPException

from obagent_console.reads.rows import FlowNode
from obagent_console.run.loading import LoadedRun
from obagent_console.run.messages import Message, replies
from obagent_console.web.language import _
from obagent_semconv import otel
from obagent_semconv.messages import is_message_list


@dataclass(slots=True, kw_only=True)
class RecordedCall:
    """Messages have the GenAI conventions' shape. The call's parameters are left out on purpose."""

    run_id: str
    node_id: str
    provider: str
    request_model: str
    model: str
    messages: list[Any]
    tools: list[Any]
    reply: Any


def exact_call(loaded: LoadedRun, node_id: str) -> RecordedCall:
    """Raises `HTTPException`: 404 if it is not a model call, 409 if it is incomplete."""
    box = loaded.tree.boxes.get(node_id.lower())
    if box is None or not isinstance(box.row, FlowNode) or box.type != "llm":
        raise HTTPException(404, _("The run has no model call with this id."))
    node = box.row
    context = list(loaded.facts.context(node))
    if isinstance(node.input, list):
        context = [Message(value) for value in node.input]
    tools = loaded.facts.bound_tools(node)
    answers = replies(node.output)
    if reason := _why_not_replayable(loaded, node, context, tools, answers):
        raise HTTPException(409, f"{_('This call cannot be replayed exactly.')} {reason}")
    beside = node.parameters.get("tools") if isinstance(node.parameters, dict) else None
    definitions = tools.value if tools else beside
    return RecordedCall(
        run_id=loaded.run.run_id,
        node_id=node.node_id,
        provider=node.provider,
        request_model=node.request_model,
        model=node.model,
        messages=[message.value for message in context],
        tools=definitions if isinstance(definitions, list) else [],
        reply=answers[0].value,
    )


def _why_not_replayable(
    loaded: LoadedRun,
    node: FlowNode,
    context: list[Message],
    tools: Message | None,
    answers: list[Message],
) -> str:
    sent = [*context, *([tools] if tools else [])]
    whole = {otel.INPUT_MESSAGES, otel.SYSTEM_INSTRUCTIONS, otel.TOOL_DEFINITIONS}
    # Only the span that first carried a message says that it was withheld, and so left empty.
    rows = [*loaded.tree.flat.instances, *loaded.tree.flat.flow_nodes]
    has_empty = any(m.value == [] or (m.role and not m.parts) for m in sent)
    if node.withheld or (has_empty and any(row.withheld for row in rows)):
        return _("Its content was withheld: content is switched off, or the mask raised.")
    if any(message.masked for message in sent) or whole & set(node.masked):
        return _("Its context was masked before it was sent.")
    if any(message.cut for message in sent) or whole & set(node.cut):
        return _("Its context was cut for its size.")
    if otel.OUTPUT_MESSAGES in node.masked:
        return _("Its reply was masked before it was sent.")
    if otel.OUTPUT_MESSAGES in node.cut:
        return _("Its reply was cut for its size.")
    if any(message.value is None for message in sent):
        return _("Part of its context has not arrived.")
    is_unread = any(name in problem for problem in node.problems for name in whole)
    if (
        is_unread
        or "history" in node.missing
        or not is_message_list([message.value for message in context])
    ):
        return _("The messages sent to the model were not recorded.")
    if not answers or not is_message_list([answers[0].value]):
        return _("No reply was recorded.")
    return ""
