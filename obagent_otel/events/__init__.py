"""The events of a run. Each class is also a filter: `A | B`, `~A`, `ToolCallEvent.name == "x"`."""

from obagent_otel._observers.conditions import Condition
from obagent_otel._observers.events import (
    BaseEvent,
    HaltEvent,
    ModelRequest,
    ModelResponse,
    ModuleCompleted,
    ModuleStarted,
    ObserverAlert,
    Severity,
    TaskCompleted,
    TextInput,
    ToolCallEvent,
    ToolErrorEvent,
    ToolResult,
    ToolResultEvent,
    Usage,
)

__all__ = [
    "BaseEvent", "Condition", "HaltEvent", "ModelRequest", "ModelResponse", "ModuleCompleted",
    "ModuleStarted", "ObserverAlert", "Severity", "TaskCompleted", "TextInput", "ToolCallEvent",
    "ToolErrorEvent", "ToolResult", "ToolResultEvent", "Usage",
]  # fmt: skip
