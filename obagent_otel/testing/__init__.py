"""Test an agent without a server or a model: capture its runs, script its replies, replay a run."""

from obagent_otel.testing._capture import Capture, capture
from obagent_otel.testing._recording import ReplayError
from obagent_otel.testing._replay import Replay, replay
from obagent_otel.testing._scripted import ScriptedChatModel, reply, tool_call
from obagent_otel.testing._tree import Alert, Module, Node

__all__ = [
    "Alert",
    "Capture",
    "Module",
    "Node",
    "Replay",
    "ReplayError",
    "ScriptedChatModel",
    "capture",
    "replay",
    "reply",
    "tool_call",
]
