"""Which attributes hold content in the vocabularies of other instrumentations."""

import re

# Each also stands for the attributes beneath it, such as `llm.input_messages.0.message.content`.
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
        "langfuse.trace.output langfuse.observation.status_message"
    ),
    "Pydantic AI": (
        "pydantic_ai.all_messages all_messages_events events final_result tool_arguments "
        "tool_response model_request_parameters"
    ),
}
_CONTENT = re.compile(
    "({})($|[.])".format("|".join(map(re.escape, " ".join(_NAMES.values()).split())))
)
# These share a prefix with content: OTel's RPC conventions use them for a message's size and id.
_NOT_CONTENT = ("message.type", "message.id", "message.compressed", "message.uncompressed")


def is_foreign_content(name: str) -> bool:
    return _CONTENT.match(name) is not None and not name.startswith(_NOT_CONTENT)
