"""Policies that add the observers' alerts to a model's prompt."""

from obagent_otel._observers.policies import AlertPolicy

__all__ = ["AlertPolicy"]
