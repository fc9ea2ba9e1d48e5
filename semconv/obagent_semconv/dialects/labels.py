"""The metadata and tags that a user gave a run, without those that frameworks add."""

from typing import Any, Final

from obagent_semconv.dialects.values import parsed
from obagent_semconv.spans import Attributes

_ADDED_KEYS: Final = (
    *("langgraph_", "checkpoint_", "ls_", "lc_", "langfuse_", "LANGSMITH_", "LANGCHAIN_", "_"),
)
# These have a column of their own, or are no labels.
_OTHER_KEYS: Final = frozenset(
    {"session_id", "thread_id", "conversation_id", "user_id", "sessionId", "userId", "tags"}
    | {"usage_metadata", "is_langchain_root", "headers"}
)
_ADDED_TAGS: Final = ("seq:step:", "graph:step:", "map:key:", "langsmith:", "branch:", "retry:")


def own_metadata(metadata: Attributes) -> Attributes:
    return {
        key: value
        for key, value in metadata.items()
        if key not in _OTHER_KEYS and not key.startswith(_ADDED_KEYS)
    }


def tags_of(value: Any) -> tuple[str, ...]:
    """From a list, which may be JSON text, or from text with commas."""
    tags = parsed(value)
    if isinstance(value, str) and not isinstance(tags, list):
        tags = [tag.strip() for tag in value.split(",")]
    listed = tags if isinstance(tags, list) else ()
    return tuple(t for t in listed if t and isinstance(t, str) and not t.startswith(_ADDED_TAGS))
