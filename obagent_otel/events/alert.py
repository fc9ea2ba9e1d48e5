"""The alert types, also under the path that AG2 has for them."""

from obagent_otel._observers.events import HaltEvent, ObserverAlert, Severity

__all__ = ["HaltEvent", "ObserverAlert", "Severity"]
