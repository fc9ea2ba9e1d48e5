"""Which attributes hold content in the vocabularies of other instrumentations."""

import re
from collections.abc import Callable

# Each name also covers those beneath it, such as `llm.input_messages.0.message.content`.
_NAMES = {
    "older GenAI conventions, LangSmith": (
        "gen_ai.prompt gen_ai.completion gen_ai.content gen_ai.choice gen_ai.event.content "
        "content message tool_calls"
    ),
    "OpenInference": (
        "input.value output.value llm.input_messages llm.output_messages llm.prompts llm.choices "
        "llm.prompt_template llm.function_call llm.tools tool.description tool.parameters "
        "retrieval.documents embedding.embeddings reranker.query reranker.input_documents "
        "reranker.output_documents llm.invocation_parameters"
    ),
    "OpenLLMetry": (
        "traceloop.entity.input traceloop.entity.output traceloop.prompt.template "
        "traceloop.prompt.template_variables gen_ai.task.input gen_ai.task.output "
        "llm.request.functions"
    ),
    "Langfuse": (
        "langfuse.observation.input langfuse.observation.output langfuse.trace.input "
        "langfuse.trace.output langfuse.observation.status_message "
        "langfuse.observation.metadata.inputs"
    ),
    "Pydantic AI": (
        "pydantic_ai.all_messages all_messages_events events final_result tool_arguments "
        "tool_response model_request_parameters"
    ),
    "Google ADK": (
        "gcp.vertex.agent.llm_request gcp.vertex.agent.llm_response gcp.vertex.agent.data "
        "gcp.vertex.agent.tool_call_args gcp.vertex.agent.tool_response"
    ),
    "CrewAI": "crew_agents crew_inputs crew_tasks formatted_description formatted_expected_output",
    "Strands": "tool.result gen_ai.tool.json_schema system_prompt",
}
_CONTENT = re.compile(
    "({})($|[.])".format("|".join(map(re.escape, " ".join(_NAMES.values()).split())))
)
# These share a prefix with content: OTel's RPC conventions use them for a message's size and id.
_NOT_CONTENT = ("message.type", "message.id", "message.compressed", "message.uncompressed")
# LiteLLM writes each field of the provider's request and response as `llm.PROVIDER.FIELD`.
_LITELLM_RAW = re.compile(
    r"llm\.\w+\.(messages|choices|content|contents|candidates|system|system_instruction"
    r"|instructions|prompt|input|output|data|tools|stringified_raw_response)$"
)
# LlamaIndex writes every field of its events, under any name, so the safe ones are listed instead.
_LLAMAINDEX_NOT_CONTENT = re.compile(
    r"(^|\.)(class_name|id_|\w+_id|model|model_name|name|timestamp|\w+_tokens)$|^obagent\."
)


def content_test_for(scope_name: str) -> Callable[[str], bool]:
    """The test of whether an attribute is content, on a span of that instrumentation scope."""
    return _is_llamaindex_content if scope_name.startswith("llamaindex") else _is_content


def _is_content(name: str) -> bool:
    if _LITELLM_RAW.match(name):
        return True
    return _CONTENT.match(name) is not None and not name.startswith(_NOT_CONTENT)


def _is_llamaindex_content(name: str) -> bool:
    return _LLAMAINDEX_NOT_CONTENT.search(name) is None
