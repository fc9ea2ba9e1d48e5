"""See an AI agent as versioned modules. Call `configure` once, then open `observe.run`."""

from typing import TYPE_CHECKING, Any

from obagent_otel import observe
from obagent_otel._annotating import AnnotationError, annotate
from obagent_otel._core.runtime import flush
from obagent_otel._integrations.otel.instrumenting import instrument
from obagent_otel.config import configure

if TYPE_CHECKING:
    from obagent_evals.trials.public import TrialError, TrialResult, trial

__all__ = [
    "AnnotationError",
    "TrialError",
    "TrialResult",
    "annotate",
    "configure",
    "flush",
    "instrument",
    "observe",
    "trial",
]


def __getattr__(name: str) -> Any:
    """Trials are built on the SDK, so they load only when a program asks for one."""
    if name not in ("TrialError", "TrialResult", "trial"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from obagent_evals.trials import public

    return getattr(public, name)
