"""Records calls: the frames of model calls, tool calls and retrievals."""

import time
from collections.abc import Mapping
from functools import lru_cache
from itertools import chain, repeat, takewhile
from typing import Any

import orjson
from opentelemetry.trace import SpanKind

from obagent_otel._core.calls import (
    Documents,
    ModelCall,
    ModelReply,
    Request,
    Retrieval,
    ToolCall,
    ToolOutput,
)
from obagent_otel._core.definitions import flatten_tools, request_parameters, tool_definition
from obagent_otel._core.endings import Ending
from obagent_otel._core.fanout import FanoutGroup
from obagent_otel._core.frames import Frame
from obagent_otel._core.histories import History
from obagent_otel._core.messages import text_of_message, tool_calls_of
from obagent_otel._core.numbering import join_ranges
from obagent_otel._core.values import Copier, dumps, small_copy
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
_SYSTEM_ROLES = ("system", "developer")
# LangChain's names for the providers that the GenAI conventions spell differently.
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "amazon_bedrock": "aws.bedrock",
    "google_genai": "gcp.gemini",
    "google_vertexai": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
    "ibm": "ibm.watsonx.ai",
}


class CallFrame(Frame):
    """Each subclass takes its own type of request and result.

    A later request replaces the first.
    """

    streamed = False
    # Set for a call that is reported some time after it ended.
    stated_end_ns = 0

    def set_request(self, request: Any) -> None:
        raise NotImplementedError

    def set_result(self, result: Any) -> None:
        raise NotImplementedError

    def saw_chunk(self) -> None:
        """Only a model's reply comes in chunks."""

    def dispatch(self) -> None:
        self.end_ns = self.stated_end_ns or self.end_ns
        super().dispatch()


def frame_for(parent: Frame, request: Request) -> CallFrame:
    """A frame that has not started, and holds only the call's name."""
    if isinstance(request, ModelCall):
        return ModelFrame(parent, request)
    if isinstance(request, ToolCall):
        return ToolFrame(parent, request)
    return RetrievalFrame(parent, request)


class ModelFrame(CallFrame):
    span_kind = SpanKind.CLIENT

    def __init__(self, parent: Frame, request: ModelCall) -> None:
        super().__init__(parent.run, parent, "")
        self._name(request)

    def _name(self, request: ModelCall) -> None:
        self.model = request.model or self.run.model_name
        self.name = f"{request.operation} {self.model}".rstrip()
        values = self.attrs.values
        values[otel.OPERATION] = request.operation
        values[otel.PROVIDER] = _PROVIDERS.get(request.provider, request.provider) or "unknown"
        if self.model:
            values[otel.REQUEST_MODEL] = self.model

    def set_request(self, request: ModelCall) -> None:
        self._name(request)
        if request.messages is None:
            return
        run, attrs, messages = self.run, self.attrs, request.messages
        tools_json = json_of_tools(request.parameters)
        prompts = list(takewhile(_is_system, messages))
        if request.operation != "embeddings":
            self._set_variant(prompts, tools_json)
        standard, parameters_json = _parameters_of(request.parameters)
        attrs.values.update(standard)
        if not run.config.capture_content:
            attrs.withheld = True
            return
        if parameters_json:
            attrs.put_json(oa.REQUEST_PARAMETERS, parameters_json)
        histories = run.histories
        # Kept separate: the prompt may differ at every call, while the rest is the graph's state.
        prompt, rest = histories.of(prompts), histories.of(list(messages[len(prompts) :]))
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
        attrs.numbers.pop(oa.PAYLOAD_INPUT, None)
        attrs.values[oa.PAYLOAD_INPUT] = join_ranges(
            attrs.number(oa.PAYLOAD_INPUT, prompt).ranges,
            attrs.number(oa.PAYLOAD_INPUT, rest).ranges,
        )

    def _set_variant(self, prompts: list[Any], tools_json: bytes) -> None:
        module = self.module
        # An agent makes its model calls in a child node, and they set the agent's variant too.
        agent = module.caller if module.is_plain_node else None
        owners = [module, agent] if agent is not None and agent.kind == "agent" else [module]
        if lacking := [owner for owner in owners if not owner.variant]:
            texts = map(text_of_message, prompts)
            # Alerts differ from run to run, and must not make a new variant.
            prompt, has_alerts, _ = "\n\n".join(texts).partition(ALERTS_HEADING)
            prompt = prompt.removesuffix("\n\n") if has_alerts else prompt
            seen = _variant(prompt, tools_json, self.model)
            for owner in lacking:
                owner.variant = seen

    def saw_chunk(self) -> None:
        if not self.streamed:
            self.set_first_chunk((time.time_ns() - self.start_ns) / 1e9)

    def set_first_chunk(self, waited_s: float) -> None:
        self.streamed = True
        self.attrs.values[otel.REQUEST_STREAM] = True
        self.attrs.values[otel.RESPONSE_TIME_TO_FIRST_CHUNK] = waited_s
        self.touch()

    def set_result(self, result: ModelReply) -> None:
        values = self.attrs.values
        values.update(result.usage.attributes())
        if isinstance(self.parent, RetrievalFrame) and values[otel.OPERATION] == "embeddings":
            self.parent.lacks_embedding = result.usage.input is None
        if result.model:
            values[otel.RESPONSE_MODEL] = result.model
        if result.response_id:
            values[otel.RESPONSE_ID] = result.response_id
        reasons = []
        for message, reason in zip(
            result.messages, chain(result.finish_reasons, repeat("")), strict=False
        ):
            if message_id := getattr(message, "id", None):
                self.run.recorded_ids.append(message_id)
            calls = tool_calls_of(message)
            self._expect_tool_calls([call.get("id") for call in calls])
            reasons.append(reason or ("tool_call" if calls else "stop"))
        if any(result.finish_reasons):
            values[otel.RESPONSE_FINISH_REASONS] = reasons or list(result.finish_reasons)
        if not self.run.config.capture_content:
            self.attrs.withheld = True
        elif reasons:
            replies = self.run.histories.of(list(result.messages), otel.OUTPUT_MESSAGES)
            self._put_replies(replies, reasons)

    def _put_replies(self, replies: History, reasons: list[str]) -> None:
        entries = [
            b'%b,"finish_reason":%b}' % (reply.json[:-1], dumps(_FINISH_REASONS.get(why, why)))
            for reply, why in zip(replies.payloads, map(str.lower, reasons), strict=True)
        ]
        self.attrs.put_whole(otel.OUTPUT_MESSAGES, replies.payloads, _array(entries))
        if not self.run.self_contained:
            numbered = self.attrs.number(oa.PAYLOAD_REPLY, replies)
            self.attrs.values[oa.PAYLOAD_REPLY] = numbered.ranges
            self.run.histories.numbering.unsent(numbered.unsent, deliver=True)

    def _expect_tool_calls(self, call_ids: list[str | None]) -> None:
        """One message's tool calls are a fan-out, however the program goes on to run them."""
        if len(call_ids) > 1:
            fanouts = self.run.tool_fanouts
            if len(fanouts) > _MAX_AWAITED_TOOL_CALLS:
                fanouts.clear()
            fanouts.update(dict.fromkeys(filter(None, call_ids), FanoutGroup(known=True)))


