"""Makes an `llm` module's recorded model call again, with another system prompt or model.

Everything else is sent as it was recorded, and is not rendered again.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, Final

from obagent_evals import recorded_calls
from obagent_evals.chat_models import set_up_model
from obagent_evals.datasets.examples import Example
from obagent_evals.trials.arguments import UnusableExample
from obagent_evals.trials.attempts import blocks_of
from obagent_evals.trials.errors import TrialError
from obagent_evals.trials.system_prompts import FoundPrompt, find_prompt, with_prompt
from obagent_otel._core.definitions import model_definition
from obagent_otel._core.endings import describe
from obagent_otel.observe._blocks import render
from obagent_otel.observe._calling import default_model, retrying
from obagent_semconv import json_text

# Every provider knows the first two. The others go only to the model that they were recorded with.
_PORTABLE: Final = ("temperature", "max_tokens")
_NUMBERS: Final = (*_PORTABLE, "top_p", "top_k", "seed", "frequency_penalty", "presence_penalty")
_SAMPLING: Final = (*_NUMBERS, "stop", "reasoning_effort", "reasoning", "thinking")


class Resender:
    """With no prompt, model or parameters it is the old version. `known` is a model to use
    if it has the recorded name.
    """

    def __init__(
        self,
        prompt: str | None = None,
        model: Any = None,
        known: Any = None,
        parameters: Mapping[str, Any] | None = None,
    ) -> None:
        self._prompt, self._model, self._known = prompt, model, known
        self._parameters = dict(parameters or {})
        for name, value in self._parameters.items():
            # Any other could be an address, to which this process's key would be sent.
            if name not in _SAMPLING:
                raise TrialError(
                    f"{name!r} is not a parameter to try. They are {', '.join(_SAMPLING)}."
                )
            if name in _NUMBERS and (isinstance(value, bool) or not isinstance(value, int | float)):
                raise TrialError(f"{name} must be a number such as 0.5, not {value!r:.40}.")
        self._chats: dict[str, Any] = {}
        self.model_names: set[str] = set()
        # What the user should know of how the prompt was placed, and in how many calls.
        self.warnings = Counter[str]()

    def prepared(self, example: Example) -> Callable[[], Any]:
        """The call, which gives the reply's content, its structured answer or its tool calls."""
        call = example["call"]
        chat = self._chat(call)
        messages = self._messages(example)
        if recorded_calls.might_fetch(chat, call):
            raise UnusableExample(
                "A message holds a file's address, which this model's client might fetch."
            )
        try:
            bound, is_structured = _with_schemas(chat, example)
        except Exception as error:
            raise UnusableExample(
                f"The model does not take the call's schemas. {describe(error)}"
            ) from None

        def ask() -> Any:
            reply = retrying(lambda: bound.invoke(messages))
            if is_structured:
                return reply
            calls = [{"name": one["name"], "args": one["args"]} for one in reply.tool_calls]
            return calls or reply.content

        return ask

    def structure(self, example: Example, other: "Resender") -> dict[str, Any]:
        """The recorded one. What either side changes is stated on both, for the diff."""
        structure = dict(_declared(example))
        call = example["call"]
        if self._prompt is not None:
            structure["system_prompt"] = self._prompt
        elif other._prompt is not None:
            structure["system_prompt"] = _old_prompt(example).text
        if self._model is not None:
            structure["model"] = model_definition(self._model)[0]
        elif other._model is not None:
            structure.setdefault("model", call["model"])
        if self._parameters:
            declared = structure.get("parameters")
            structure["parameters"] = (
                declared if isinstance(declared, dict) else {}
            ) | self._parameters
        return structure

    def _messages(self, example: Example) -> list[Any]:
        recorded = example["call"]["messages"]
        try:
            if self._prompt is not None:
                old = _old_prompt(example)
                recorded = with_prompt(recorded, old, self._prompt)
                if old.warning:
                    self.warnings[old.warning] += 1
            return recorded_calls.langchain_messages(recorded)
        except UnusableExample:
            raise
        except Exception as error:
            raise UnusableExample(
                f"A recorded message cannot be rebuilt. {describe(error)}"
            ) from None

    def _chat(self, call: Example) -> Any:
        """Made before any call is, so that a missing key or package costs nothing."""
        model = self._recorded_model(call) if self._model is None else self._model
        recorded = call["parameters"] if isinstance(call["parameters"], dict) else {}
        recorded = {"max_tokens": recorded.get("max_completion_tokens")} | recorded
        is_same = _is_named(model, call["model"])
        names: tuple[str, ...] = _SAMPLING if is_same else _PORTABLE
        if model is self._model and not isinstance(model, str):
            names = ()
        parameters = {name: recorded[name] for name in names if recorded.get(name) is not None}
        parameters |= self._parameters
        name = model_definition(model)[0]
        identity = json_text.dumps([name, parameters])
        if identity not in self._chats:
            try:
                self._chats[identity] = set_up_model(model, **parameters)
            except ValueError as error:
                raise TrialError(str(error)) from None
            self.model_names.add(name)
        return self._chats[identity]

    def _recorded_model(self, call: Example) -> Any:
        for model in (self._known, default_model()):
            if model and (_is_named(model, call["model"]) or not call["model"]):
                return model
        if not call["model"]:
            raise TrialError("An example has no recorded model call. Name the model to ask.")
        if name := recorded_calls.model_name(call["provider"], call["model"]):
            return name
        raise TrialError(
            f"The trial needs the old model, {call['model'][:60]!r} of {call['provider'][:60]!r}, "
            "which cannot be set up from a trace. Give it as OBAGENT_MODEL=PROVIDER:NAME or with "
            "configure(model=...). Or give --model with --baseline recorded, which compares a new "
            "model with the recorded outputs."
        )


