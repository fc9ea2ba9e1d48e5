"""The one callback handler. It keeps no state, and runs inline, in the caller's thread or task."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.outputs import LLMResult

from obagent_otel._core.call_frames import ModelFrame, RetrievalFrame, ToolFrame
from obagent_otel._core.endings import ending_of
from obagent_otel._core.usage import usage_of
from obagent_otel._core.values import text_of
from obagent_otel._guard import Guard, guard
from obagent_otel._integrations.langchain import graphs, links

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


class Handler(BaseCallbackHandler):
    """Every method is under the guard, which lets only a `BaseException` through to LangChain."""

    run_inline = True
    # Properties in the base class, which LangChain reads before every event.
    ignore_chain = ignore_llm = ignore_chat_model = ignore_agent = ignore_retriever = False

    @property
    def raise_error(self) -> bool:  # type: ignore[override]
        return Guard.raises

    def on_chain_start(
        self,
        serialized: dict[str, Any] | None,
        inputs: Any,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        tags: list[str] | None = None,
        metadata: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        with guard:
            if place := links.place_of(parent_run_id):
                name = kwargs.get("name") or ""
                graphs.chain_started(place, run_id, name, inputs, tags or [], metadata or {})

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        with guard:
            if link := links.find(run_id):
                graphs.chain_returned(link, outputs)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        with guard:
            if link := links.find(run_id):
                graphs.chain_raised(link, ending_of(error))

    def on_chat_model_start(
        self,
        serialized: dict[str, Any] | None,
        messages: list[list[BaseMessage]],
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        **kwargs: Any,
    ) -> None:
        with guard:
            _model_started("chat", messages[0], run_id, parent_run_id, kwargs)

    def on_llm_start(
        self,
        serialized: dict[str, Any] | None,
        prompts: list[str],
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        **kwargs: Any,
    ) -> None:
        with guard:
            messages = [HumanMessage(prompt) for prompt in prompts]
            _model_started("text_completion", messages, run_id, parent_run_id, kwargs)

    def on_llm_new_token(self, token: Any, *, run_id: UUID, **kwargs: Any) -> None:
        link = links.find(run_id)
        if link is not None and isinstance(link.frame, ModelFrame):
            link.frame.saw_chunk()

    def on_stream_event(self, event: Any, *, run_id: UUID, **kwargs: Any) -> None:
        self.on_llm_new_token("", run_id=run_id)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        with guard:
            if (link := links.find(run_id)) and isinstance(link.frame, ModelFrame):
                with guard:
                    _record_response(link.frame, response)
                link.close()

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        with guard:
            if (link := links.find(run_id)) and isinstance(link.frame, ModelFrame):
                # A stream that broke off has a reply so far.
                if link.frame.streamed and (response := kwargs.get("response")):
                    with guard:
                        _record_response(link.frame, response, "error")
                link.close(ending_of(error))

    def on_tool_start(
        self,
        serialized: dict[str, Any] | None,
        input_str: str,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        inputs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        with guard:
            if place := links.place_of(parent_run_id):
                name = (serialized or {}).get("name") or kwargs.get("name") or "tool"
                frame = ToolFrame(place.frame, name, kwargs.get("tool_call_id"))
                frame.set_arguments(input_str if inputs is None else inputs)
                place.start(place.link(run_id), frame, may_go_silent=True)

    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        with guard:
            if (link := links.find(run_id)) and isinstance(link.frame, ToolFrame):
                link.frame.set_result(output)
                link.close()

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        with guard:
            if link := links.find(run_id):
                link.close(ending_of(error))

    def on_retriever_start(
        self,
        serialized: dict[str, Any] | None,
        query: str,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        **kwargs: Any,
    ) -> None:
        with guard:
            if place := links.place_of(parent_run_id):
                frame = RetrievalFrame(
                    place.frame, kwargs.get("name") or "retriever", text_of(query)
                )
                place.start(place.link(run_id), frame, may_go_silent=True)

    def on_retriever_end(self, documents: Sequence[Any], *, run_id: UUID, **kwargs: Any) -> None:
        with guard:
            if (link := links.find(run_id)) and isinstance(link.frame, RetrievalFrame):
                if isinstance(documents, list | tuple):
                    link.frame.set_documents(documents)
                link.close()

    on_retriever_error = on_tool_error

    def on_interrupt(self, event: Any) -> None:
        """Some releases of LangGraph call these two on every handler, and warn without them."""

    on_resume = on_interrupt


def _model_started(
    operation: str,
    messages: Sequence[BaseMessage],
    run_id: UUID,
    parent_run_id: UUID | None,
    details: dict[str, Any],
) -> None:
    if not (place := links.place_of(parent_run_id)):
        return
    metadata = details.get("metadata") or {}
    parameters = details.get("invocation_params") or {}
    model = metadata.get("ls_model_name") or parameters.get("model") or parameters.get("model_name")
    provider = metadata.get("ls_provider") or ""
    frame = ModelFrame(place.frame, str(model or ""), _PROVIDERS.get(provider, provider), operation)
    if frame.run.recording:
        with guard:
            frame.set_request(list(messages), parameters)
    place.start(place.link(run_id), frame)


def _record_response(frame: ModelFrame, response: LLMResult, reason: str = "") -> None:
    generations = response.generations[0] if response.generations else []
    if not generations or not frame.run.recording:
        return
    messages = [getattr(one, "message", None) or AIMessage(one.text) for one in generations]
    details = [
        (one.generation_info or {}) | message.response_metadata
        for one, message in zip(generations, messages, strict=True)
    ]
    report = response.llm_output or {}
    # Each of several choices repeats the usage of the whole call.
    frame.set_usage(usage_of(messages[0], report))
    first = report | details[0]
    frame.set_answerer(first.get("model_name") or first.get("model"), first.get("id"))
    reasons = [
        str(reason or one.get("finish_reason") or one.get("stop_reason") or "") for one in details
    ]
    frame.set_replies(messages, reasons)