class ToolFrame(CallFrame):
    call_id: str | None = None

    def __init__(self, parent: Frame, request: ToolCall) -> None:
        super().__init__(parent.run, parent, "")
        self.attrs.values[otel.OPERATION] = "execute_tool"
        self._name(request)

    def _name(self, request: ToolCall) -> None:
        self.name = f"execute_tool {request.name}"
        self.attrs.values[otel.TOOL_NAME] = request.name
        if request.call_id and request.call_id != self.call_id:
            self.call_id = request.call_id
            self.attrs.values[otel.TOOL_CALL_ID] = str(request.call_id)
            self.run.recorded_ids.append(request.call_id)

    def start(self, fanout: FanoutGroup | None = None) -> None:
        asked_together = self.run.tool_fanouts.pop(self.call_id or "", None)
        # Where each call has a node to itself, it is the nodes that fan out.
        module = self.module
        is_sent_node = module.is_plain_node and module.branch_key.startswith(f"{module.name}:")
        if asked_together and fanout is None and not is_sent_node:
            fanout = asked_together
        super().start(fanout)

    def set_request(self, request: ToolCall) -> None:
        self._name(request)
        if request.arguments is not None:
            self.attrs.put(otel.TOOL_CALL_ARGUMENTS, request.arguments)

    def set_result(self, result: ToolOutput) -> None:
        if result.is_error:
            self.ok = False
        self.attrs.put(otel.TOOL_CALL_RESULT, result.value)

    def conclude(self, ending: Ending) -> None:
        if ending.output is not None:
            self.set_result(ToolOutput(ending.output))
        super().conclude(ending)


class RetrievalFrame(CallFrame):
    span_kind = SpanKind.CLIENT

    def __init__(self, parent: Frame, request: Retrieval) -> None:
        super().__init__(parent.run, parent, f"retrieval {request.source}")
        self.attrs.values[otel.OPERATION] = "retrieval"
        self.attrs.values[otel.DATA_SOURCE_ID] = request.source
        self.lacks_embedding = request.embeds

    def set_request(self, request: Retrieval) -> None:
        self.attrs.put_text(otel.RETRIEVAL_QUERY, request.query)

    def set_result(self, result: Documents) -> None:
        self.attrs.put(otel.RETRIEVAL_DOCUMENTS, list(result.documents))
        if self.lacks_embedding:
            self.attrs.values[oa.EMBEDDING_UNCOUNTED] = True


def _is_system(message: Any) -> bool:
    if isinstance(message, dict):
        return message["role"] in _SYSTEM_ROLES
    return (message.role if message.type == "chat" else message.type) in _SYSTEM_ROLES


def _array(entries: list[bytes]) -> bytes:
    return b"[%b]" % b",".join(entries)


def _parameters_of(parameters: Mapping[str, Any]) -> tuple[dict[str, Any], bytes]:
    """The parameters that have standard attributes, and all of them as JSON. Usually cached."""
    small = small_copy({**parameters, "tools": None, "functions": None})
    return _read_parameters(parameters) if small is None else _known_parameters(small[1])


@lru_cache(maxsize=64)
def _known_parameters(parameters_json: bytes) -> tuple[dict[str, Any], bytes]:
    return _read_parameters(orjson.loads(parameters_json))


def _read_parameters(parameters: Mapping[str, Any]) -> tuple[dict[str, Any], bytes]:
    kept, standard = request_parameters(parameters), {}
    for name, (attribute, kind) in _STANDARD_PARAMETERS.items():
        if type(kept.get(name)) in (int, kind):
            standard[attribute] = kind(kept[name])
    return standard, dumps(kept) if kept else b""


def json_of_tools(parameters: Mapping[str, Any]) -> bytes:
    tools = parameters.get("tools") or parameters.get("functions")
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