def with_call(example: Example, *, has_prompt: bool) -> Example:
    """An example that was typed in is sent as `observe.call` would: its slots are the message."""
    if example.get("call"):
        return example
    declared = _declared(example).get("system_prompt")
    if not (has_prompt or declared):
        raise UnusableExample(
            "It has no recorded prompt, so a model alone cannot be tried. Give a prompt too."
        )
    texts = {"system": declared, "user": render(blocks_of(example))}
    messages = [
        {"role": role, "parts": [{"type": "text", "content": text}]}
        for role, text in texts.items()
        if isinstance(text, str)
    ]
    call: Example = {
        "provider": "",
        "model": "",
        "parameters": {},
        "messages": messages,
        "tools": None,
    }
    return example | {"call": call}


def _is_named(model: Any, recorded: str) -> bool:
    name = model_definition(model)[0]
    return recorded in (name, name.partition(":")[2] or name)


def _old_prompt(example: Example) -> FoundPrompt:
    return find_prompt(example["call"]["messages"], _declared(example).get("system_prompt"))


def _declared(example: Example) -> dict[str, Any]:
    structure = example.get("structure")
    return structure if isinstance(structure, dict) else {}


def _with_schemas(chat: Any, example: Example) -> tuple[Any, bool]:
    """The model bound as it was, and whether it then gives a structured answer."""
    call = example["call"]
    parameters = call["parameters"] if isinstance(call["parameters"], dict) else {}
    answer_format = parameters.get("response_format")
    declared = _declared(example).get("output_schema")
    for schema in (declared, answer_format):
        if isinstance(schema, dict) and "properties" in schema:
            return chat.with_structured_output({"title": "Answer"} | schema), True
    if tools := recorded_calls.function_tools(call):
        chat = chat.bind_tools(tools, tool_choice=parameters.get("tool_choice"))
    is_bare = not isinstance(answer_format, dict)
    return (chat if is_bare else chat.bind(response_format=answer_format)), False
