"""The tracer providers that have our processor, and whether their samplers may drop calls."""

import weakref
from typing import Any

from opentelemetry import trace

from obagent_otel._core import hubs
from obagent_otel._core.frames import Frame
from obagent_otel._core.runtime import runtime
from obagent_otel._guard import warn_once
from obagent_otel._integrations.otel import libraries

_KEEPS_ALL = ("AlwaysOnSampler", "TraceIdRatioBased{1.0}", "TraceIdRatioBased{1}")
_PARENT_BASED = "ParentBased{root:"

_watched: "weakref.WeakSet[Any]" = weakref.WeakSet()


def watch_hosts() -> None:
    """Called for every run, since a program may set its provider at any time."""
    config = runtime.config
    if not config.adopt_spans:
        return
    watch(trace.get_tracer_provider())
    if config.tracer_provider is not None:
        watch(config.tracer_provider)
    if _watched and (problem := sampling_problem()):
        warn_once(f"obagent: {problem}")


def is_real(provider: object) -> bool:
    """Also a proxy for the SDK's provider, such as Logfire's."""
    return hasattr(provider, "add_span_processor")


def watch(provider: Any) -> None:
    if not is_real(provider) or provider in _watched:
        return
    with runtime.loading:
        # Imported late: a program without OpenTelemetry needs none of the dialects.
        from obagent_otel._integrations.otel.adoption import Adopter

        if provider not in _watched:
            _watched.add(provider)
            provider.add_span_processor(Adopter())


def _blind_spot(frame: Frame, saw_model_call: bool) -> str:
    if problem := sampling_problem():
        return problem
    if saw_model_call:
        return ""
    if not frame.run.config.adopt_spans and libraries.may_start_call_spans():
        return "They saw no model call, and adopt_spans is off."
    # LangChain loads these clients too, so they count only in a module that must call a model.
    is_llm = frame.module.kind == "llm"
    loaded = [each for each in libraries.uninstrumented() if is_llm or not each.is_wrapped]
    if not loaded:
        return ""
    packages = " ".join(each.install for each in loaded if each.install)
    return (
        f"They saw no model call, and nothing instruments {', '.join(e.name for e in loaded)}. "
        f"{f'Run `pip install {packages}`, and call' if packages else 'Call'} "
        "obagent_otel.instrument()."
    )


def sampling_problem() -> str:
    """Empty unless a sampler may drop the span of a call that is made here."""
    for provider in list(_watched):
        if (sampler := getattr(provider, "sampler", None)) is None:
            continue
        described = sampler.get_description()
        if described.startswith(_PARENT_BASED):
            described = described.removeprefix(_PARENT_BASED).partition(",")[0]
            around = trace.get_current_span().get_span_context()
            if around.is_valid and around.trace_flags.sampled:
                continue
            described = "that follows an unsampled parent" if around.is_valid else described
        if described not in _KEEPS_ALL and libraries.may_start_call_spans():
            return (
                f"The tracer provider's sampler ({described}) may drop spans. A model or tool call "
                "whose span it drops is not recorded, observed or halted. Sample in the Collector "
                "instead, and put @observe.tool on the tools that must be guarded."
            )
    return ""


hubs.blind_spots.append(_blind_spot)
