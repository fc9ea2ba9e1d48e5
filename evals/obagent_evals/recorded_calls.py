"""What may be taken from a recorded model call in order to make it again.

A trace is untrusted. It gives the messages, the tools' schemas, a provider from a fixed list and a
model's name. Addresses and keys come from this process alone.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Final

from obagent_evals.providers import PROVIDERS, is_model_name
from obagent_otel.config import sdk_config
from obagent_otel.integrations.langchain import rebuild_messages, rebuild_tools
from obagent_semconv import json_text
from obagent_semconv.messages import EXTRAS

# Their clients forward an image's URL to the provider. Others may fetch it from here.
_FORWARD_URLS: Final = ("langchain_openai", "langchain_anthropic")
_PLAIN_PARTS: Final = ("text", "reasoning", "tool_call", "tool_call_response")


def model_name(recorded_provider: str, name: str) -> str | None:
    """As `provider:name`, or None if it is not one to take from a trace."""
    # Some producers add the API to the provider, as in `openai.chat`.
    recorded = recorded_provider.lower()
    provider = PROVIDERS.get(recorded) or PROVIDERS.get(recorded.partition(".")[0])
    if provider is None or not is_model_name(name):
        return None
    went_by_gateway = sdk_config().default_gateway and "/" in name.partition(":")[0]
    return name if went_by_gateway else f"{provider}:{name}"


def packages_of(chat: Any) -> set[str]:
    return {kind.__module__.partition(".")[0] for kind in type(chat).__mro__}


def might_fetch(chat: Any, call: Mapping[str, Any]) -> bool:
    """Whether sending the call's messages could make this machine fetch a URL in them."""
    parts = [message["parts"] for message in call["messages"]]
    return packages_of(chat).isdisjoint(_FORWARD_URLS) and _has_url(parts)


def function_tools(call: Mapping[str, Any]) -> list[Any]:
    """Without a provider's own tools, such as a search or a remote server, which it would run."""
    return rebuild_tools(
        {"type": "function"} | tool
        for tool in call["tools"] or ()
        if isinstance(tool, dict) and tool.get("type", "function") == "function"
    )


def langchain_messages(recorded: Iterable[Mapping[str, Any]]) -> list[Any]:
    return rebuild_messages(one for message in recorded for one in _as_langchain(message))


def _has_url(part: Any) -> bool:
    """Also within a tool's result, and in a block that was kept whole."""
    if isinstance(part, list):
        return any(map(_has_url, part))
    if not isinstance(part, dict) or part.get("type") in ("text", "tool_call"):
        return False
    return bool(part.keys() & {"uri", "url", "image_url"}) or _has_url(list(part.values()))


def _as_langchain(message: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """Other producers put several results in one message, where LangChain has one in each."""
    if EXTRAS in message:
        yield message
        return
    rest = []
    for part in message["parts"]:
        if part.get("type") not in _PLAIN_PARTS:
            raise ValueError(
                f"Another producer recorded a part of the type {str(part.get('type'))[:40]!r}, "
                "which cannot be rebuilt."
            )
        if part["type"] == "tool_call_response":
            result = part.get("response", "")
            is_blocks = isinstance(result, list) and all(map(_is_block, result))
            content = result if isinstance(result, str) or is_blocks else json_text.dumps(result)
            yield {"role": "tool", "parts": [part | {"response": content}]}
        elif part["type"] == "tool_call" and isinstance(part.get("arguments"), str):
            rest.append(part | {"arguments": json_text.loads(part["arguments"] or "{}")})
        else:
            rest.append(part)
    if rest or not message["parts"]:
        yield {**message, "parts": rest}


def _is_block(item: Any) -> bool:
    return isinstance(item, dict) and item.get("type") in ("text", "image", "image_url", "file")
