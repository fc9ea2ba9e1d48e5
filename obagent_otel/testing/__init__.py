"""Test an agent without a server or a model: capture its runs in memory, and script its replies."""

from obagent_otel.testing._capture import Capture, capture
from obagent_otel.testing._scripted import ScriptedChatModel, reply, tool_call
from obagent_otel.testing._tree import Alert, Module, Node

__all__ = [
    "Alert",
    "Capture",
    "Module",
    "Node",
    "ScriptedChatModel",
    "capture",
    "reply",
    "tool_call",
]
