"""smolagents, through OpenInference."""

from typing import Final

from obagent_semconv.dialects import openinference
from obagent_semconv.dialects.readings import ModelCall, Module, Reading, ToolCall
from obagent_semconv.dialects.state import arguments_of
from obagent_semconv.spans import Span

_SCOPE: Final = "openinference.instrumentation.smolagents"
# As it sends them to the model.
_ROLES: Final = {"tool-call": "assistant", "tool-response": "user"}


def read(span: Span) -> Reading | None:
    if span.origin.scope_name != _SCOPE:
        return None
    reading = openinference.read(span)
    if isinstance(reading, ModelCall):
        for message in reading.messages:
            message["role"] = _ROLES.get(message["role"], message["role"])
    elif isinstance(reading, ToolCall) and isinstance(given := reading.arguments, dict):
        given.pop("sanitize_inputs_outputs", None)
        reading.arguments = {} if given == {"args": [], "kwargs": {}} else arguments_of(given)
    elif isinstance(reading, Module) and reading.kind == "agent":
        reading.name = reading.name.removesuffix(".run")
        inputs = ("task", "images", "additional_args")
        reading.slots = {key: reading.slots[key] for key in inputs if reading.slots.get(key)}
    return reading
