"""See an AI agent as versioned modules. Call `configure` once, then open `observe.run`."""

from obagent_otel import observe
from obagent_otel._annotating import AnnotationError, annotate
from obagent_otel._delivery import flush
from obagent_otel._trials.public import TrialError, TrialResult, trial
from obagent_otel.config import configure

__all__ = [
    "AnnotationError",
    "TrialError",
    "TrialResult",
    "annotate",
    "configure",
    "flush",
    "observe",
    "trial",
]
