"""The model clients and agent frameworks that we know, and whether each is instrumented."""

import re
import sys
from typing import NamedTuple

from obagent_otel._compat.instrumentors import active_instrumentors, is_pydantic_ai_instrumented


class Library(NamedTuple):
    """`module` is loaded once the program uses it, and `install` brings its instrumentor."""

    name: str
    module: str
    install: str
    # Whether it sends the request itself, so that no other span is to come inside its own.
    is_client: bool = False
    # LangChain's package for it, which loads it too, and whose calls are captured anyway.
    wrapper: str = ""

    @property
    def is_wrapped(self) -> bool:
        return self.wrapper in sys.modules


PYDANTIC_AI = Library("pydantic-ai", "pydantic_ai", "")
_LIBRARIES = (
    Library("openai", "openai", "'obagent-otel[openai]'", True, "langchain_openai"),
    Library("anthropic", "anthropic", "'obagent-otel[anthropic]'", True, "langchain_anthropic"),
    *(
        Library(name, module, f"openinference-instrumentation-{name}", True, wrapper)
        for name, module, wrapper in (
            ("google-genai", "google.genai", "langchain_google_genai"),
            ("mistralai", "mistralai", "langchain_mistralai"),
            ("groq", "groq", "langchain_groq"),
            ("cohere", "cohere", "langchain_cohere"),
            ("ollama", "ollama", "langchain_ollama"),
        )
    ),
    *(
        Library(name, module, f"openinference-instrumentation-{name}")
        for name, module in (
            # Many programs have a package of their own called `agents`.
            ("openai-agents", "agents.run_context"),
            ("crewai", "crewai"),
            ("llama-index", "llama_index.core"),
            ("google-adk", "google.adk"),
            ("smolagents", "smolagents"),
        )
    ),
    Library(
        "litellm", "litellm", "openinference-instrumentation-litellm", False, "langchain_litellm"
    ),
    PYDANTIC_AI,
)
KNOWN = {library.name.replace("-", ""): library for library in _LIBRARIES}

_INSTRUMENTOR = re.compile(r"\.instrumentation\.(?:genai[._])?(\w+?)(?:_v2)?(?:\.|$)")
# These start spans by themselves whenever there is a provider.
_SELF_TRACING = ("pydantic_ai", "google.adk", "strands", "agent_framework")


def key_of(instrumentor_module: str) -> str:
    """The same for one library, whoever wrote its instrumentor."""
    found = _INSTRUMENTOR.search(instrumentor_module)
    return found[1].replace("_", "") if found else ""


def instrumented() -> set[str]:
    """The keys of the libraries whose instrumentor is on."""
    keys = set(map(key_of, active_instrumentors()))
    return keys | {"pydanticai"} if is_pydantic_ai_instrumented() else keys


def uninstrumented() -> list[Library]:
    """The libraries that the program has loaded and that nothing instruments."""
    loaded = {key: library for key, library in KNOWN.items() if library.module in sys.modules}
    active = instrumented() if loaded else set()
    return [library for key, library in loaded.items() if key not in active]


def is_client(instrumentor_module: str) -> bool:
    """It takes the name of an instrumentation scope too."""
    return (library := KNOWN.get(key_of(instrumentor_module))) is not None and library.is_client


def is_any_client_instrumented() -> bool:
    return any(map(is_client, active_instrumentors()))


def may_start_call_spans() -> bool:
    return (
        not KNOWN.keys().isdisjoint(instrumented())
        or "openinference.instrumentation" in sys.modules
        or any(module in sys.modules for module in _SELF_TRACING)
    )
