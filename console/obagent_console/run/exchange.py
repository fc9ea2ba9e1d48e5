"""A run's question and answer, taken from wherever its producer put them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Final, NamedTuple

from obagent_console.reads.rows import FlowNode, Instance
from obagent_console.rendering.code import as_text
from obagent_console.run.facts import RunFacts
from obagent_console.run.messages import (
    Message,
    gist,
    objects,
    replies,
    stands_for_messages,
    text_at,
    without_markup,
)
from obagent_console.run.sections import ABOUT_THE_RUN, apply_view
from obagent_console.run.tree import Box, RunTree

_MAX_PARTS: Final = 6
_MAX_WRAPPERS: Final = 4
# Where LangGraph puts what a paused graph asks of a person.
INTERRUPTS: Final = "__interrupt__"


@dataclass(slots=True)
class Part:
    """A slot, or a field of an output. Of a list of messages, only the last is kept."""

    label: str
    value: Any
    renderer: str = "text"
    view: dict[str, Any] = field(default_factory=dict)
    message: Message | None = None

    @property
    def is_simple(self) -> bool:
        return self.message is not None or not isinstance(self.value, dict | list)

    @property
    def is_brief(self) -> bool:
        """It fits on one line with its label."""
        return not isinstance(self.value, dict | list | None) and len(str(self.value)) <= 40

    @property
    def text(self) -> str:
        if self.message:
            return self.message.text
        return self.value if isinstance(self.value, str) else ""

    @property
    def gist(self) -> str:
        if self.message:
            return self.message.gist
        is_named = self.label and not self.text
        return without_markup(gist({self.label: self.value} if is_named else self.value))


class Side(NamedTuple):
    """The question or the answer. `box` is where it was found."""

    box: Box
    parts: list[Part]
    has_more: bool = False

    @property
    def text(self) -> str:
        """Empty unless all of it is one text."""
        return self.parts[0].text if len(self.parts) == 1 else ""

    @property
    def gist(self) -> str:
        return " · ".join(part.gist for part in self.parts)


class Sources(NamedTuple):
    """The boxes that may hold the question or the answer. No other content need be loaded.

    `wrappers` are the root and each module that is its caller's only step. `first` and `last`
    are the modules that the innermost of them called first and last, unless in a fan-out.
    """

    wrappers: list[Box]
    first: Box | None
    last: Box | None
    first_call: Box | None
    last_call: Box | None
    waiting: Box | None

    def boxes(self) -> Iterator[Box]:
        return filter(None, (*self.wrappers, *self[1:]))


def find_sources(tree: RunTree) -> Sources:
    wrappers = [tree.root]
    while True:
        steps = [step for step in wrappers[-1].steps if step[0].type in ("module", "llm")]
        modules = [step for step in steps if step[0].type == "module"]
        if len(steps) != 1 or len(modules) != 1 or len(modules[0]) > 1:
            break
        if len(wrappers) == _MAX_WRAPPERS:
            break
        wrappers.append(modules[0][0])
    first, last = (
        step[0] if len(step) == 1 and step[0].type == "module" else None
        for step in (steps[:1] + steps[-1:] or [[], []])
    )
    calls = [box for box in tree.order if box.is_chat]
    paused = [box for box in tree.order if box.type == "module" and box.status == "paused"]
    waiting = paused[-1] if paused and tree.root.status == "paused" else None
    first_call, last_call = (calls[0], calls[-1]) if calls else (None, None)
    return Sources(wrappers, first, last, first_call, last_call, waiting)


class Exchange:
    def __init__(self, facts: RunFacts) -> None:
        self._facts = facts
        self._run = facts.tree.flat.run
        self._sources = find_sources(facts.tree)
        self._user_message = self._first_user_message()
        self.question = self._question()
        self.answer = self._answer()

    @property
    def title(self) -> str:
        """Empty for a run that has no objective and was asked nothing in words."""
        asked = (side.text.strip() for side in (self.question, self._user_message) if side)
        return self._run.objective or next(filter(None, asked), "")

    def _question(self) -> Side | None:
        """A framework's own state is the last resort, since it is seldom what a person asked."""
        given = next(filter(None, map(self._given, self._sources.wrappers)), None)
        if given and (given.box.is_declared or all(part.is_simple for part in given.parts)):
            return given
        first = self._given(self._sources.first)
        # A declared module's slots are what its prompt was made of.
        if first and first.box.is_declared and not given:
            return first
        return self._user_message or given or first

    def _first_user_message(self) -> Side | None:
        """The last that the first model call got: those before it are history."""
        box = self._sources.first_call
        if box is None or not isinstance(box.row, FlowNode):
            return None
        messages = [message for message in self._facts.context(box.row) if message.role == "user"]
        return (
            Side(box, [Part("", None, message=messages[-1])])
            if messages and messages[-1].parts
            else None
        )

    def _given(self, box: Box | None) -> Side | None:
        slots = objects(getattr(box.row, "slots", None)) if box else []
        parts = [
            Part(text_at(slot, "name") or text_at(slot, "key"), slot.get("value"))
            for slot in slots
            if text_at(slot, "key") not in ABOUT_THE_RUN
        ]
        return self._side(box, parts)

    def _answer(self) -> Side | None:
        """A step's output is no answer unless the run came to its end."""
        wrappers, waiting = self._sources.wrappers, self._sources.waiting
        if waiting:
            return next(filter(None, map(self._result, [waiting, *wrappers])), None)
        if self._run.status != "success":
            return None if self._run.error else self._result(wrappers[0])
        result = next(filter(None, map(self._result, wrappers)), None)
        reply = self._last_reply()
        if result is None:
            return self._result(self._sources.last) or reply
        # A framework's result object holds the reply, among much else.
        row = result.box.row
        is_object = isinstance(row, Instance) and not row.declared and not row.view
        if reply and is_object and reply.text in as_text(getattr(row, "output", "")):
            return reply if any(part.text != reply.text for part in result.parts) else result
        return result

    def _last_reply(self) -> Side | None:
        box = self._sources.last_call
        messages = replies(box.row.output) if box and isinstance(box.row, FlowNode) else []
        return (
            Side(box, [Part("", None, message=messages[0])])
            if box and messages and messages[0].text
            else None
        )

    def _result(self, box: Box | None) -> Side | None:
        if box is None or not isinstance(row := box.row, Instance):
            return None
        if isinstance(row.output, dict) and (pauses := objects(row.output.get(INTERRUPTS))):
            return self._side(
                box, [part for pause in pauses for part in _parts(pause.get("value"))]
            )
        output = apply_view(row.output, row.view)
        parts = [Part("", output.summary)]
        parts += [
            Part(f.name, f.value, f.renderer, f.view) for f in output.fields if not f.is_absent
        ]
        return self._side(box, parts + _parts(output.rest))

    def _side(self, box: Box | None, parts: list[Part]) -> Side | None:
        filled = [part for part in parts if part.value not in (None, "", [], {})]
        if box is None or not filled:
            return None
        for part in filled:
            if messages := self._facts.messages_in(
                getattr(box.row, "payload_scope", ""), part.value
            ):
                part.message = messages[-1]
        has_messages = any(part.message for part in filled)
        shown = [part for part in filled if part.is_simple or part.view or not has_messages]
        return Side(box, shown[:_MAX_PARTS], has_more=len(shown[:_MAX_PARTS]) < len(filled))


def _parts(value: Any) -> list[Part]:
    if isinstance(value, dict) and not stands_for_messages(value):
        return [Part(key, item) for key, item in value.items()]
    return [Part("", value)]
