"""The frames of model calls, tool calls, retrievals and notes."""

import time
from collections.abc import Mapping
from functools import lru_cache
from itertools import takewhile
from typing import Any

import orjson
from opentelemetry.trace import SpanKind

from obagent_otel._core.definitions import flatten_tools, request_parameters, tool_definition
from obagent_otel._core.endings import Ending
from obagent_otel._core.fanout import FanoutGroup
from obagent_otel._core.frames import Frame
from obagent_otel._core.histories import History
from obagent_otel._core.numbering import join_ranges
from obagent_otel._core.usage import Usage
from obagent_otel._core.values import Copier, dumps, loaded_class
from obagent_semconv import attributes as oa
from obagent_semconv import otel, variant

# Begins what AlertPolicy adds to a system prompt.
ALERTS_HEADING = "[OBSERVER MONITORING ALERTS]"

_STANDARD_PARAMETERS = {
    "temperature": (otel.REQUEST_TEMPERATURE, float),
    "top_p": (otel.REQUEST_TOP_P, float),
    "max_tokens": (otel.REQUEST_MAX_TOKENS, int),
    "max_completion_tokens": (otel.REQUEST_MAX_TOKENS, int),
    "max_output_tokens": (otel.REQUEST_MAX_TOKENS, int),
}
_FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "completed": "stop",
    "max_tokens": "length",
    "tool_calls": "tool_call",
    "tool_use": "tool_call",
    "function_call": "tool_call",
}
_MAX_AWAITED_TOOL_CALLS = 1000


class ModelFrame(Frame):
    span_kind = SpanKind.CLIENT
    streamed = False

    def __init__(self, parent: Frame, model: str, provider: str, operation: str = "chat") -> None:
        self.model = model or parent.run.model_name
        super().__init__(parent.run, parent, f"{operation} {self.model}".rstrip())
        attributes = self.attrs.values
        attributes[otel.OPERATION] = operation
        attributes[otel.PROVIDER] = provider or "unknown"
        if self.model:
            attributes[otel.REQUEST_MODEL] = self.model

    def set_request(self, messages: list[Any], parameters: Mapping[str, Any]) -> None:
        """`messages` are LangChain's, and `parameters` include the bound tools."""
        run, attrs = self.run, self.attrs
        tools_json = _tools_json(parameters.get("tools") or parameters.get("functions"))
        prompts = list(takewhile(_is_system, messages))
        self._set_variant(prompts, tools_json)
        kept = request_parameters(parameters)
        for name in kept.keys() & _STANDARD_PARAMETERS.keys():
            attribute, kind = _STANDARD_PARAMETERS[name]
            if type(kept[name]) in (int, kind):
                attrs.values[attribute] = kind(kept[name])
        if not run.config.capture_content:
            attrs.withheld = True
            return
        if kept:
            attrs.put(oa.REQUEST_PARAMETERS, kept)
        histories = run.histories
        # Apart, since the prompt may differ at every call while the rest is the graph's state.
        prompt, rest = histories.of(prompts), histories.of(messages[len(prompts) :])
        tools = [histories.payloads.of_tools(tools_json)] if tools_json else []
        if run.self_contained:
            context = prompt.payloads + rest.payloads
            attrs.put_whole(otel.INPUT_MESSAGES, context, _array([p.json for p in context]))
            if tools:
                attrs.put_whole(otel.TOOL_DEFINITIONS, tools, tools[0].json)
            return
        if tools:
            number = attrs.values[oa.PAYLOAD_TOOLS] = histories.numbering.number_one(tools[0])
            attrs.numbers[oa.PAYLOAD_TOOLS] = [number]
        attrs.values[oa.PAYLOAD_INPUT] = join_ranges(
            attrs.number(oa.PAYLOAD_INPUT, prompt).ranges,
            attrs.number(oa.PAYLOAD_INPUT, rest).ranges,
        )

    def _set_variant(self, prompts: list[Any], tools_json: bytes) -> None:
        module = self.module
        # An agent makes its model calls in a node of its own, and they are still the agent's.
        agent = module.caller if module.is_plain_node else None
        owners = [module, agent] if agent is not None and agent.kind == "agent" else [module]
        if lacking := [owner for owner in owners if not owner.variant]:
            # `text` copies even a content that is text already, which then has to be hashed.
            texts = [one.content if type(one.content) is str else one.text for one in prompts]
            # Alerts come and go with the run, and make no new variant of the module.
            prompt, has_alerts, _ = "\n\n".join(texts).partition(ALERTS_HEADING)
            prompt = prompt.removesuffix("\n\n") if has_alerts else prompt
            seen = _variant(prompt, tools_json, self.model)
            for owner in lacking:
                owner.variant = seen

    def saw_chunk(self) -> None:
        if not self.streamed:
            self.streamed = True
            waited_s = (time.time_ns() - self.start_ns) / 1e9
            self.attrs.values[otel.REQUEST_STREAM] = True
            self.attrs.values[otel.RESPONSE_TIME_TO_FIRST_CHUNK] = waited_s
            self.touch()

    def set_replies(self, messages: list[Any], finish_reasons: list[str]) -> None:
        """Records LangChain messages. A reason may be empty when the provider gave none."""
        reasons = []
        for message, reason in zip(messages, finish_reasons, strict=True):
            if message.id:
                self.run.recorded_ids.append(message.id)
            calls = getattr(message, "tool_calls", ())
            self.expect_tool_calls([call.get("id") for call in calls])
            reasons.append(reason or ("tool_call" if calls else "stop"))
        if any(finish_reasons):
            self.attrs.values[otel.RESPONSE_FINISH_REASONS] = reasons
        if self.run.config.capture_content:
            self.put_replies(self.run.histories.of(messages, otel.OUTPUT_MESSAGES), reasons)
        else:
            self.attrs.withheld = True

    def put_replies(self, replies: History, reasons: list[str]) -> None:
        entries = [
            b'%b,"finish_reason":%b}' % (reply.json[:-1], dumps(_FINISH_REASONS.get(why, why)))
            for reply, why in zip(replies.payloads, map(str.lower, reasons), strict=True)
        ]
        self.attrs.put_whole(otel.OUTPUT_MESSAGES, replies.payloads, _array(entries))
        if not self.run.self_contained:
            numbered = self.attrs.number(oa.PAYLOAD_REPLY, replies)
            self.attrs.values[oa.PAYLOAD_REPLY] = numbered.ranges
            self.run.histories.numbering.owed(numbered.owed, deliver=True)

    def expect_tool_calls(self, call_ids: list[str | None]) -> None:
        """One message's tool calls are a fan-out, however the program goes on to run them."""
        if len(call_ids) > 1:
            fanouts = self.run.tool_fanouts
            if len(fanouts) > _MAX_AWAITED_TOOL_CALLS:
                fanouts.clear()
            fanouts.update(dict.fromkeys(filter(None, call_ids), FanoutGroup(known=True)))

    def set_answerer(self, model: object, response_id: object) -> None:
        if model:
            self.attrs.values[otel.RESPONSE_MODEL] = str(model)
        if response_id:
            self.attrs.values[otel.RESPONSE_ID] = str(response_id)

    def set_usage(self, usage: Usage) -> None:
        self.attrs.values.update(usage.attributes())


