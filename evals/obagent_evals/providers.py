"""The models that a trace or a page may name. Their addresses and keys come from elsewhere."""

import re
from typing import Final

from obagent_semconv.annotating import MAX_NAME_CHARS

# The recorded name to LangChain's. Those that load a model by its name, or read an address from
# it, are left out.
PROVIDERS: Final = {
    **{name: name for name in ("openai", "anthropic", "deepseek", "groq", "ollama", "openrouter")},
    "azure.ai.openai": "azure_openai",
    "aws.bedrock": "bedrock_converse",
    "gcp.gemini": "google_genai",
    "gcp.vertex_ai": "google_vertexai",
    "mistral_ai": "mistralai",
    "x_ai": "xai",
}
_MODEL_NAME: Final = re.compile(r"\w[\w:@+-]*([./]\w[\w:@+-]*)*", re.ASCII)


def is_model_name(name: str) -> bool:
    return len(name) <= MAX_NAME_CHARS and _MODEL_NAME.fullmatch(name) is not None


def is_remote_model(reference: str) -> bool:
    """Whether it is `provider:name`, of one of these providers."""
    provider, _, name = reference.partition(":")
    return provider in PROVIDERS.values() and is_model_name(name)
