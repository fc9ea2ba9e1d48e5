"""What is added to a model's prompt on the observers' behalf."""

from obagent_otel._observers.policies import AlertPolicy

__all__ = ["AlertPolicy"]
