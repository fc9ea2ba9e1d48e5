"""`obagent_otel.instrument`."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import util
from typing import TYPE_CHECKING, Any

from opentelemetry import trace

from obagent_otel._core.endings import describe
from obagent_otel._core.runtime import runtime
from obagent_otel._guard import warn_once
from obagent_otel._integrations.otel import libraries, providers

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

# We record the first three ourselves. MCP's changes the requests, and starts no span.
_SKIPPED = ("langchain", "ag2", "autogen", "mcp")
# By default it would take the place of the program's own processors.
_OPTIONS = {"openinference.instrumentation.openai_agents": {"exclusive_processor": False}}
_OPT_IN, _LATEST = "OTEL_SEMCONV_STABILITY_OPT_IN", "gen_ai_latest_experimental"


def instrument(*, tracer_provider: trace.TracerProvider | None = None) -> list[str]:
    """Switches on the installed instrumentors of model clients and agent frameworks, with content.

    It says on stderr which libraries are instrumented, returns their names, and warns of a loaded
    one that has no instrumentor. Their spans go through `tracer_provider`, or else through the
    program's global provider if it has one, whose exporters then get them too, unmasked.
    """
    config = runtime.config
    if not config.enabled:
        return []
    if not config.adopt_spans:
        warn_once("obagent: instrument() does nothing while adopt_spans is off.")
        return []
    provider = tracer_provider or _DelegatingProvider()
    providers.watch(tracer_provider)
    with runtime.loading:
        names = sorted({*_enable_instrumentors(provider), *_enable_pydantic_ai(provider)})
    print(f"obagent: instrumented {', '.join(names) or 'nothing'}.", file=sys.stderr)
    for library in libraries.uninstrumented():
        warn_once(
            f"obagent: {library.name} is loaded and has no instrumentor, so calls made directly "
            f"with it are not recorded. Run `pip install {library.install}`."
        )
    return names


def _enable_instrumentors(provider: trace.TracerProvider) -> Iterator[str]:
    """Enables one for each library.

    OpenTelemetry's list also has database and web instrumentors.
    """
    from importlib import metadata

    generic = metadata.entry_points(group="opentelemetry_instrumentor")
    for entry in (
        *metadata.entry_points(group="openinference_instrumentor"),
        *(each for each in generic if each.module.startswith("openinference.")),
        *(each for each in generic if libraries.key_of(each.module) in libraries.KNOWN),
    ):
        if (key := libraries.key_of(entry.module)) in _SKIPPED:
            continue
        name = libraries.KNOWN[key].name if key in libraries.KNOWN else entry.name
        try:
            if key in libraries.instrumented() or _enable(entry, provider):
                yield name
        except Exception as error:
            warn_once(f"obagent: {name} could not be instrumented: {describe(error)}")


def _enable(entry: "EntryPoint", provider: trace.TracerProvider) -> bool:
    """False if its library is not installed, or in a version that it does not take."""
    if not entry.module.startswith("openinference."):
        # OpenTelemetry's own leave the content out unless these say otherwise.
        os.environ.setdefault("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY")
        if _LATEST not in (chosen := os.environ.get(_OPT_IN, "")):
            os.environ[_OPT_IN] = f"{chosen},{_LATEST}".lstrip(",")
    instrumentor = entry.load()()
    instrumentor.instrument(tracer_provider=provider, **_OPTIONS.get(entry.module, {}))
    return bool(instrumentor.is_instrumented_by_opentelemetry)


def _enable_pydantic_ai(provider: trace.TracerProvider) -> Iterator[str]:
    if util.find_spec(libraries.PYDANTIC_AI.module) is None:
        return
    if "pydanticai" not in libraries.instrumented():
        from pydantic_ai import Agent
        from pydantic_ai.models.instrumented import InstrumentationSettings

        Agent.instrument_all(InstrumentationSettings(tracer_provider=provider))
    yield libraries.PYDANTIC_AI.name


@cache
def _our_provider() -> trace.TracerProvider:
    """Never made global, since OpenTelemetry would then refuse the program's own."""
    with runtime.loading:
        from opentelemetry.sdk.trace import SpanLimits, TracerProvider, sampling

        from obagent_otel._integrations.otel.adoption import Adopter

    # OpenInference writes several attributes for each message, and the default is 128.
    unset = SpanLimits.UNSET
    limits = SpanLimits(max_span_attributes=unset, max_span_attribute_length=unset)
    provider = TracerProvider(sampling.ALWAYS_ON, shutdown_on_exit=False, span_limits=limits)
    provider.add_span_processor(Adopter(is_own_provider=True))
    return provider


class _DelegatingProvider(trace.TracerProvider):
    """Chooses for each span, so that a provider which is set later gets the spans from then on."""

    def get_tracer(self, *args: Any, **kwargs: Any) -> trace.Tracer:
        return _Tracer(args, kwargs)


class _Tracer(trace.Tracer):
    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.ours = _our_provider().get_tracer(*args, **kwargs)
        # A proxy, which follows the global provider once there is one.
        self.hosts = trace.get_tracer_provider().get_tracer(*args, **kwargs)

    def start_span(self, *args: Any, **kwargs: Any) -> trace.Span:
        if not providers.is_real(host := trace.get_tracer_provider()):
            return self.ours.start_span(*args, **kwargs)
        providers.watch(host)
        return self.hosts.start_span(*args, **kwargs)

    @contextmanager
    def start_as_current_span(  # type: ignore[override]
        self, *args: Any, end_on_exit: bool = True, **kwargs: Any
    ) -> Iterator[trace.Span]:
        on_error = (kwargs.get(n, True) for n in ("record_exception", "set_status_on_exception"))
        with trace.use_span(self.start_span(*args, **kwargs), end_on_exit, *on_error) as span:
            yield span