class ToolFrame(Frame):
    def __init__(self, parent: Frame, tool: str, call_id: str | None) -> None:
        super().__init__(parent.run, parent, f"execute_tool {tool}")
        self.call_id = call_id
        self.attrs.values[otel.OPERATION] = "execute_tool"
        self.attrs.values[otel.TOOL_NAME] = tool
        if call_id:
            self.attrs.values[otel.TOOL_CALL_ID] = str(call_id)
            self.run.recorded_ids.append(call_id)

    def start(self, fanout: FanoutGroup | None = None) -> None:
        asked_together = self.run.tool_fanouts.pop(self.call_id or "", None)
        # Where each call has a node to itself, it is the nodes that fan out.
        module = self.module
        is_sent_node = module.is_plain_node and module.branch_key.startswith(f"{module.name}:")
        if asked_together and fanout is None and not is_sent_node:
            fanout = asked_together
        super().start(fanout)

    def set_arguments(self, arguments: Any) -> None:
        self.attrs.put(otel.TOOL_CALL_ARGUMENTS, arguments)

    def set_result(self, result: Any) -> None:
        if isinstance(result, loaded_class("langchain_core.messages.tool", "ToolMessage")):
            message: Any = result
            result = message.content
            if message.status == "error":
                self.ok = False
        self.attrs.put(otel.TOOL_CALL_RESULT, result)

    def conclude(self, ending: Ending) -> None:
        if ending.output is not None:
            self.set_result(ending.output)
        super().conclude(ending)


class RetrievalFrame(Frame):
    span_kind = SpanKind.CLIENT

    def __init__(self, parent: Frame, source: str, query: str) -> None:
        super().__init__(parent.run, parent, f"retrieval {source}")
        self.attrs.values[otel.OPERATION] = "retrieval"
        self.attrs.values[otel.DATA_SOURCE_ID] = source
        self.attrs.put_text(otel.RETRIEVAL_QUERY, query)

    def set_documents(self, documents: Any) -> None:
        self.attrs.put(otel.RETRIEVAL_DOCUMENTS, [_document(item) for item in documents])


def _document(document: Any) -> dict[str, Any]:
    """An id or a score that the retriever did not give is left out, never made up."""
    metadata = getattr(document, "metadata", None) or {}
    described = {
        "id": getattr(document, "id", None),
        "score": metadata.get("score", metadata.get("relevance_score")),
        "content": getattr(document, "page_content", document),
        "metadata": metadata or None,
    }
    return {key: value for key, value in described.items() if value is not None}


def _is_system(message: Any) -> bool:
    return bool(message.type == "system")


def _array(entries: list[bytes]) -> bytes:
    return b"[%b]" % b",".join(entries)


def _tools_json(tools: Any) -> bytes:
    if not tools or not isinstance(tools, list | tuple):
        return b""
    try:
        return _flattened(orjson.dumps(tools))
    except TypeError:
        return dumps([{"type": "function"} | tool_definition(tool) for tool in tools])


@lru_cache(maxsize=64)
def _flattened(tools_json: bytes) -> bytes:
    return dumps(flatten_tools(Copier().copy(orjson.loads(tools_json))))


@lru_cache(maxsize=64)
def _variant(system_prompt: str, tools_json: bytes, model: str) -> str:
    return variant(system_prompt, orjson.loads(tools_json or b"[]"), model)
